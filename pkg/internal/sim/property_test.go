package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func TestMain(m *testing.M) {
	// The command line, which is read later, overrides these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "180", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	debug.SetGCPercent(800)
	m.Run()
}

// endings take a mesh from wherever the commands have left it to one of the two ends of an upgrade.
var endings = map[string]func(*trial, testing.TB){"back": (*trial).goBack, "on": (*trial).goOn}

func TestUpgrades(t *testing.T) {
	reached := map[string]sets.Set[string]{}
	t.Run("ending", func(t *testing.T) {
		for name, end := range endings {
			seen := sets.New[string]()
			reached[name] = seen
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				rapid.Check(t, func(rt *rapid.T) { end(newTrial(t, rt, drawLayout(rt), seen).disturb(rt), t) })
			})
		}
	})
	if missed := everything().Difference(reached["on"].Union(reached["back"])); len(missed) > 0 && !t.Failed() {
		t.Errorf("never reached: %q", sets.List(missed))
	}
}

func (t *trial) disturb(rt *rapid.T) *trial {
	t.afflict(t.Cluster)
	t.SideBySide = pick(rt, "side by side", 1, 8)
	early := []api.Phase{api.PhaseNone, api.PhaseCanary, api.PhaseCanary, api.PhaseCanary, api.PhaseCanary}
	for _, c := range prelude(pick(rt, "phase", slices.Concat(early, record.Phases)...)) {
		t.run(c)
	}
	for range pick(rt, "commands", 1, 2, 3, 4, 5) {
		t.run(drawCommand(rt, t.layout, t.phase()))
	}
	return t
}

// everything names each outcome, action and fault. The scripts reach the statuses, as some are rare.
func everything() sets.Set[string] {
	all := actions().Insert(slices.Concat(sorted(writeFaults), sorted(events), outside)...)
	for _, outcome := range []api.Outcome{
		api.OutcomeDone, api.OutcomeUnchanged, api.OutcomePlanned, api.OutcomeBlocked, api.OutcomeGateFailed,
		api.OutcomeNeedsPerson, api.OutcomeInterrupted, api.OutcomeFailed,
	} {
		all.Insert(string(outcome))
	}
	return all
}

func actions() sets.Set[string] {
	all := sets.New[string]()
	for _, action := range []step.Action{
		step.Create{}, step.Delete{}, step.Uninstall{}, step.Replace{}, step.Restore{}, step.Install{}, step.Move{},
		step.Edit{}, step.Helm{}, step.Preflight{}, step.Preview{}, step.DryRunPods{}, step.VerifyRevision{},
		step.Capture{}, step.Gate{}, step.AwaitDepartures{},
	} {
		all.Insert(fmt.Sprintf("%T", action))
	}
	return all
}

// mend ends every fault that a person could.
func (t *trial) mend() {
	t.tell("all is mended")
	t.Heal()
	t.unpin()
	t.syncGit()
	t.SetBusy(releaseOf("istiod"), false)
	clear(t.Machines)
}

// insist runs a command, and again after Git has synced or someone's change was reported.
func (t *trial) insist(line string) (a *attempt) {
	for range 4 {
		if a = t.run(command{Line: line}); a.code != api.ExitNeedsPerson {
			break
		}
		t.syncGit()
	}
	return a
}

func (t *trial) repeatsNothing(line string) {
	a := t.run(command{Line: line})
	t.require(a.code == api.ExitOK && !a.saved && len(a.written) == 0, "repeat", "%s, once more, exits %d and writes",
		line, a.code)
}

func (t *trial) goBack(testing.TB) {
	if t.mend(); !phases.RowOf(t.phase()).Cells[phases.Rollback].Runs() {
		return
	}
	t.SetIstiod(target, false)
	t.Blind = step.GateTraffic
	a := t.insist("rollback --evict")
	if t.journalLost || len(t.relabelled) > 0 {
		return
	}
	t.require(a.code == api.ExitOK, "I5", "rollback exits %d", a.code)
	t.isRestored()
	t.repeatsNothing("rollback")
	t.filesDescribeTheMesh()
}

func (t *trial) isRestored() {
	t.Settle()
	diff := cmp.Diff(t.state(t.start), t.state(t.Snapshot()))
	t.require(diff == "", "restores", "(-start +now):\n%s", diff)
}

// finish returns false if the upgrade cannot be finished.
func (t *trial) finish() bool {
	const flags = " --evict --skip-gates=command"
	if t.phase() == api.PhaseRollingBack {
		t.insist("rollback --evict")
	}
	if phase := t.phase(); phase != api.PhaseFinalizing && phase != api.PhaseFinalized {
		t.insist("canary" + flags)
		r, _ := t.Record() // Each command checks that it can be read.
		if r != nil && len(r.Held) > 0 {
			t.insist("promote --namespaces=" + strings.Join(r.Held, ",") + flags)
		}
		if t.insist("promote --node-agents"+flags).code != api.ExitOK {
			return false
		}
		t.repeatsNothing("promote")
	}
	return t.insist("finalize").code == api.ExitOK
}

func (t *trial) goOn(outer testing.TB) {
	t.run(command{Line: "finalize"})
	t.mend()
	finished := t.finish()
	if finished {
		t.repeatsNothing("finalize")
	}
	if t.journalLost || len(t.touched) > 0 && !finished {
		return
	}
	if finished {
		t.filesDescribeTheMesh()
	}
	calm := newTrial(outer, t.t, t.layout, t.reached)
	if !calm.finish() {
		return
	}
	t.require(finished, "resumes", "the upgrade cannot be finished, though an undisturbed one can")
	t.endsAs(calm)
}

func (t *trial) endsAs(calm *trial) {
	t.Settle()
	calm.Settle()
	diff := cmp.Diff(t.state(calm.Snapshot()), t.state(t.Snapshot()))
	t.require(diff == "", "resumes", "(-undisturbed +got):\n%s", diff)
}

// state holds every object that nobody else has changed, without what only tells of its history.
// Of pods it holds where they run.
func (t *trial) state(s *snapshot.Snapshot) map[string]string {
	state := map[string]string{}
	for _, route := range snapshot.VirtualServices.In(s) {
		state[snapshot.VirtualServices.Ref(route).String()] = string(step.ValueOf(&route.Spec))
	}
	for _, r := range snapshot.MeshResources() {
		for _, object := range s.Objects(r) {
			if t.touched.Has(object.GetNamespace()) || t.touched.Has(object.GetName()) {
				continue
			}
			if pod, is := object.(*corev1.Pod); is {
				state["pods of "+mesh.OwnerOf(pod).String()] += mesh.RevisionOf(pod) + " "
				continue
			}
			object = object.(runtime.Object).DeepCopyObject().(metav1.Object)
			object.SetUID("")
			object.SetGeneration(0)
			object.SetCreationTimestamp(metav1.Time{})
			if w := mesh.NewWorkload(object); w != nil {
				delete(w.Template.Annotations, health.RestartedAt)
			}
			encoded, _ := json.Marshal(object) // It is made of JSON's own types.
			content, _, _ := strings.Cut(string(encoded), `"status":`)
			state[r.Ref(object).String()] = strings.ReplaceAll(content, `accessLogFile: /dev/stdout\n`, "")
		}
	}
	return state
}
