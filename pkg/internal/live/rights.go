package live

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// preflight returns the rights that are missing, and fails without a program or server that the plan needs,
// or where Helm would refuse one of its steps.
func (d *Driver) preflight(ctx context.Context, check step.Preflight) (problems []api.Problem, err error) {
	wanted := d.rightsFor(check.Rights)
	if gates := check.Gates; gates != nil {
		if err := cmp.Or(gate.CheckCommand(ctx, *gates), gate.CheckPrometheus(ctx, *gates)); err != nil {
			return nil, err
		}
		if gates.Runs(step.GateConnected) && d.place.Primary == nil {
			wanted = append(wanted, d.forwardToIstiod())
		}
	}
	missing, err := d.lacks(ctx, wanted)
	if len(missing) > 0 {
		user := api.Object{Kind: "User", Name: d.Cluster.User(ctx)}
		for _, right := range missing {
			problems = append(problems, api.Problem{Object: user, Reason: "it may not " + right.String()})
		}
	}
	if err == nil && len(check.Helm) > 0 {
		if err = d.findHelm(ctx); err == nil {
			// A right that is missing would stop Helm too, with a poorer message.
			err = d.helm.Rehearse(ctx, check.Helm, len(missing) == 0)
		}
	}
	return problems, err
}

func (d *Driver) forwardToIstiod() kube.Right {
	return kube.Right{Verb: "create", Resource: "pods/portforward", Namespace: d.IstioNamespace}
}

// rightsFor returns those that the writes need, and those of the journal.
func (d *Driver) rightsFor(writes []step.Write) (rights []kube.Right) {
	for _, kind := range []schema.GroupKind{
		{Kind: "ConfigMap"}, {Kind: "Secret"}, {Group: "coordination.k8s.io", Kind: "Lease"},
	} {
		ref := step.Ref{
			Group: kind.Group, Object: api.Object{Kind: kind.Kind, Namespace: d.IstioNamespace, Name: journal.Name},
		}
		writes = append(slices.Clip(writes), step.Write{Verb: "create", Ref: ref}, step.Write{Verb: "update", Ref: ref})
		if kind.Kind == "Secret" {
			writes = append(writes, step.Write{Verb: "delete", Ref: ref})
		}
	}
	for _, write := range writes {
		guess, _ := meta.UnsafeGuessKindToResource(write.GroupKind().WithVersion(""))
		right := kube.Right{Verb: write.Verb, Group: write.Group, Resource: guess.Resource, Namespace: write.Namespace}
		if known := snapshot.Lookup(write.Group, write.Kind); known != nil {
			right.Resource = known.Plural
		}
		if right.Resource = path.Join(right.Resource, write.Subresource); write.Verb != "create" {
			right.Name = write.Name
		}
		rights = append(rights, right)
	}
	return rights
}

// lacks asks only once about a right that is held everywhere.
func (d *Driver) lacks(ctx context.Context, wanted []kube.Right) ([]kube.Right, error) {
	everywhere := func(r kube.Right) kube.Right {
		return kube.Right{Verb: r.Verb, Group: r.Group, Resource: r.Resource}
	}
	broad := sets.New[kube.Right]()
	for _, right := range wanted {
		broad.Insert(everywhere(right))
	}
	lacking, err := d.Cluster.Lacks(ctx, broad.UnsortedList())
	if err != nil {
		return nil, err
	}
	narrow := slices.DeleteFunc(sets.New(wanted...).UnsortedList(), func(r kube.Right) bool {
		return !slices.Contains(lacking, everywhere(r))
	})
	slices.SortFunc(narrow, func(a, b kube.Right) int { return strings.Compare(a.String(), b.String()) })
	return d.Cluster.Lacks(ctx, narrow)
}

// UsualRightsMissing names the rights that nearly every upgrade needs and the caller lacks.
// The writing commands check their own plan instead.
func (d *Driver) UsualRightsMissing(ctx context.Context) (lacking []string) {
	missing, err := d.Cluster.Lacks(ctx, append([]kube.Right{
		{Verb: "patch", Resource: "namespaces"},
		{Verb: "patch", Group: "apps", Resource: "deployments"},
		{Verb: "create", Resource: "pods"},
		d.forwardToIstiod(),
	}, d.rightsFor(step.Install{}.Writes())...))
	for _, right := range missing {
		lacking = append(lacking, right.String())
	}
	if err != nil {
		lacking = append(lacking, "ask what it may do")
	}
	return lacking
}
