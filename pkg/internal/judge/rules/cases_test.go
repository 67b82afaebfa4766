package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const (
	blocker = api.SeverityBlocker
	warning = api.SeverityWarning
	note    = api.SeverityNote
	oldRev  = meshtest.Old
	newRev  = meshtest.New
	system  = meshtest.IstioNamespace
)

var mildestFirst = []api.Severity{note, warning, blocker}

type builder = *meshtest.Builder

// scenario is meshtest.Shop, upgraded from revision oldRev to 1.32.0, unless its fields say otherwise.
type scenario struct {
	from, to, revision, overlay string
	given                       func(builder)
	// today, if set, adds the facts on support as of that day.
	today string
	// among, if set, places the cluster among others, which no saved snapshot holds.
	among func(*testing.T, *precheck.Input)
}

// ruleCase is a near miss if it wants no severity. Without versions, it crosses just the minor of its rule.
type ruleCase struct {
	name string
	scenario
	want api.Severity
	// objects are those of all the rule's findings, joined by commas. says is part of a summary or fix.
	objects, says string
}

var ruleCases = map[string][]ruleCase{}

func cases(rule string, list ...ruleCase) struct{} {
	ruleCases[rule] = append(ruleCases[rule], list...)
	return struct{}{}
}

// fires is a case that wants a finding on the objects, after the changes.
func fires(name string, want api.Severity, objects string, changes ...func(builder)) ruleCase {
	return ruleCase{name: name, want: want, objects: objects, scenario: given(func(b builder) {
		for _, change := range changes {
			change(b)
		}
	})}
}

// misses is a near miss.
func misses(name string, changes ...func(builder)) ruleCase { return fires(name, "", "", changes...) }

// istio adds an Istio or Gateway API object, named as namespace/name.
func istio(r *snapshot.Resource, name, spec string) func(builder) {
	namespace, name, _ := strings.Cut(name, "/")
	return manifests(fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {namespace: %s, name: %s}, spec: %s}",
		r.Group, r.Kind, namespace, name, spec))
}

// crd installs the definition of a kind, with a Gateway API bundle version unless that is empty.
func crd(r *snapshot.Resource, bundle string, versions ...string) func(builder) {
	definition := &snapshot.CRD{}
	if definition.Name = r.String(); bundle != "" {
		definition.Annotations = map[string]string{"gateway.networking.k8s.io/bundle-version": bundle}
	}
	for _, name := range versions {
		definition.Spec.Versions = append(definition.Spec.Versions, snapshot.CRDVersion{Name: name, Served: true})
	}
	return func(b builder) { b.Put(snapshot.CRDs.Resource, definition) }
}

// values sets the install values of the running revision, as JSON.
func values(text string) func(builder) { return configKey("values-"+oldRev, "original-values", text) }

// ambient installs both node agents and enrols namespace ambient. The CNI settings are key=value.
func ambient(version string, cniConfig ...string) func(builder) {
	return func(b builder) {
		b.NodeAgents(oldRev, version, cniConfig...).Namespace("ambient", "istio.io/dataplane-mode=ambient").
			Deployment("ambient", "app")
	}
}

func given(change func(builder)) scenario { return scenario{given: change} }

// crossing gives a scenario without versions those around the rule's minor.
func (s scenario) crossing(rule precheck.Rule) scenario {
	if s.from == "" && s.to == "" && rule.Minor != 0 {
		s.from, s.to = fmt.Sprintf("1.%d.0", rule.Minor-1), fmt.Sprintf("1.%d.0", rule.Minor)
	}
	return s
}

// installed adds the new revision, with default settings, before the scenario's own changes.
func (s scenario) installed() scenario {
	changes := s.given
	s.given = func(b builder) {
		b.Revision(newRev, cmp.Or(s.to, meshtest.NewVersion))
		if changes != nil {
			changes(b)
		}
	}
	return s
}

func (s scenario) input(t *testing.T) precheck.Input {
	t.Helper()
	b := meshtest.Shop(t)
	if s.from != "" {
		b.Revision(oldRev, s.from).IngressGateway(oldRev).Restart("shop", "web").Restart("payments", "api").
			Restart("stock", "db")
	}
	if s.given != nil {
		s.given(b)
	}
	in := precheck.Input{Mesh: b.Mesh(), ToRevision: cmp.Or(s.revision, newRev)}
	in.From = cmp.Or(in.Mesh.Revision("default"), in.Mesh.Revision(oldRev))
	var err error
	if in.To, err = release.Parse(cmp.Or(s.to, meshtest.NewVersion)); err != nil {
		t.Fatal(err)
	}
	if s.today != "" {
		in.Support = meshtest.Support(t, s.today)
	}
	var from release.Version
	if in.From != nil {
		from = in.From.Version
	}
	// As in a live run, so that a rule which forgets its Reads fails its cases.
	for _, r := range snapshot.Resources() {
		if r.OnDemand && !slices.Contains(Needs(from, in.To), r) {
			in.Mesh.Snapshot.Set(r, nil)
			in.Mesh.Snapshot.MarkUnseen(r, "not read")
		}
	}
	if s.overlay != "" {
		if in.Overlay, err = overlay.Parse([]overlay.File{{Name: "overlay.yaml", Data: []byte(s.overlay)}},
			nil); err != nil {
			t.Fatal(err)
		}
	}
	if s.among != nil {
		s.among(t, &in)
	}
	return in
}

