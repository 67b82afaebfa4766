package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/fleet"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run"
)

// Fleet is the sessions of --contexts, in their order.
type Fleet []*Session

// ContextWord stands, in a path or an address, for the name of each cluster's context.
const ContextWord = "{context}"

// ForContext fills ContextWord in.
func ForContext(text, name string) string { return strings.ReplaceAll(text, ContextWord, name) }

// look is one reading of a cluster, kept for the function that would otherwise make it.
type look struct {
	driver *live.Driver
	world  observe.World
	err    error
}

// observe reads the cluster, unless its fleet just has.
func (s *Session) observe(ctx context.Context, driver *live.Driver, needs observe.Needs) (observe.World, error) {
	seen := s.surveyed
	if seen == nil {
		return driver.Observe(ctx, needs)
	}
	s.surveyed = nil
	driver.GoOnFrom(seen.driver)
	return seen.world, seen.err
}

// survey reads all clusters side by side, once each, and then places each among the others.
func (f Fleet) survey(ctx context.Context, needs observe.Needs, command Command) []fleet.Cluster {
	looks := make([]look, len(f))
	var readers sync.WaitGroup
	for i, s := range f {
		readers.Go(func() {
			s.peers, s.surveyed = nil, nil
			seen := &looks[i]
			seen.driver = s.driver(live.Options{})
			seen.world, seen.err = seen.driver.Observe(ctx, needs)
			// A remote is judged by what its primary is to be installed with.
			if seen.world.Mesh != nil && needs.Config && len(seen.world.Cluster.Watches) > 0 {
				seen.world.Unread = seen.driver.ReadSettings(ctx, &seen.world)
			}
		})
	}
	readers.Wait()
	var all []live.Peer
	contextOf := map[types.UID]string{}
	for i, seen := range looks {
		if seen.world.Mesh == nil {
			continue
		}
		m := seen.world.Mesh
		if home := snapshot.Namespaces.Get(m.Snapshot, "", m.IstioNamespace); home != nil {
			if first, twice := contextOf[home.UID]; twice {
				looks[i] = look{err: fmt.Errorf("it is the same cluster as %s; %w", first, fleet.ErrNamedTwice)}
				continue
			}
			contextOf[home.UID] = f[i].Cluster.Name
		}
		all = append(all, live.Peer{Cluster: f[i].Cluster, World: seen.world})
	}
	given := make([]fleet.Cluster, len(f))
	for i, s := range f {
		given[i] = fleet.Cluster{Context: s.Cluster.Name, Intent: command.on(s.Cluster.Name).Intent}
		seen := looks[i]
		if seen.world.Mesh == nil {
			given[i].Unread = seen.err
			continue
		}
		others := slices.DeleteFunc(slices.Clone(all), func(peer live.Peer) bool { return peer.Cluster == s.Cluster })
		seen.world = seen.driver.Join(seen.world, others)
		related := slices.Concat(seen.world.Place.Peers, seen.world.Place.Strangers)
		s.peers = slices.DeleteFunc(slices.Clone(others), func(peer live.Peer) bool {
			return !slices.ContainsFunc(related, func(c clusters.Cluster) bool {
				return c.Context() == peer.Cluster.Name
			})
		})
		s.surveyed, given[i].World = &seen, seen.world
	}
	return given
}

// read runs a command that writes nothing on every cluster that could be read, side by side.
func (f Fleet) read(
	ctx context.Context, name string, given []fleet.Cluster, one func(int, *api.ClusterResult) error,
) (*api.ClustersReport, error) {
	report := fleet.NewReport(name, given)
	var readers sync.WaitGroup
	for i := range f {
		result := &report.Clusters[i]
		if result.State != api.ClusterNotBegun {
			continue
		}
		readers.Go(func() {
			result.State = api.ClusterReported
			err := one(i, result)
			if f[i].surveyed = nil; errors.As(err, new(*notHereError)) {
				result.State, result.Reason = api.ClusterNotConcerned, err.Error()
			} else if err != nil {
				fleet.Fail(result, err)
			}
		})
	}
	readers.Wait()
	concerned := func(r api.ClusterResult) bool { return r.State != api.ClusterNotConcerned }
	if !slices.ContainsFunc(report.Clusters, concerned) {
		return nil, fmt.Errorf("on every cluster, as on %s: %s", report.Clusters[0].Context, report.Clusters[0].Reason)
	}
	fleet.Conclude(report, hindmostNext(report, given))
	return report, ctx.Err()
}

// hindmostNext is the next command of the cluster that is furthest back.
func hindmostNext(report *api.ClustersReport, given []fleet.Cluster) string {
	var statuses []*api.StatusReport
	for i, result := range report.Clusters {
		if result.State != api.ClusterReported {
			continue
		}
		status := result.Status
		if status == nil {
			status = given[i].World.Mesh.Status()
			if r := given[i].World.Current(); r != nil {
				status.Phase, status.Upgrade = r.Phase, r.Upgrade
			}
			status.Next = fleet.NextOf(result)
		}
		statuses = append(statuses, status)
	}
	return cmp.Or(fleet.Hindmost(statuses), &api.StatusReport{}).Next
}

// notHereError says that a cluster lacks what was named, which is no fault while another has it.
type notHereError struct{ error }

func (e *notHereError) Unwrap() error { return e.error }

// Write runs canary, promote, rollback or finalize on the clusters in turn. Ended shows each turn's report.
func (f Fleet) Write(
	ctx context.Context, command Command, ended func(*api.RunReport) error,
) (report *api.ClustersReport, causes, err error) {
	given := f.survey(ctx, observe.Needs{Callers: true}, command)
	for i, s := range f {
		// Without its journal, nothing can be said of a cluster's upgrade.
		if seen := s.surveyed; seen != nil && seen.err != nil {
			given[i].Unread = seen.err
		}
		s.surveyed = nil
	}
	turns := run.Clusters{Given: given, Ended: ended}
	turns.Command = func(ctx context.Context, turn fleet.Turn) (*api.RunReport, error) {
		s, own := f[turn.Cluster], command
		if own.Intent = turn.Intent; own.Rehearsal {
			s.info("checking cluster %s", s.Cluster.Name)
		}
		report, err := s.Write(ctx, own)
		causes = errors.Join(causes, err)
		return report, err
	}
	report, err = turns.Run(ctx)
	return report, causes, err
}
