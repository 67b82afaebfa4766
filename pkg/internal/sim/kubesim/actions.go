package kubesim

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

var errGone = errors.New("it is gone")

// Do carries out one action, and says what became of it.
func (c *Cluster) Do(action step.Action) step.Result {
	c.doing = action
	result := step.Result{Status: step.Done}
	switch a := action.(type) {
	case step.Edit:
		return resultOf(c.edit(a))
	case step.Create:
		if ref := step.RefOf(a.Object); c.Get(ref) == nil {
			return resultOf(c.put("create", a.Object))
		}
	case step.Replace:
		return resultOf(c.put("patch", a.Object))
	case step.Restore:
		return resultOf(c.put("update", a.Object))
	case step.Delete:
		return resultOf(c.deleteAll(a))
	case step.Uninstall:
		return resultOf(c.deleteAll(a.Objects...))
	case step.Install:
		return resultOf(c.install(a))
	case step.Helm:
		return resultOf(c.helm(a))
	case step.Move:
		return c.move(a)
	case step.DryRunPods:
		result.Refusals = c.dryRunAll(a.Probes)
	case step.VerifyRevision:
		result.Refusals = c.verify(a)
	case step.CheckPeers:
		result.Synced = map[string]step.Synced{a.From: c.Synced(a.From), a.To: c.Synced(a.To)}
	case step.Capture:
		return c.capture(a)
	case step.Preview:
		return c.preview(a)
	case step.Gate:
		result.Evidence = c.watch(a)
	case step.AwaitDepartures:
		c.Tick()
	case step.Preflight, step.Inspect:
	default:
		return resultOf(fmt.Errorf("no Driver carries out %T", action))
	}
	return result
}

func resultOf(err error) step.Result {
	if errors.Is(err, errGone) {
		return step.Result{Status: step.Skipped}
	}
	return step.ResultOf(err)
}

func (c *Cluster) edit(edit step.Edit) error {
	object := c.Get(edit.Ref)
	if object == nil {
		return errGone
	}
	content := contentOf(object)
	if changed, err := edit.ApplyTo(content); err != nil || !changed {
		return err
	}
	return c.write("patch", edit.Ref, typed(edit.Ref, content))
}

func (c *Cluster) put(verb string, object *unstructured.Unstructured) error {
	ref := step.RefOf(object)
	return c.write(verb, ref, typed(ref, object.Object))
}

func (c *Cluster) deleteAll(targets ...step.Delete) (err error) {
	for _, target := range targets {
		switch object := c.Get(target.Ref); {
		case target.Kind == "Secret":
			err = c.deleteHelmRecord(target)
		case object == nil, target.UID != "" && object.GetUID() != target.UID:
		default:
			err = c.write("delete", target.Ref, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) install(install step.Install) error {
	for _, helm := range install.Helm {
		if err := c.helm(helm); err != nil {
			return err
		}
	}
	if install.Helm == nil {
		for _, object := range c.Render(install) {
			if err := c.put("patch", object); err != nil {
				return err
			}
		}
	}
	for range Patience {
		if c.Tick(); c.Site.Remote() || c.Up(install.Revision) {
			return nil
		}
	}
	return errors.New("istiod did not become ready")
}

func (c *Cluster) capture(action step.Capture) step.Result {
	result := step.Result{Status: step.Done, Refusals: c.dryRunAll(action.Probes)}
	for _, ref := range action.Objects {
		if object := c.Get(ref); object != nil {
			result.Objects = append(result.Objects, Loose(snapshot.Lookup(ref.Group, ref.Kind), object))
		}
	}
	var views step.Views
	if action.Gates.Runs(step.GatePeers) {
		views, _ = c.views() // Without them, there is no baseline.
	}
	for _, member := range action.Members {
		if w := c.Workload(member.Object); w != nil && len(w.Serving(action.Revision)) > 0 {
			if member.Before == nil && action.Gates.Runs(step.GateTraffic) && c.Blind != step.GateTraffic {
				counts := step.Counts{}
				c.count(counts, w.Ref, action.Revision)
				member.Before = counts[w.Ref]
			}
			if member.Reach == nil {
				member.Reach = health.ReachOf(views, action.Revision, w.Serving(action.Revision))
			}
			if action.Gates.Runs(step.GateConnected) && c.Blind != step.GateConnected {
				member.Rejecting = c.Trouble(w.Ref, action.Revision).RejectsConfig
			}
		}
		result.Members = append(result.Members, member)
	}
	return result
}
