package sim

import (
	"errors"
	"maps"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/fleet"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
)

// ErrUnreachable is the answer of a cluster that is.
var ErrUnreachable = errors.New("the API server does not answer")

// Survey reads the clusters of --contexts and tells each of the others, as a command does before its first check.
func Survey(intent upgrade.Intent, all ...*Cluster) (given []fleet.Cluster) {
	worlds, unread := map[*Cluster]observe.World{}, map[*Cluster]error{}
	for _, c := range all {
		c.Given = slices.DeleteFunc(slices.Clone(all), func(other *Cluster) bool { return other == c })
		if worlds[c], unread[c] = c.alone(observe.Needs{}); unread[c] != nil {
			delete(worlds, c)
		}
	}
	for _, c := range all {
		one := fleet.Cluster{Context: c.Snapshot().Cluster, Intent: intent, Unread: unread[c]}
		if c.known = maps.Clone(worlds); one.Unread == nil {
			one.World = c.among(worlds[c])
		}
		given = append(given, one)
	}
	return given
}

func (c *Cluster) links() (links clusters.Links) {
	for _, peer := range c.Watches {
		links.Watches = append(links.Watches, peer.Site.Name)
	}
	if c.Site.Name != "" {
		links.Roots = []string{c.Root}
	}
	return links
}

// refresh reads a remote's primary at every look, and the others only where they are asked for, as the real Driver
// does. One of those that does not answer counts as not given from then on.
func (c *Cluster) refresh(needs observe.Needs) error {
	for _, other := range c.Given {
		if _, known := c.known[other]; !known || !needs.Peers && other.Cluster != c.Primary {
			continue
		}
		w, err := other.alone(needs)
		if err != nil && !needs.Peers {
			return err
		} else if c.known[other] = w; err != nil {
			delete(c.known, other)
		}
	}
	return nil
}

func (c *Cluster) among(w observe.World) observe.World {
	var others []observe.World
	for _, other := range c.Given {
		if seen, known := c.known[other]; known {
			others = append(others, seen)
		}
	}
	return w.Among(others)
}

func (c *Cluster) usersOf(revision string) observe.Users {
	if c.Primary != nil {
		return observe.Users{}
	}
	return observe.Users{
		Proxies: slices.Concat(c.Machines[revision], c.RemoteProxies(revision)),
		Watched: slices.Sorted(maps.Keys(c.Synced(revision).Status)),
	}
}
