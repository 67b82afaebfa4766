package fleet

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// ErrNamedTwice is that of a second context for one cluster, which would be its own peer.
var ErrNamedTwice = errors.New("name each cluster once")

// NewReport has an entry for each cluster, in which nothing has happened yet.
func NewReport(command string, given []Cluster) *api.ClustersReport {
	report := &api.ClustersReport{TypeMeta: api.Type("ClustersReport"), Command: command, Meshes: meshes(given)}
	for _, c := range given {
		result := api.ClusterResult{Context: c.Context, State: api.ClusterNotBegun}
		// One that answers without an Istio was most likely named by mistake.
		if errors.Is(c.Unread, mesh.ErrNoIstio) || errors.Is(c.Unread, ErrNamedTwice) {
			Fail(&result, c.Unread)
		} else if c.Unread != nil {
			result.State, result.ExitCode, result.Reason = api.ClusterUnknown, api.ExitNeedsPerson, c.Unread.Error()
		}
		report.Clusters = append(report.Clusters, result)
	}
	return report
}

// Fail notes an error as a cluster's result.
func Fail(result *api.ClusterResult, err error) {
	result.State, result.ExitCode, result.Reason = api.ClusterFailed, api.ExitError, err.Error()
}

func meshes(given []Cluster) (spans []api.MeshSpan) {
	for _, c := range given {
		member := c.World.Place.Membership()
		if member == nil || slices.ContainsFunc(spans, func(s api.MeshSpan) bool {
			return slices.Contains(s.Contexts, c.Context)
		}) {
			continue
		}
		span := api.MeshSpan{Contexts: append([]string{c.Context}, member.Peers...), NotGiven: member.NotGiven}
		remotes := 0
		for _, other := range given {
			if slices.Contains(span.Contexts, other.Context) && other.World.Place.Remote {
				remotes++
			}
		}
		switch primaries := len(span.Contexts) - remotes; {
		case primaries > 1 && remotes > 0:
			span.Topology = "multi-primary and primary-remote"
		case primaries > 1:
			span.Topology = "multi-primary"
		case remotes > 0:
			span.Topology = "primary-remote"
		}
		spans = append(spans, span)
	}
	return spans
}

// mildestFirst puts what a person must see to below what is known to be in the way.
var mildestFirst = []int{
	api.ExitOK, api.ExitNeedsPerson, api.ExitBlocked, api.ExitGateFailed, api.ExitError, api.ExitInterrupted,
}

// Worst returns the result with the worst exit code: of several, the first.
func Worst(results []api.ClusterResult) api.ClusterResult {
	return slices.MaxFunc(results, func(a, b api.ClusterResult) int {
		return cmp.Compare(slices.Index(mildestFirst, a.ExitCode), slices.Index(mildestFirst, b.ExitCode))
	})
}

var writers = []phases.Verb{phases.Canary, phases.Promote, phases.Rollback, phases.Finalize}

// Conclude sets the exit code, and the next command: the worst cluster's, or else the one given.
func Conclude(report *api.ClustersReport, next string) {
	worst := Worst(report.Clusters)
	switch report.ExitCode = worst.ExitCode; {
	case worst.ExitCode == api.ExitOK:
		report.Next = next
	case worst.State == api.ClusterFailed && slices.Contains(writers, phases.Verb(report.Command)):
		report.Next = "see to cluster " + worst.Context + "; where each stands now: " + phases.Plugin + " status"
	case worst.State != api.ClusterReported:
		report.Next = "see to cluster " + worst.Context + ", then run the same command again"
	default:
		report.Next = NextOf(worst)
	}
}

// NextOf returns what a cluster's own report says to do.
func NextOf(r api.ClusterResult) string {
	switch {
	case r.Run != nil:
		return r.Run.Next
	case r.Precheck != nil:
		return r.Precheck.Next
	case r.ProxyDiff != nil:
		return r.ProxyDiff.Next
	case r.Advice != nil:
		return r.Advice.Next
	case r.Status != nil:
		return r.Status.Next
	}
	return ""
}

const digestBytes = 8

// Digest stands for the checked clusters and their plans. It goes by the given order, as that of the checks is
// another before the install than after it.
func Digest(checks []Turn, results []api.ClusterResult) string {
	var plans []string
	for i, result := range results {
		if slices.ContainsFunc(checks, func(check Turn) bool { return check.Cluster == i }) {
			plans = append(plans, result.Context, cmp.Or(result.Run, &api.RunReport{}).PlanDigest)
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", plans))
	return hex.EncodeToString(sum[:digestBytes])
}

// furthestBackFirst starts with a rollback, which must end before anything goes on.
var furthestBackFirst = []api.Phase{
	api.PhaseRollingBack, api.PhaseInstalling, api.PhaseCanary, api.PhasePromoting, api.PhasePromoted,
	api.PhaseFinalizing,
}

// Hindmost returns the status of the cluster that the next command is for, or nil if there is none. One that has yet
// to join an upgrade under way counts as installing.
func Hindmost(statuses []*api.StatusReport) *api.StatusReport {
	underWay := func(s *api.StatusReport) bool { return slices.Contains(furthestBackFirst, s.Phase) }
	leader := slices.IndexFunc(statuses, underWay)
	if len(statuses) == 0 {
		return nil
	} else if leader < 0 {
		return slices.MinFunc(statuses, func(a, b *api.StatusReport) int { return oldest(a).Compare(oldest(b)) })
	}
	var open []*api.StatusReport
	for _, s := range statuses {
		if to := statuses[leader].To; !underWay(s) && oldest(s).String() != to {
			joining := *s
			joining.Phase, joining.Upgrade = api.PhaseInstalling, statuses[leader].Upgrade
			joining.Next = phases.Next(&record.Record{Upgrade: joining.Upgrade, Phase: joining.Phase})
			if s.Phase == api.PhaseRolledBack && s.To == to {
				joining.Next = "go back with rollback, or on with: " + joining.Next
			}
			open = append(open, &joining)
		} else if underWay(s) {
			open = append(open, s)
		}
	}
	return slices.MinFunc(open, func(a, b *api.StatusReport) int { return cmp.Compare(progress(a), progress(b)) })
}

// progress ranks a cluster below others of its phase if something stands before its next command.
func progress(s *api.StatusReport) int {
	rank := 2 * slices.Index(furthestBackFirst, s.Phase)
	if strings.HasPrefix(s.Next, phases.Plugin) {
		rank++
	}
	return rank
}

func oldest(s *api.StatusReport) (version release.Version) {
	for _, revision := range s.Revisions {
		if v, err := release.Parse(revision.Version); err == nil && (!version.Known() || v.Compare(version) < 0) {
			version = v
		}
	}
	return version
}
