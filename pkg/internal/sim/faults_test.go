package sim

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
)

const (
	pinnedRule = "config-pinned-to-revision"
	accessLog  = "meshConfig.accessLogFile=/dev/stdout"
)

// fault strikes once, at a moment of a command. Each look, step and write is a moment.
type fault struct {
	Kind string
	At   int
	// Namespace is the one that it concerns, if any does.
	Namespace string
}

// The moments that have a name.
const (
	beforehand = 0
	atPrompt   = -1
	// atItsStep is the first write to the mesh, or for an event the last moment before one in its namespace.
	atItsStep = -2
)

var (
	errCrashed = errors.New("the process is gone")
	errLost    = errors.New("the answer was lost")
	errDenied  = errors.New("a policy denies the write")
)

// writeFaults strike the first write from their moment on.
var writeFaults = map[string]func(*attempt, kubesim.Write, func()) error{
	"crash before": func(a *attempt, _ kubesim.Write, _ func()) error {
		a.cut = errCrashed
		return a.cut
	},
	"crash after": func(a *attempt, _ kubesim.Write, store func()) error {
		store()
		a.cut = errCrashed
		return a.cut
	},
	"lost answer": func(a *attempt, _ kubesim.Write, store func()) error {
		store()
		a.hindered = true
		return errLost
	},
	"denied": func(a *attempt, w kubesim.Write, _ func()) error {
		a.denied, a.hindered = w.Ref, true
		return errDenied
	},
	"lost lock": func(a *attempt, _ kubesim.Write, store func()) error {
		store()
		a.LoseLock()
		a.cut = errLost
		return nil
	},
	"ctrl-c": func(a *attempt, _ kubesim.Write, store func()) error {
		store()
		a.interrupt()
		return nil
	},
}

// events are what the rest of the world does meanwhile.
var events = map[string]func(t *trial, namespace string){
	"new istiod dies": func(t *trial, _ string) { t.SetIstiod(target, false) },
	"old istiod dies": func(t *trial, _ string) { t.SetIstiod(t.From, false) },
	"all heals":       func(t *trial, _ string) { t.Heal() },
	"no counters":     func(t *trial, _ string) { t.Blind = step.GateTraffic },
	"no connections":  func(t *trial, _ string) { t.Blind = step.GateConnected },
	"git syncs":       func(t *trial, _ string) { t.syncGit() },
	"helm is busy":    func(t *trial, _ string) { t.foreignRecords.Insert(t.SetBusy(releaseOf("istiod"), true).UID) },
	"machine joins":   func(t *trial, _ string) { t.Machines[t.From] = []string{"vm.ns0"} },
	"pod restarts": func(t *trial, namespace string) {
		for _, w := range t.Workloads() {
			if w.Ref.Namespace == namespace {
				t.KillPod(w.Ref)
			}
		}
		t.Settle()
	},
	"relabelled": func(t *trial, namespace string) {
		t.touched.Insert(namespace)
		t.relabelled.Insert(namespace)
		t.label(namespace, map[string]string{mesh.RevisionLabel: third, mesh.InjectionLabel: ""})
	},
	"label put back": func(t *trial, namespace string) {
		if !t.touched.Has(namespace) && t.Up(t.From) && t.phase() != api.PhaseFinalizing {
			was := snapshot.Namespaces.Get(t.start, "", namespace).Labels
			t.label(namespace, map[string]string{
				mesh.RevisionLabel: was[mesh.RevisionLabel], mesh.InjectionLabel: was[mesh.InjectionLabel],
			})
		}
	},
	"namespace goes": func(t *trial, namespace string) {
		t.touched.Insert(namespace)
		t.Remove(snapshot.Namespaces.Resource, "", namespace)
	},
	"namespace comes": func(t *trial, namespace string) {
		namespace += "-late"
		t.touched.Insert(namespace)
		if t.Get(namespaceRef(namespace)) == nil {
			labels := map[string]string{mesh.RevisionLabel: "stable"}
			t.Put(snapshot.Namespaces.Resource, &corev1.Namespace{
				ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: labels},
			})
			t.deploy(namespace, kubesim.Trouble{})
		}
	},
	"workload goes": func(t *trial, namespace string) {
		t.touched.Insert(namespace)
		t.Remove(snapshot.KubeGateways.Resource, namespace, "w0")
		t.Remove(snapshot.Deployments.Resource, namespace, "w0")
	},
	"workload comes": func(t *trial, namespace string) { t.deploy(namespace, kubesim.Trouble{}) },
	"unpreviewable comes": func(t *trial, namespace string) {
		t.deploy(namespace, kubesim.Trouble{Unpreviewable: true})
	},
	"pinned config comes": func(t *trial, namespace string) {
		name := fmt.Sprint("strict-", t.Clock())
		t.Put(snapshot.PeerAuthentications.Resource, &snapshot.PeerAuthentication{ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, Labels: map[string]string{mesh.RevisionLabel: t.From},
		}})
	},
	"pinned config goes": func(t *trial, _ string) { t.unpin() },
}

