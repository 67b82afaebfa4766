package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const old, target = meshtest.Old, meshtest.New

// world plans for a simulated cluster, and hands it the steps.
type world struct {
	*sim.Cluster
	t        *testing.T
	record   *record.Record
	saved    []*unstructured.Unstructured
	rendered []*unstructured.Unstructured
	// afterStep, if set, looks at the cluster between any two steps.
	afterStep func(step.Step)
	// writeAnyway stands for --waive gitops-owned.
	writeAnyway func(api.Object) bool
}

// newWorld installs the new revision beside from.
func newWorld(t *testing.T, b *meshtest.Builder, from string) *world {
	upgrade := api.Upgrade{From: meshtest.OldVersion, To: meshtest.NewVersion, FromRevision: from, ToRevision: target}
	c := sim.New(t, b.Revision(target, meshtest.NewVersion))
	return &world{
		Cluster: c, t: t, record: &record.Record{Phase: api.PhaseCanary, Upgrade: upgrade},
		rendered: c.RenderShared(target, meshtest.NewVersion),
	}
}

func shop(t *testing.T) *world { return newWorld(t, meshtest.Shop(t), old) }

// input passes the record through JSON, as every command gets it from the journal.
func (w *world) input() plan.Input {
	w.record = w.record.Clone()
	return plan.Input{
		Mesh: w.Mesh(), Record: w.record, Installed: w.Installed(), Releases: w.Releases(), WriteAnyway: w.writeAnyway,
	}
}

func (w *world) forward(options plan.ForwardOptions) *step.Plan {
	w.t.Helper()
	options.Shared = w.rendered
	p, err := plan.Forward(w.input(), options)
	if err != nil {
		w.t.Fatalf("planning forward: %v", err)
	}
	return p
}

func (w *world) rollback(options plan.RollbackOptions) *step.Plan {
	w.t.Helper()
	options.Saved = w.saved
	p, err := plan.Rollback(w.input(), options)
	if err != nil {
		w.t.Fatalf("planning the rollback: %v", err)
	}
	return p
}

// back plans a whole rollback that keeps the new revision.
func (w *world) back() *step.Plan { return w.rollback(plan.RollbackOptions{KeepRevision: true}) }

func (w *world) run(p *step.Plan) *step.Plan {
	w.t.Helper()
	w.runUpTo(p, -1)
	return p
}

// runUpTo stops, as a crash would, after that many steps. Every gate passes.
func (w *world) runUpTo(p *step.Plan, steps int) {
	w.t.Helper()
	w.record.Held = p.Held
	w.record.Forget(p.Forget)
	w.record.Remember(p.Proposed...)
	for _, stage := range p.Stages {
		w.record.Begin(stage)
		for _, each := range stage.Steps {
			if steps--; steps == -1 {
				return
			}
			switch action := each.Do.(type) {
			case step.Preview, step.DryRunPods: // Only a run fills these in.
			case step.Gate:
				w.record.Close(step.Objects(stage.Wave.Members))
			case step.CheckUnused:
				if dependents := w.Mesh().Dependents(action.Revision, ""); len(dependents) > 0 {
					w.t.Fatalf("the plan would remove %s, which is still used: %v", action.Revision, dependents)
				}
			default:
				w.saved = append(w.saved, w.must(step.Capture{Objects: action.Undo().Replaced}).Objects...)
				w.must(action)
			}
			if w.afterStep != nil {
				w.afterStep(each)
			}
		}
	}
}

// must has the cluster carry out an action, and come to rest.
func (w *world) must(action step.Action) step.Result {
	w.t.Helper()
	result := w.Cluster.Cluster.Do(action)
	if result.Status != step.Done || len(result.Refusals) > 0 {
		w.t.Fatalf("%T %v ends with %+v", action, action.Writes(), result)
	}
	w.Settle()
	return result
}

// relabel gives a namespace another revision label, as someone else would.
func (w *world) relabel(namespace, revision string) {
	kubesim.Edit(w.Cluster.Cluster, snapshot.Namespaces, "", namespace, func(n *corev1.Namespace) {
		n.Labels[mesh.RevisionLabel] = revision
	})
}

// add puts in the objects of a builder whose names hold a text, as someone else would. Controllers make the pods.
func (w *world) add(b *meshtest.Builder, text string) {
	for _, r := range snapshot.MeshResources() {
		for _, object := range b.Snapshot().Objects(r) {
			if r != snapshot.Pods.Resource && strings.Contains(object.GetName(), text) {
				w.Put(r, object)
			}
		}
	}
	w.Settle()
}

// revisions maps namespace/name to the revisions of each workload that runs a proxy.
func (w *world) revisions() map[string]string {
	revisions := map[string]string{}
	for _, workload := range w.Mesh().Workloads {
		if proxies := slices.Sorted(maps.Keys(workload.Proxies())); len(proxies) > 0 {
			revisions[workload.Ref.Namespace+"/"+workload.Ref.Name] = strings.Join(proxies, " ")
		}
	}
	return revisions
}

// state holds every object without what only tells of its history. Of pods it holds the revision.
func (w *world) state() map[string]string {
	state, s := w.revisions(), w.Snapshot()
	for _, r := range snapshot.MeshResources() {
		if r == snapshot.Pods.Resource {
			continue
		}
		for _, object := range s.Objects(r) {
			object = step.Convert(object, r.New())
			object.SetUID("")
			object.SetGeneration(0)
			object.SetCreationTimestamp(metav1.Time{})
			if workload := mesh.NewWorkload(object); workload != nil {
				delete(workload.Template.Annotations, health.RestartedAt)
			}
			content := step.ContentOf(object)
			delete(content, "status")
			state[r.Ref(object).String()] = string(step.ValueOf(content))
		}
	}
	return state
}

// writes lists a plan's steps, without its checks.
func writes(p *step.Plan) []string {
	var lines []string
	for _, stage := range p.Stages {
		for _, each := range stage.Steps {
			if each.Object != nil {
				lines = append(lines, fmt.Sprintf("%s %s", each.Action, each.Object))
			} else if each.Action != "check" {
				lines = append(lines, each.Action)
			}
		}
	}
	return lines
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantProblem(t *testing.T, problems []api.Problem, object string, texts ...string) {
	t.Helper()
	i := slices.IndexFunc(problems, func(p api.Problem) bool { return p.Object.String() == object })
	if i < 0 {
		t.Fatalf("%s is not among %v", object, problems)
	}
	for _, text := range texts {
		if got := problems[i].Reason + ". " + problems[i].Fix; !strings.Contains(got, text) {
			t.Errorf("%s: %q lacks %q", object, got, text)
		}
	}
}
