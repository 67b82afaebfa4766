package app

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/xds"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// unknownID is waived like a change's id, and accepts the workloads that could not be previewed.
const unknownID = "unknown"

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

// comparison gathers subjects, and judges them.
type comparison struct {
	*proxydiff.Comparison
	waivers precheck.Waivers
	failOn  api.Risk
}

func (o DiffOptions) compare(m *mesh.Mesh, from, to proxydiff.Side) (*comparison, error) {
	waivers, err := rules.ParseWaivers(o.Waivers)
	if err != nil {
		return nil, err
	}
	return &comparison{proxydiff.New(proxydiff.Options{Mesh: m, Old: from, New: to, Diffs: o.Diffs, Waived: waivers.WaivesChange}), waivers, o.FailOn}, nil
}

func (c *comparison) judge(cluster string) Diff {
	report := c.Report()
	report.Cluster = cluster
	code := proxydiff.ExitCode(report, c.failOn)
	switch {
	case code == api.ExitBlocked:
		report.Next = "fix the causes, or accept a change with --waive proxy-diff:ID"
	case code == api.ExitNeedsPerson && c.waivers.WaivesChange(unknownID):
		code = api.ExitOK
	case code == api.ExitNeedsPerson:
		report.Next = "see to what was not previewed, or accept it with --waive proxy-diff:" + unknownID
	}
	return Diff{report, code}
}

func sideOf(revision *mesh.Revision) proxydiff.Side {
	return proxydiff.Side{Name: revision.Name, Revision: revision, Version: revision.Version}
}

// ProxyDiff compares what two revisions would send to some workloads. It writes nothing.
func (s *Session) ProxyDiff(ctx context.Context, target PreviewTarget, options DiffOptions) (Diff, error) {
	m, record, err := s.readUpgrade(ctx)
	if err != nil {
		return Diff{}, err
	}
	workloads, err := target.workloads(m, s.Cluster.Namespace)
	if err != nil {
		return Diff{}, err
	}
	request := xds.Request{Options: options.Options, Mesh: m, Report: s.Report}
	if request.New, err = target.newRevision(m, record, workloads); err != nil {
		return Diff{}, err
	}
	if request.Old, err = target.oldRevision(m, record, workloads, request.New); err != nil {
		return Diff{}, err
	}
	if request.Workloads, err = s.between(request, workloads, target.Name != ""); err != nil {
		return Diff{}, err
	}
	options.Waivers = mergeWaivers(record.Waivers, options.Waivers)
	c, err := options.compare(m, sideOf(request.Old), sideOf(request.New))
	if err != nil {
		return Diff{}, err
	}
	if target.Name == "" {
		for _, problem := range m.Unseen() {
			c.Unseen(problem.Object, problem.Reason, problem.Fix)
		}
	}
	if err := xds.Preview(ctx, s.Cluster, request, c.Comparison); err != nil {
		return Diff{}, err
	}
	diff := c.judge(s.Cluster.Name)
	if diff.ExitCode == api.ExitOK && record.Active() {
		diff.Report.Next = nextCommand(record)
	}
	return diff, nil
}

// readUpgrade returns an empty record unless an upgrade is under way and its journal may be read.
func (s *Session) readUpgrade(ctx context.Context) (*mesh.Mesh, *plan.Record, error) {
	m, err := s.read(ctx, snapshot.Usual())
	if err != nil {
		return nil, nil, err
	}
	if reason := m.Snapshot.Unseen(snapshot.Pods.Resource); reason != "" {
		return nil, nil, fmt.Errorf("cannot look for proxies: %s; use an identity that may list pods in all namespaces", reason)
	}
	j, err := journal.Load(ctx, s.Cluster.Kube, m.IstioNamespace)
	switch {
	case err == nil && j.Record.Active():
		return m, j.Record, nil
	case err == nil || apierrors.IsForbidden(err):
		return m, &plan.Record{Phase: api.PhaseFinalized}, nil
	}
	return nil, nil, err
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
		return nil, fmt.Errorf("none of these workloads uses revision %s or %s; see: %s status", request.Old.Name, request.New.Name, plugin)
	}
	if others := len(workloads) - len(kept); others > 0 {
		s.info("left out, as they use another revision: %d of %d workloads", others, len(workloads))
	}
	if moved > 0 {
		s.info("already on revision %s, and compared with %s all the same: %d of %d workloads", request.New.Name, request.Old.Name, moved, len(kept))
	}
	return kept, nil
}
