package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/xds"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// DiffOptions are those of every kind of proxy-diff.
type DiffOptions struct {
	xds.Options
	Waivers []string
	FailOn  api.Risk
	// Diffs adds a unified diff to each change.
	Diffs bool
}

// PreviewTarget says which workloads to preview, and between which revisions.
type PreviewTarget struct {
	// Name is POD or TYPE/NAME. Without one, the whole namespace is meant.
	Name                   string
	AllNamespaces          bool
	FromRevision, Revision string
}

// Diff is a report, and the exit code that it calls for.
type Diff struct {
	Report   *api.ProxyDiffReport
	ExitCode int
}

// compare takes the waivers of the record too, which may be nil.
func (o DiffOptions) compare(m *mesh.Mesh, r *record.Record, from, to proxydiff.Side) (*proxydiff.Comparison, error) {
	waivers, err := rules.ParseWaivers(slices.Concat(cmp.Or(r, &record.Record{}).Waivers, o.Waivers))
	options := proxydiff.Options{Mesh: m, Old: from, New: to, Diffs: o.Diffs, Waived: waivers.WaivesChange}
	return proxydiff.New(options), err
}

func (o DiffOptions) judge(c *proxydiff.Comparison, r *record.Record, cluster string) Diff {
	report := c.Report()
	report.Cluster = cluster
	return Diff{report, proxydiff.Judge(report, o.FailOn, o.Waivers, r)}
}

// ProxyDiff compares what two revisions would send to some workloads. It writes nothing.
func (s *Session) ProxyDiff(ctx context.Context, target PreviewTarget, options DiffOptions) (Diff, error) {
	driver := s.driver(live.Options{})
	m, current, err := upgradeIn(s.observe(ctx, driver, observe.Needs{Config: true}))
	if err != nil {
		return Diff{}, err
	}
	workloads, err := target.workloads(m, s.Cluster.Namespace)
	if err != nil {
		return Diff{}, &notHereError{err}
	}
	sides := cmp.Or(current, &record.Record{}).Upgrade
	request := xds.Request{Options: options.Options, Mesh: m, Host: driver.Host(), Report: s.Report}
	if request.New, err = target.newRevision(m, sides, workloads); err != nil {
		return Diff{}, err
	}
	if request.Old, err = target.oldRevision(m, sides, workloads, request.New); err != nil {
		return Diff{}, err
	}
	if request.Workloads, err = s.between(request, workloads, target.Name != ""); err != nil {
		return Diff{}, err
	}
	c, err := options.compare(m, current, live.SideOf(request.Old), live.SideOf(request.New))
	if err != nil {
		return Diff{}, err
	}
	if target.Name == "" {
		for _, problem := range m.Unseen() {
			c.Unseen(problem.Object, problem.Reason, problem.Fix)
		}
	}
	if err := xds.Preview(ctx, s.Cluster, request, c); err != nil {
		return Diff{}, err
	}
	diff := options.judge(c, current, s.Cluster.Name)
	if diff.ExitCode == api.ExitOK && current != nil {
		diff.Report.Next = phases.Next(current)
	}
	return diff, nil
}

// UnderWay reports whether the journal is known to hold an upgrade that has not ended.
func (s *Session) UnderWay(ctx context.Context) bool {
	world, err := s.driver(live.Options{}).Observe(ctx, observe.Needs{})
	return err == nil && world.Current().Active()
}

// upgradeIn returns no record unless an upgrade is under way and its journal may be read.
func upgradeIn(world observe.World, err error) (*mesh.Mesh, *record.Record, error) {
	if err != nil && (world.Mesh == nil || !apierrors.IsForbidden(err)) {
		return nil, nil, err
	}
	if reason := world.Mesh.Snapshot.Unseen(snapshot.Pods.Resource); reason != "" {
		return nil, nil, fmt.Errorf("cannot look for proxies: %s; use an identity that may list pods in all namespaces",
			reason)
	}
	if current := world.Current(); current.Active() {
		return world.Mesh, current, nil
	}
	return world.Mesh, nil, nil
}

// between leaves out the workloads of a third revision, unless they were named, and says which have moved already.
func (s *Session) between(request xds.Request, workloads []*mesh.Workload, named bool) ([]*mesh.Workload, error) {
	var kept []*mesh.Workload
	moved := 0
	for _, w := range workloads {
		revision := xds.RevisionOf(request.Mesh, w, request.New.Name)
		if named || revision == "" || revision == request.Old.Name || w.Runs(request.Old.Name) {
			kept = append(kept, w)
		}
		if revision == "" && w.Runs(request.New.Name) {
			moved++
		}
	}
	if len(kept) == 0 {
		return nil, fmt.Errorf("none of these workloads uses revision %s or %s; see: %s status", request.Old.Name,
			request.New.Name, phases.Plugin)
	}
	if others := len(workloads) - len(kept); others > 0 {
		s.info("left out, as they use another revision: %d of %d workloads", others, len(workloads))
	}
	if moved > 0 {
		s.info("already on revision %s, and compared with %s all the same: %d of %d workloads", request.New.Name,
			request.Old.Name, moved, len(kept))
	}
	return kept, nil
}