// outside are the faults that only strike between commands, or at the prompt.
var outside = []string{"journal lost", "locked", "declined"}

func drawFault(t *rapid.T, namespace string) fault {
	f := fault{Namespace: namespace, At: 1 + even.Draw(t, "moment")*pick(t, "of", 12, 24, 48)/256}
	switch pick(t, "sort of fault", "write", "event", "write", "event", "event", "write", "event", "outside") {
	case "write":
		f.Kind = pick(t, "fault", append([]string{"denied"}, sorted(writeFaults)...)...)
		f.At = pick(t, "when", f.At, f.At, f.At, atItsStep)
	case "event":
		often := []string{"pinned config comes", "new istiod dies", "relabelled", "pod restarts", "machine joins"}
		f.Kind = pick(t, "event", slices.Concat(often, often, sorted(events))...)
		f.At = pick(t, "when", f.At, beforehand, atPrompt, atItsStep, f.At)
	default:
		f.Kind, f.At = pick(t, "fault", outside...), beforehand
	}
	return f
}

func namespaceRef(name string) step.Ref {
	return step.Ref{Object: api.Object{Kind: snapshot.Namespaces.Kind, Name: name}}
}

// label removes a label whose value is empty.
func (t *trial) label(namespace string, labels map[string]string) {
	kubesim.Edit(t.Cluster.Cluster, snapshot.Namespaces, "", namespace, func(n *corev1.Namespace) {
		for key, value := range labels {
			if metav1.SetMetaDataLabel(&n.ObjectMeta, key, value); value == "" {
				delete(n.Labels, key)
			}
		}
	})
}

func (t *trial) deploy(namespace string, trouble kubesim.Trouble) {
	if t.Get(namespaceRef(namespace)) == nil {
		return
	}
	name := fmt.Sprint("late-", t.Clock())
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	deployment.Spec.Template.Labels = deployment.Spec.Selector.MatchLabels
	deployment.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "example.com/late:1"}}
	t.touched.Insert(namespace)
	t.SetTrouble(snapshot.Deployments.Ref(deployment), target, trouble)
	t.Put(snapshot.Deployments.Resource, deployment)
	t.Settle()
}

func (t *trial) pinned() []metav1.Object {
	return t.Snapshot().Objects(snapshot.PeerAuthentications.Resource)
}

func (t *trial) unpin() {
	for _, config := range t.pinned() {
		t.Remove(snapshot.PeerAuthentications.Resource, config.GetNamespace(), config.GetName())
	}
}

var change = regexp.MustCompile(`(?:set|remove) metadata\.labels(?:\['([^']+)'\]|\.([\w-]+))(?: to "([^"]*)")?`)

// commit does what the report asks of a person. It reaches the cluster with the next sync.
func (t *trial) commit(problems []api.Problem) {
	for _, problem := range problems {
		if change.MatchString(problem.Fix) && t.inGit(problem.Object.Name) &&
			problem.Object.Kind == snapshot.Namespaces.Kind {
			t.commits = append(t.commits, problem)
		}
	}
}

func (t *trial) inGit(namespace string) bool {
	return slices.ContainsFunc(t.Namespaces, func(n namespaceLayout) bool { return n.Name == namespace && n.InGit })
}

func (t *trial) syncGit() {
	for _, commit := range t.commits {
		labels := map[string]string{}
		for _, match := range change.FindAllStringSubmatch(commit.Fix, -1) {
			labels[match[1]+match[2]] = match[3]
		}
		if !t.relabelled.Has(commit.Object.Name) {
			t.label(commit.Object.Name, labels)
		}
	}
	t.commits = nil
}
