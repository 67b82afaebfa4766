// Package fleet decides in which order a command goes through several clusters, and what their results come to.
// It does no I/O.
package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Cluster is one of those given, as it stood when the command began.
type Cluster struct {
	Context string
	// World is placed among the others. It is empty where Unread is set.
	World  observe.World
	Unread error
	// Intent is the command as this cluster is to get it.
	Intent upgrade.Intent
}

// Turn is one run of the command on one cluster.
type Turn struct {
	// Cluster is an index into those given.
	Cluster int
	Intent  upgrade.Intent
	// Part is set for the first of a cluster's two turns.
	Part bool
}

// Plan is a command's way through the clusters.
type Plan struct {
	// Checks are dry runs, one for each cluster that has a turn.
	Checks, Turns []Turn
	// Unconcerned says, by index, why a cluster has none.
	Unconcerned map[int]string
}

// Order keeps the given order, or its reverse for a rollback, but for what one mesh needs:
//   - A primary installs before its remotes, and removes after them.
//   - All of a mesh's clusters install before any moves, as each install gives the others' new istiods their rights.
//   - Its east-west gateways move after everything else.
func Order(given []Cluster) (Plan, error) {
	plan := Plan{Unconcerned: map[int]string{}}
	if err := checkNames(given); err != nil {
		return plan, err
	}
	var after []string
	for _, i := range sequence(given) {
		intent, reason, err := given[i].share(given)
		if err != nil {
			return plan, err
		} else if reason != "" {
			plan.Unconcerned[i] = reason
			continue
		}
		plan.Turns = append(plan.Turns, Turn{Cluster: i, Intent: intent})
		intent.After, intent.Rehearsal, intent.DryRun, intent.ExpectPlan = after, !intent.DryRun, true, ""
		plan.Checks = append(plan.Checks, Turn{Cluster: i, Intent: intent})
		after = append(slices.Clip(after), given[i].Context)
	}
	plan.Turns = inRounds(given, plan.Turns)
	return plan, nil
}

// sequence lists the clusters that could be read.
func sequence(given []Cluster) (order []int) {
	for i, c := range given {
		if c.Unread == nil {
			order = append(order, i)
		}
	}
	verb := given[0].Intent.Verb
	removes := verb == phases.Rollback || verb == phases.Finalize
	if verb == phases.Rollback {
		slices.Reverse(order)
	}
	serves := func(primary, remote int) bool {
		host := given[remote].World.Place.Primary
		return host != nil && host.Context() == given[primary].Context
	}
	var sorted []int
	for _, i := range order {
		for _, first := range order {
			if installs(given[i].Intent) && serves(first, i) || removes && serves(i, first) {
				sorted = appendNew(sorted, first)
			}
		}
		sorted = appendNew(sorted, i)
	}
	return sorted
}

// installs is also true for the dry run of a promote ahead of its canary.
func installs(intent upgrade.Intent) bool {
	return intent.Verb == phases.Canary || intent.Verb == phases.Promote && intent.DryRun && intent.To.Known()
}

func appendNew(list []int, i int) []int {
	if slices.Contains(list, i) {
		return list
	}
	return append(list, i)
}

// inRounds splits the turns of a mesh's clusters. What must follow all the others' comes right after the last of them.
func inRounds(given []Cluster, whole []Turn) (turns []Turn) {
	var waiting []Turn
	for n, turn := range whole {
		c, intent := given[turn.Cluster], turn.Intent
		ofMesh := func(other Turn) bool { return c.joins(given[other.Cluster]) }
		last := !slices.ContainsFunc(whole[n+1:], ofMesh)
		part := Turn{Cluster: turn.Cluster, Intent: intent, Part: true}
		switch {
		case intent.Verb == phases.Canary && !intent.Whole() && (!last || slices.ContainsFunc(whole[:n], ofMesh)):
			part.Intent.Namespaces, part.Intent.Tags = nil, nil
			turns, waiting = append(turns, part), append(waiting, turn)
		case intent.Verb == phases.Promote && intent.Whole() && !last && c.hasEastWest():
			part.Intent.KeepEastWest = true
			// The first cluster's gateway, often a primary's, is the last to be cut.
			turns, waiting = append(turns, part), slices.Insert(waiting, 0, turn)
		default:
			turns = append(turns, turn)
		}
		if last {
			waiting = slices.DeleteFunc(waiting, func(rest Turn) bool {
				due := rest.Cluster == turn.Cluster || ofMesh(rest)
				if due {
					turns = append(turns, rest)
				}
				return due
			})
		}
	}
	return turns
}

