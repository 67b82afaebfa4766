package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Write is one kind of request that a plan makes, on one object.
type Write struct {
	Verb string
	Target
	Subresource string
}

// Writes returns the requests that the plan makes itself. Those of its installers are theirs to know.
func (p *Plan) Writes() []Write {
	var writes []Write
	add := func(verb string, target Target) { writes = append(writes, Write{Verb: verb, Target: target}) }
	pods := func(namespace string) Target {
		target := Target{}
		target.Kind, target.Namespace = "Pod", namespace
		return target
	}
	var note func(Action)
	note = func(action Action) {
		switch a := action.(type) {
		case Edit:
			add("patch", a.Target)
		case Create:
			add("create", TargetOf(a.Object))
		case Replace:
			add("patch", TargetOf(a.Object))
		case Restore:
			add("update", TargetOf(a.Object))
		case Delete:
			add("delete", a.Target)
		case Uninstall:
			for _, object := range a.Objects {
				note(object)
			}
		case Prove:
			for _, probe := range a.Probes {
				add("create", pods(probe.Namespace))
			}
			if a.ValidateIn != "" {
				add("create", targetIn(snapshot.VirtualServices.Resource, &metav1.ObjectMeta{Namespace: a.ValidateIn}))
			}
		case Move:
			note(Uninstall{a.Unblock})
			if a.Edit != nil || a.Method == ByRestart {
				add("patch", a.Target)
			}
			if a.Rehearsal != nil {
				add("create", pods(a.Namespace))
			}
			if a.Method == ByEviction {
				writes = append(writes, Write{"create", pods(a.Namespace), "eviction"})
			}
		}
	}
	for _, action := range Actions[Action](p.Stages...) {
		note(action)
	}
	return writes
}
