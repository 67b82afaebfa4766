package precheck

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// MaxHop is the most minors that one canary upgrade may cross.
const MaxHop = 2

// route is nil where one upgrade will do.
func route(catalog release.Catalog, from, to release.Version, kubeVersion string) []api.Hop {
	if !from.Known() || to.Minor-from.Minor <= MaxHop {
		return nil
	}
	return Hops(catalog, from, to, kubeVersion)
}

// Hops cuts an upgrade into hops of at most two minors. Before each, Kubernetes is raised as far as
// the hop's target needs, which must stay within what the Istio being left supports.
func Hops(catalog release.Catalog, from, to release.Version, kubeVersion string) []api.Hop {
	window := func(minor int) release.Range {
		facts, _ := catalog.FactsOf(release.Version{Major: 1, Minor: minor}) // An unknown minor asks for nothing.
		return facts.Kubernetes
	}
	kube, _ := release.Parse(kubeVersion) // Without it the hops are still right.
	var hops []api.Hop
	for at := from.Minor; at < to.Minor; {
		next := min(at+MaxHop, to.Minor)
		if ceiling := window(at).Last; ceiling > 0 && window(next).First > max(ceiling, kube.Minor) {
			next = at + 1
		}
		hop := api.Hop{From: minorName(at), To: minorName(next)}
		if floor := window(next).First; kube.Known() && kube.Minor < floor {
			hop.Kubernetes, kube.Minor = minorName(floor), floor
		}
		hops, at = append(hops, hop), next
	}
	return hops
}

func minorName(minor int) string { return fmt.Sprintf("1.%d", minor) }

// DescribeRoute puts the hops of a long upgrade on one line.
func (c *Check) DescribeRoute() string {
	hops := route(c.Catalog, c.FromVersion, c.To, c.Snapshot.KubeVersion)
	steps := []string{hops[0].From}
	for _, hop := range hops {
		if hop.Kubernetes != "" {
			steps = append(steps, "(Kubernetes "+hop.Kubernetes+")")
		}
		steps = append(steps, hop.To)
	}
	return strings.Join(steps, " -> ")
}

// assignToHops lists each rule that found something under the first hop that brings its change. A hop before the last
// ends on its minor's newest patch, and so has every backport to it.
func (s Set) assignToHops(report *api.PrecheckReport, from, to release.Version) {
	for _, rule := range s {
		found := slices.DeleteFunc(slices.Clone(report.Findings), func(f api.Finding) bool {
			return f.Rule != rule.ID || f.Minor == "" || f.Waived
		})
		if len(found) == 0 {
			continue
		}
		for i, hop := range report.Route {
			end, _ := release.Parse(hop.To) // These are our own spellings.
			end.Patch = math.MaxInt
			if i == len(report.Route)-1 || rule.Crossed(from, to) && rule.Crossed(from, end) {
				report.Route[i].Rules = append(report.Route[i].Rules, rule.ID)
				report.Route[i].Findings = append(report.Route[i].Findings, found...)
				break
			}
		}
	}
}
