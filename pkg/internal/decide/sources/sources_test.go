package sources_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/status"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const old, target, system = meshtest.Old, meshtest.New, meshtest.IstioNamespace

// team runs the real commands on a simulated cluster, and reads what they ask of its files.
type team struct {
	*sim.Cluster
	t *testing.T
}

func (tm team) run(intent upgrade.Intent) *api.RunReport {
	tm.t.Helper()
	intent.To, _ = release.Parse(meshtest.NewVersion)
	tm.Settle()
	report, err := run.Command(tm.t.Context(), tm.Cluster, run.Operator{
		Report: func(progress.Event) {}, ShowPlan: func(*api.RunReport) error { return nil },
		Confirm: func(context.Context, string) (bool, error) { return true, nil },
	}, intent)
	if err != nil {
		tm.t.Fatal(err)
	}
	return report
}

func (tm team) do(verb phases.Verb) *api.RunReport { return tm.run(upgrade.Intent{Verb: verb}) }

func (tm team) status() api.Sources {
	world, err := tm.Observe(tm.t.Context(), observe.Needs{})
	if err != nil {
		tm.t.Fatal(err)
	}
	report, _ := status.Of(world, observe.Facts{}, false)
	return report.Sources
}

func expect(t *testing.T, got api.Sources, want ...string) {
	t.Helper()
	var lines []string
	for _, change := range got.SourceChanges {
		if change.Action != api.SourceEdit {
			lines = append(lines, fmt.Sprint(change.Action, " ", change.Object.Name))
		}
		for _, field := range change.Fields {
			name := cmp.Or(change.Object.Name, change.Object.Kind)
			lines = append(lines, fmt.Sprintf("%s %s %s>%s", name, field.Key, field.Old, field.New))
		}
	}
	if slices.Sort(lines); !slices.Equal(lines, slices.Sorted(slices.Values(want))) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(lines, "\n"), strings.Join(want, "\n"))
	}
}

func shop(t *testing.T) *meshtest.Builder {
	return meshtest.Cluster(t).Revision(old, meshtest.OldVersion).Tag(mesh.Default, old).Tag("prod", old).
		Namespace("shop", "istio.io/rev=prod").Deployment("shop", "web").
		Namespace("stock", "istio.io/rev="+old).Deployment("stock", "db")
}

func helmTeam(t *testing.T) team {
	c := sim.New(t, shop(t).InjectedGateway(system, "edge", meshtest.PodLabels("istio.io/rev="+old)))
	named := func(name string) mesh.ReleaseName { return mesh.ReleaseName{Namespace: system, Name: name} }
	c.AddRelease(named("base"), "base", meshtest.OldVersion, "defaultRevision: "+old)
	c.AddRelease(named("istiod"), "istiod", meshtest.OldVersion,
		"{revision: "+old+", revisionTags: [prod, default], global: {tag: 1.31.0}}")
	c.AddRelease(named("edge"), "gateway", meshtest.OldVersion, "revision: "+old,
		api.Object{Kind: "Deployment", Namespace: system, Name: "edge"})
	return team{c, t}
}

const (
	baseVersion = `base version "1.31.0">"1.32.0"`
	stockLabel  = `stock metadata.labels['istio.io/rev'] "1-31-0">"1-32-0"`
)

var helmChanges = []string{
	`base values.defaultRevision "1-31-0">"1-32-0"`,
	`istiod name "istiod">"istiod-1-32-0"`, `istiod version "1.31.0">"1.32.0"`,
	`istiod values.revision "1-31-0">"1-32-0"`, `istiod values.global.tag "1.31.0">"1.32.0"`,
	`edge version "1.31.0">"1.32.0"`, `edge values.revision "1-31-0">"1-32-0"`, stockLabel,
}

func reversed(lines ...string) (back []string) {
	for _, line := range lines {
		back = append(back, regexp.MustCompile(`(\S*)>(\S*)$`).ReplaceAllString(line, "$2>$1"))
	}
	return back
}