func configKey(name, key, text string) func(builder) {
	return func(b builder) {
		meshtest.Edit(b, snapshot.ConfigMaps, system, name, func(c *corev1.ConfigMap) { c.Data[key] = text })
	}
}

func meshConfig(text string) func(builder) { return configKey("istio-"+oldRev, "mesh", text) }

func istiodEnv(name, value string) func(builder) {
	return func(b builder) {
		meshtest.Edit(b, snapshot.Deployments, system, "istiod-"+oldRev, func(d *appsv1.Deployment) {
			istiod := &d.Spec.Template.Spec.Containers[0]
			istiod.Env = append(istiod.Env, corev1.EnvVar{Name: name, Value: value})
		})
	}
}

func manifests(text ...string) func(builder) {
	return func(b builder) { b.YAML(strings.Join(text, "\n---\n")) }
}

func findingsOf(report *api.PrecheckReport, rule string) []api.Finding {
	return slices.DeleteFunc(slices.Clone(report.Findings), func(f api.Finding) bool { return f.Rule != rule })
}

func objectsOf(findings ...api.Finding) string {
	var names []string
	for _, f := range findings {
		for _, object := range f.Objects {
			names = append(names, object.String())
		}
	}
	return strings.Join(names, ", ")
}

func TestRules(t *testing.T) {
	for _, rule := range all() {
		for _, c := range ruleCases[rule.ID] {
			t.Run(rule.ID+"/"+c.name, func(t *testing.T) {
				in := c.crossing(rule).input(t)
				report := Run(in)
				if c.among == nil {
					wantSameWhenSaved(t, in, report)
				}
				found := findingsOf(report, rule.ID)
				for _, f := range found {
					wantFollowable(t, report, f.Fix)
				}
				if c.want == "" || len(found) == 0 {
					if c.want != "" || len(found) > 0 {
						t.Fatalf("want severity %q, got %+v", c.want, found)
					}
					return
				}
				if worst := found[0]; worst.Severity != c.want || !strings.Contains(worst.Summary+worst.Fix, c.says) ||
					objectsOf(found...) != c.objects {
					t.Errorf("want %s on %q saying %q, got %+v", c.want, c.objects, c.says, found)
				}
				if slices.Index(mildestFirst, found[0].Severity) > slices.Index(mildestFirst, rule.Severity) {
					t.Errorf("reported %s, worse than the declared %s", found[0].Severity, rule.Severity)
				}
			})
		}
	}
}

func TestEveryRuleIsDescribedAndHasBothKindsOfCase(t *testing.T) {
	ids := map[string]bool{}
	for _, rule := range all() {
		if ids[rule.ID] || rule.Summary == "" || rule.Fix == "" || rule.Source == "" ||
			!slices.Contains(mildestFirst, rule.Severity) {
			t.Errorf("%s is registered twice, or lacks a severity, summary, fix or source", rule.ID)
		}
		ids[rule.ID] = true
		if rule.Advisory {
			continue
		}
		if !slices.ContainsFunc(ruleCases[rule.ID], func(c ruleCase) bool { return c.want != "" }) {
			t.Errorf("%s has no case that fires", rule.ID)
		}
		if !slices.ContainsFunc(ruleCases[rule.ID], func(c ruleCase) bool { return c.want == "" }) {
			t.Errorf("%s has no near miss", rule.ID)
		}
	}
	for id := range ruleCases {
		if !ids[id] {
			t.Errorf("there are cases for %s, but no such rule", id)
		}
	}
}

// across runs a case on other versions than its rule's.
func (c ruleCase) across(from, to string) ruleCase {
	c.from, c.to = from, to
	return c
}

// overlaid gives a case an overlay.
func (c ruleCase) overlaid(overlay string) ruleCase {
	c.overlay = overlay
	return c
}

// saying wants a text in the summary or the fix.
func (c ruleCase) saying(text string) ruleCase {
	c.says = text
	return c
}
