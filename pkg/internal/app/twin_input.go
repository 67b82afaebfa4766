package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/standin"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

var errOldSnapshot = errors.New("a snapshot of format 1 lacks much that istiod reads, such as the whole of each route")

// oldSnapshot is a report that no waiver makes clean, since nothing was compared.
func oldSnapshot(request TwinRequest) Diff {
	s := request.Files.Variants[0].Snapshot
	again := "take it again with this build: " + phases.Plugin + " snapshot FILE"
	return Diff{ExitCode: api.ExitNeedsPerson, Report: &api.ProxyDiffReport{
		TypeMeta: api.Type(
			"ProxyDiffReport",
		),
		Cluster: s.Cluster,
		From:    "the snapshot",
		To:      request.Target.To.AsGiven(),
		Verdict: api.VerdictUnknown,
		Changes: []api.ProxyChange{},
		Next:    again,
		Unknown: []api.Problem{
			{Object: api.Object{Kind: "Snapshot", Name: s.Cluster}, Reason: errOldSnapshot.Error(), Fix: again},
		},
	}}
}

func (t *trial) read(ctx context.Context) (err error) {
	if t.Files == nil {
		if t.seen, err = t.driver.ReadForTwin(ctx); err == nil {
			t.world = standin.New(t.seen.Mesh.Snapshot, t.seen.Mesh.IstioNamespace)
		}
		return err
	}
	if len(t.Files.Variants) > 1 {
		return fmt.Errorf("the files fit %d clusters, as objects of one name differ; "+
			"give --snapshot the folders of one cluster at a time", len(t.Files.Variants))
	}
	input, namespace := t.Files.Variants[0], t.driver.IstioNamespace
	if input.Snapshot.Format == 1 {
		return errOldSnapshot
	}
	if t.declared = input.Install; t.declared != nil {
		namespace = cmp.Or(namespace, t.declared.IstioNamespace)
	}
	if t.seen.Mesh, err = mesh.Build(input.Snapshot, namespace); err != nil {
		return err
	}
	t.world = standin.New(input.Snapshot, t.seen.Mesh.IstioNamespace)
	if input.Snapshot.Format != 0 {
		t.world.StandsIn("A made-up value for each that the snapshot left out, such as those of headers")
	}
	for _, skipped := range cmp.Or(t.Files.Files, &api.Files{}).Skipped {
		file := api.Object{Kind: "File", Name: skipped.Path, Line: skipped.Line}
		switch skipped.Reason {
		case api.SkipBroken:
			return fmt.Errorf("%s: line %d: %s", skipped.Path, max(skipped.Line, 1), skipped.Detail)
		case api.SkipTemplate, api.SkipPatch, api.SkipNotBuilt, api.SkipLeftOut:
			t.world.CannotModel(file, "it may hold config, and was skipped as "+string(skipped.Reason),
				"render it, and give the result to --snapshot")
		default:
		}
	}
	return nil
}
