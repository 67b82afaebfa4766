package rules

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestHealthyMeshPassesAtEveryStepOfAnUpgrade(t *testing.T) {
	steps := []struct {
		name string
		do   func(builder)
	}{
		{"default install", func(b builder) { b.KubeGateway("shop", "edge").InjectedGateway("shop", "egress") }},
		{"inert webhook", manifests(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
  metadata: {name: placeholder, labels: {istio.io/tag: default, istio.io/rev: 1-31-0}}}`)},
		{"installed", func(b builder) { b.Revision(newRev, meshtest.NewVersion) }},
		{"own tags", func(b builder) { b.Tag(mesh.CanaryTag, newRev).Tag(mesh.HoldTag, oldRev) }},
		{"relabelled", func(b builder) { b.Namespace("payments", "istio.io/rev="+mesh.CanaryTag) }},
		{"restarted", func(b builder) {
			b.Restart("payments", "api").KubeGateway("shop", "edge", "istio.io/rev="+mesh.HoldTag)
		}},
		{"tag half moved", func(b builder) {
			meshtest.Edit(b, snapshot.MutatingWebhooks, "", "istio-revision-tag-stable",
				func(w *admissionv1.MutatingWebhookConfiguration) {
					w.Labels[mesh.RevisionLabel] = newRev
					for _, entry := range w.Webhooks {
						entry.ClientConfig.Service.Name = "istiod-" + newRev
					}
				})
		}},
		{"promoted", func(b builder) {
			b.Tag("stable", newRev).Tag("default", newRev).Namespace("stock", "istio.io/rev="+newRev).
				Restart("shop", "web").Restart("stock", "db").IngressGateway(newRev)
		}},
	}
	for i, step := range steps {
		in := given(func(b builder) {
			for _, done := range steps[:i+1] {
				done.do(b)
			}
		}).input(t)
		report := Run(in)
		judged := slices.DeleteFunc(slices.Clone(all()), func(r precheck.Rule) bool {
			advised := slices.ContainsFunc(report.Advisories, func(a api.Advisory) bool { return a.Rule == r.ID })
			return r.Advisory || advised || !r.Crossed(in.From.Version, in.To)
		})
		if report.Verdict != api.VerdictPass || report.Findings == nil ||
			report.RulesPassed+len(report.Findings) != len(judged) {
			t.Errorf("%s: %+v", step.name, report)
		}
	}
}

func TestReportIsWorstFirst(t *testing.T) {
	in := given(func(b builder) { b.YAML(pinnedFilter).Pod("shop", "debug").Unseen(snapshot.Sidecars.Resource) }).
		input(t)
	in.ToRevision, in.Extra = "", []api.Finding{precheck.IstioctlSkipped(in.To)}
	report := Run(in)
	var got []string
	for _, f := range report.Findings {
		got = append(got, fmt.Sprint(f.Severity, " ", f.Rule, " ", f.Blocks))
	}
	want := []string{
		"blocker envoyfilter-version-pinned move", "unknown not-seen move", "warning workload-not-restartable ",
		"note istioctl-skipped ", "note pinned-to-old-revision ",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got := fmt.Sprint(report.From, " ", report.To, " ", report.Verdict, " ", report.Workloads, " ",
		report.Namespaces); got != "1.31.0 1.32.0 blocked 5 4" {
		t.Errorf("header: %s", got)
	}
	if encoded, _ := json.Marshal(report); strings.Contains(string(encoded), "null") {
		t.Errorf("null in %s", encoded)
	}
}

func TestNothingUnseenPasses(t *testing.T) {
	clean := Run(scenario{}.input(t))
	hidden := map[string]func(builder){
		"the Kubernetes version": kube(""),
		"the mesh config":        meshConfig("{"),
		"the install values": func(b builder) {
			b.Remove(snapshot.ConfigMaps.Resource, system, "values-"+oldRev)
		},
		"the running control plane": func(b builder) {
			b.Remove(snapshot.Deployments.Resource, system, "istiod-"+oldRev)
		},
		"the running Istio version": func(b builder) { b.Revision(oldRev, "latest") },
	}
	for _, r := range append(snapshot.MeshResources(), snapshot.IstioResources()...) {
		hidden[r.String()+" (forbidden)"] = func(b builder) { b.Unseen(r) }
	}
	for what, hide := range hidden {
		report := Run(given(hide).input(t))
		unknown := findingsOf(report, "not-seen")
		if len(unknown) != 1 || !strings.Contains(unknown[0].Summary, what) || report.Verdict != api.VerdictUnknown ||
			report.RulesPassed >= clean.RulesPassed {
			t.Errorf("without %s: %+v", what, report)
		}
	}
}

func TestNotSeenGivesEachReasonOnce(t *testing.T) {
	in := given(func(b builder) { b.Unseen(snapshot.Sidecars.Resource).Unseen(snapshot.VirtualServices.Resource) }).
		input(t)
	want := fmt.Sprintf("Could not see %s, %s (forbidden).", snapshot.Sidecars, snapshot.VirtualServices)
	if found := findingsOf(Run(in), "not-seen"); len(found) != 1 || !strings.HasPrefix(found[0].Summary, want) {
		t.Errorf("got %+v, want %q", found, want)
	}
}

func TestWaivedRuleLeavesNothingOpen(t *testing.T) {
	in := given(func(b builder) { b.Unseen(snapshot.Sidecars.Resource) }).input(t)
	if code := precheck.ExitCode(Run(in), blocker); code != api.ExitNeedsPerson {
		t.Errorf("exit %d before the waiver", code)
	}
	in.Waivers, _ = ParseWaivers([]string{"config-pinned-to-revision"})
	if code := precheck.ExitCode(Run(in), blocker); code != api.ExitOK {
		t.Errorf("exit %d after the waiver", code)
	}
}

func TestRulesRunForTheMinorsCrossed(t *testing.T) {
	var rules precheck.Set
	for minor := 29; minor <= 33; minor++ {
		rules = append(rules, precheck.Rule{
			ID: fmt.Sprint(minor), Minor: minor, Severity: note, Match: func(c *precheck.Check) { c.Found() },
		})
	}
	found := rules.Run(scenario{from: "1.30.4"}.input(t)).Findings
	if len(found) != 2 || found[0].Minor != "1.31" || found[1].Minor != "1.32" {
		t.Errorf("got %+v", found)
	}
}

func TestDeletedOptOutRunsTheOlderRuleAgain(t *testing.T) {
	older := precheck.Rule{
		ID: "older", Minor: 24, Severity: blocker, OptOut: precheck.OptOut{Flag: statsFlag},
		Match: func(c *precheck.Check) {
			if _, optedOut := c.Planned().IstiodEnv(statsFlag); !optedOut {
				c.Found()
			}
		},
	}
	found := findingsOf(append(slices.Clone(all()), older).
		Run(scenario{from: "1.26.0", to: "1.27.0", given: istiodEnv(statsFlag, "false")}.input(t)),
		"masked-change-surfaces")
	if len(found) != 1 || found[0].Severity != blocker {
		t.Errorf("got %+v", found)
	}
}

func TestFindingsRepeatNoVariable(t *testing.T) {
	report := Run(scenario{
		from: "1.30.0",
		overlay: "{pilot: {env: {" + spanFlag +
			": hunter2}}, meshConfig: {defaultConfig: {tracing: {lightstep: {accessToken: hunter2}}}}}",
		given: func(b builder) {
			b.InjectedGateway("shop", "edge", meshtest.Template(func(pod *corev1.PodTemplateSpec) {
				pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: spanFlag, Value: "hunter2"}}
			}))
		},
	}.input(t))
	if objectsOf(findingsOf(report, "masked-change-surfaces")...) != theOverlay+", Deployment shop/edge" ||
		strings.Contains(fmt.Sprint(report), "hunter2") {
		t.Errorf("got %+v", report)
	}
}

func TestRulesReadTheCatalogThatTheyAreGiven(t *testing.T) {
	in := scenario{given: istiodEnv("GOING", "false")}.input(t)
	embedded := release.Embedded()
	older, _ := embedded.FactsOf(in.From.Version)
	target, _ := embedded.FactsOf(in.To)
	changed := target
	changed.Kubernetes, changed.KubernetesTested = release.Range{First: 98, Last: 99}, release.Range{}
	changed.DeletedFlags = map[string]string{"GOING": "true"}
	for rule, minors := range map[string][]release.Facts{
		"target-unknown":         {older},
		"kubernetes-range":       {older, changed},
		"masked-change-surfaces": {older, changed},
	} {
		in.Catalog = release.Catalog{}
		if found := findingsOf(Run(in), rule); len(found) > 0 {
			t.Errorf("with the embedded catalog: %+v", found)
		}
		in.Catalog.Minors = minors
		if found := findingsOf(Run(in), rule); len(found) != 1 {
			t.Errorf("%s: got %+v", rule, found)
		}
	}
}