func TestHelmMeshEndsWithTheSameListEverywhere(t *testing.T) {
	tm, all := helmTeam(t), append(slices.Clone(helmChanges), baseVersion)
	expect(t, tm.do(phases.Canary).Sources, baseVersion)
	foreseen := tm.run(upgrade.Intent{Verb: phases.Promote, DryRun: true}).Sources
	expect(t, tm.status(), baseVersion)
	promoted := tm.do(phases.Promote).Sources
	if expect(t, promoted, all...); !reflect.DeepEqual(foreseen, promoted) {
		t.Errorf("the dry run foresaw %+v, and the run gives %+v", foreseen, promoted)
	}
	expect(t, tm.status(), all...)
	expect(t, tm.do(phases.Finalize).Sources, all...)
	expect(t, tm.do(phases.Finalize).Sources, all...)
	if expect(t, tm.status(), all...); tm.status().PausePipelines == "" {
		t.Error("no pause is asked for")
	}
}

func TestRollbackReversesAllButTheCRDs(t *testing.T) {
	tm, back := helmTeam(t), append(reversed(helmChanges...), baseVersion)
	tm.do(phases.Canary)
	tm.do(phases.Promote)
	expect(t, tm.run(upgrade.Intent{Verb: phases.Rollback, DryRun: true}).Sources, back...)
	expect(t, tm.do(phases.Rollback).Sources, back...)
	expect(t, tm.status(), back...)
}

func TestAJournalWithoutTheListStillGivesIt(t *testing.T) {
	tm := helmTeam(t)
	tm.do(phases.Canary)
	tm.do(phases.Promote)
	r, _ := tm.Record() // The runs have just read it.
	r.Sources, r.Upgraded[0].Changes = nil, nil
	tm.Journal = []byte(step.ValueOf(r))
	expect(t, tm.do(phases.Finalize).Sources, append(slices.Clone(helmChanges), baseVersion)...)
}

func TestSettingsAreListedButNoCredential(t *testing.T) {
	tm, canary := helmTeam(t), upgrade.Intent{Verb: phases.Canary}
	canary.Sets = []string{"replicaCount=3", "env.DB=hunter2", "global.hub=https://me:hunter2@hub.example"}
	tm.run(canary)
	expect(t, tm.do(phases.Promote).Sources, append(slices.Clone(helmChanges), baseVersion,
		"istiod values.replicaCount >3", "istiod values.env.DB >", "istiod values.global.hub >")...)
	if bytes.Contains(tm.Journal, []byte("hunter2")) {
		t.Error("the journal's ConfigMap holds the credential")
	}
}

func TestIstioctlMeshAndThePluginsOwnTag(t *testing.T) {
	tm, canary := team{sim.New(t, shop(t)), t}, upgrade.Intent{Verb: phases.Canary}
	if idle := tm.run(canary).Sources; len(idle.SourceChanges) > 0 || idle.PausePipelines != "" {
		t.Errorf("an install alone asks for %+v", idle)
	}
	canary.Namespaces = []string{"shop"}
	borrowed := tm.run(canary).Sources
	if expect(t, borrowed); borrowed.PausePipelines == "" {
		t.Error("a deploy would take the namespace back, but no pause is asked for")
	}
	expect(t, tm.do(phases.Promote).Sources, stockLabel,
		`IstioOperator version "1.31.0">"1.32.0"`, `IstioOperator spec.revision "1-31-0">"1-32-0"`)
}

func TestACommitThatNeverSyncedIsTakenBack(t *testing.T) {
	tm := team{sim.New(t, shop(t).Own(meshtest.ArgoCD, snapshot.Namespaces.Resource, "", "stock")), t}
	tm.do(phases.Canary)
	waiting := tm.do(phases.Promote).Sources
	if expect(t, waiting, stockLabel); waiting.GitStep == nil || waiting.GitStep.Number != 1 ||
		waiting.GitStep.Of != 1 {
		t.Errorf("the one commit is step %+v", waiting.GitStep)
	}
	expect(t, tm.status(), stockLabel)
	back := tm.do(phases.Rollback)
	if expect(t, back.Sources, reversed(stockLabel)...); back.Outcome != api.OutcomeDone || back.GitStep != nil {
		t.Errorf("rollback ends as %s, at step %+v", back.Outcome, back.GitStep)
	}
}

