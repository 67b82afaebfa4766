package live

import (
	"context"
	"errors"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/xds"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// SideOf describes a revision for a comparison.
func SideOf(revision *mesh.Revision) proxydiff.Side {
	return proxydiff.Side{Name: revision.Name, Revision: revision, Version: revision.Version}
}

func (d *Driver) preview(ctx context.Context, preview step.Preview) (*api.ProxyDiffReport, error) {
	m := preview.Mesh
	request := xds.Request{Options: d.Preview, Mesh: m, Host: d.Host(), Report: d.Report, Gate: true}
	if request.Old, request.New = m.Revision(preview.From), m.Revision(preview.To); request.Old == nil ||
		request.New == nil {
		return nil, fmt.Errorf("revision %s or %s is gone, so nothing can be previewed; see: %s status",
			preview.From, preview.To, phases.Plugin)
	}
	for _, ref := range preview.Workloads {
		request.Workloads = append(request.Workloads, m.Workload(ref))
	}
	waivers, err := rules.ParseWaivers(preview.Waivers)
	if err != nil {
		return nil, err
	}
	c := proxydiff.New(proxydiff.Options{
		Mesh: m, Old: SideOf(request.Old), New: SideOf(request.New), Waived: waivers.WaivesChange,
	})
	for _, problem := range m.Unseen() {
		c.Unseen(problem.Object, problem.Reason, problem.Fix)
	}
	if err := xds.Preview(ctx, d.Cluster, request, c); errors.Is(err, kube.ErrNoForward) {
		for _, ref := range preview.Workloads {
			c.Unseen(ref, "no right to port-forward to istiod",
				"use an identity that may create pods/portforward in namespace "+m.IstioNamespace)
		}
	} else if err != nil {
		return nil, err
	}
	report := c.Report()
	report.Cluster = d.Cluster.Name
	return report, nil
}