func (c Cluster) joins(other Cluster) bool {
	return slices.Contains(cmp.Or(c.World.Place.Membership(), &api.Membership{}).Peers, other.Context)
}

func (c Cluster) hasEastWest() bool {
	return slices.ContainsFunc(c.World.Mesh.Workloads, c.World.Mesh.IsEastWest)
}

// share returns a cluster's part of the command, or why it has none.
func (c Cluster) share(given []Cluster) (intent upgrade.Intent, unconcerned string, err error) {
	intent = c.Intent
	if intent.ForSeveral = true; c.World.Place.Primary != nil {
		host := c.World.Place.Primary.Context()
		i := slices.IndexFunc(given, func(o Cluster) bool { return o.Context == host })
		intent.HostGiven = given[i].Intent.Given
	}
	if unconcerned, err = c.standsAside(given); unconcerned != "" || err != nil {
		return intent, unconcerned, err
	}
	// A canary that resumes without --to also begins in the clusters that the first run did not reach.
	if to := versionOf(given); intent.Verb == phases.Canary && !intent.To.Known() && to != "" &&
		!c.World.Current().Active() {
		intent.To, _ = release.Parse(to) // It was checked when the journal was read.
	}
	if intent.Whole() {
		return intent, "", nil
	}
	intent.Namespaces = slices.DeleteFunc(slices.Clone(intent.Namespaces), func(name string) bool {
		return !c.meshes(name)
	})
	intent.Tags = slices.DeleteFunc(slices.Clone(intent.Tags), func(name string) bool {
		return c.World.Mesh.Tag(name) == nil
	})
	// With no name left, only a canary means less than before: the install alone.
	if intent.Whole() && intent.Verb != phases.Canary {
		return intent, "it has none of those namespaces and tags", nil
	}
	return intent, "", nil
}

// standsAside keeps a cluster that is not in this upgrade from answering for an earlier one.
func (c Cluster) standsAside(given []Cluster) (unconcerned string, err error) {
	record, to := c.World.Current(), versionOf(given)
	switch {
	case record.Active() || to == "" || record != nil && record.To == to && record.Phase == api.PhaseFinalized:
		return "", nil
	case arrived(c.World.Mesh, to) && c.Intent.Revision == "" && slices.ContainsFunc(given, func(other Cluster) bool {
		return other.Unread == nil && !arrived(other.World.Mesh, to)
	}):
		return "it runs Istio " + to + " already", nil
	case installs(c.Intent), c.Intent.Verb == phases.Rollback && record != nil && record.To == to:
		return "", nil
	case c.Intent.Verb == phases.Rollback:
		return "the upgrade to " + to + " has not begun there", nil
	}
	return "", fmt.Errorf("the upgrade to %s has not begun on cluster %s; leave that out, or run: %s canary --to %[1]s",
		to, c.Context, phases.Plugin)
}

// versionOf returns the target that was named, or else that of an upgrade under way or rolled back, or "".
func versionOf(given []Cluster) (to string) {
	if named := given[0].Intent.To; named.Known() && !named.AnyPatch {
		return named.String()
	}
	for _, c := range given {
		if c.Unread != nil {
			continue
		} else if record := c.World.Current(); record.Active() {
			return record.To
		} else if record != nil && record.Phase == api.PhaseRolledBack && c.Intent.Verb == phases.Rollback {
			to = record.To
		}
	}
	return to
}

// arrived reports whether a cluster runs nothing but a version.
func arrived(m *mesh.Mesh, version string) bool {
	return !slices.ContainsFunc(m.Revisions, func(r *mesh.Revision) bool {
		return !r.Version.Known() || r.Version.String() != version
	})
}

// TargetOf returns the upgrade that a cluster is to be judged for: the one named, or else the one that is under way
// in another. Where it needs none, the second result says why.
func TargetOf(given []Cluster, i int) (target targets.Target, unconcerned string) {
	c := given[i]
	c.Intent.Verb = phases.Canary
	intent, unconcerned, _ := c.share(given) // Nothing keeps a cluster from beginning.
	if to := versionOf(given); !c.World.Current().Active() && arrived(c.World.Mesh, to) && intent.Revision == "" {
		unconcerned = "it runs Istio " + to + " already"
	}
	return intent.Target, unconcerned
}