// Once the default tag has moved, a namespace may keep the istio-injection label that the canary asked to remove.
func TestACommitThatALaterOneAmends(t *testing.T) {
	const (
		relabel = `both metadata.labels['istio.io/rev'] "1-31-0">"1-32-0"`
		remove  = `both metadata.labels.istio-injection "enabled">`
		putBack = `both metadata.labels.istio-injection >"enabled"`
	)
	b := shop(t).Namespace("both", "istio-injection=enabled", "istio.io/rev="+old).Deployment("both", "app")
	tm := team{sim.New(t, b.Own(meshtest.ArgoCD, snapshot.Namespaces.Resource, "", "both")), t}
	canary := upgrade.Intent{Verb: phases.Canary}
	canary.Namespaces = []string{"both"}
	expect(t, tm.run(canary).Sources, relabel, remove)
	for range 2 {
		expect(t, tm.do(phases.Promote).Sources, relabel, putBack, stockLabel)
	}
	// Only the first commit syncs.
	kubesim.Edit(tm.Cluster.Cluster, snapshot.Namespaces, "", "both", func(n *corev1.Namespace) {
		n.Labels[mesh.RevisionLabel] = target
		delete(n.Labels, mesh.InjectionLabel)
	})
	expect(t, tm.do(phases.Promote).Sources, putBack, stockLabel)
}

func TestWhatASyncRollsIsGated(t *testing.T) {
	tm := team{sim.New(t, shop(t).Own(meshtest.ArgoCD, snapshot.Namespaces.Resource, "", "stock")), t}
	tm.do(phases.Canary)
	tm.do(phases.Promote)
	kubesim.Edit(tm.Cluster.Cluster, snapshot.Namespaces, "", "stock", func(n *corev1.Namespace) {
		n.Labels[mesh.RevisionLabel] = target
	})
	kubesim.Edit(tm.Cluster.Cluster, snapshot.Deployments, "stock", "db", func(d *appsv1.Deployment) {
		d.Spec.Template.Annotations = map[string]string{"release": "next"}
	})
	if early := tm.do(phases.Finalize); early.Outcome != api.OutcomeBlocked {
		t.Fatalf("finalize ends as %s", early.Outcome)
	}
	if judged := tm.do(phases.Promote); judged.Outcome != api.OutcomeDone || len(judged.Gates) == 0 {
		t.Errorf("promote ends as %s, with the gates %v", judged.Outcome, judged.Gates)
	}
}

func TestAGatewaysValuesAreNotTakenForIstiodsInSilence(t *testing.T) {
	canary := upgrade.Intent{Verb: phases.Canary, DryRun: true}
	canary.Sets = []string{"service.type=NodePort"}
	if notes := strings.Join(helmTeam(t).run(canary).Plan.Notes, " "); !strings.Contains(notes, "ignores service") {
		t.Errorf("the notes are: %s", notes)
	}
}

func TestGitInstallsAfterThePrecheck(t *testing.T) {
	b := shop(t).Own(meshtest.FluxHelmRelease, snapshot.Deployments.Resource, system, "istiod-"+old)
	asked := team{sim.New(t, b), t}.do(phases.Canary)
	if asked.Precheck == nil || asked.GitStep == nil || asked.GitStep.Number != 1 ||
		asked.SourceChanges[len(asked.SourceChanges)-1].Action != api.SourceAdd {
		t.Errorf("canary gives the precheck %v, and asks for %+v", asked.Precheck, asked.Sources)
	}
	blocked := team{sim.New(t, b.KubeVersion("v1.20.0")), t}.do(phases.Canary)
	if expect(t, blocked.Sources); blocked.Outcome != api.OutcomeBlocked {
		t.Errorf("on too old a Kubernetes, canary ends as %s", blocked.Outcome)
	}
}

func TestARunThatIsStoppedAsksForNoCommit(t *testing.T) {
	tm := team{sim.New(t, shop(t).Own(meshtest.ArgoCD, snapshot.Namespaces.Resource, "", "stock")), t}
	tm.do(phases.Canary)
	promote := upgrade.Intent{Verb: phases.Promote, Script: "false"}
	failed := tm.run(promote)
	if expect(t, failed.Sources); failed.Outcome != api.OutcomeGateFailed {
		t.Errorf("promote ends as %s", failed.Outcome)
	}
}
