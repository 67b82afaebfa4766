// Package advice says how the running Istio stands, and which version to go to. It does no I/O.
package advice

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

// Running returns the versions that a mesh runs. The first is the named revision's, or else the one with most proxies.
func Running(revisions []api.RevisionStatus, from string) (versions []release.Version) {
	weight := func(r api.RevisionStatus) int {
		if r.Name == from {
			return 1
		}
		return 0
	}
	for _, r := range slices.SortedStableFunc(slices.Values(revisions), func(a, b api.RevisionStatus) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(b.Proxies, a.Proxies))
	}) {
		if version, err := release.Parse(r.Version); err == nil && !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	return versions
}

// Standing is the advice without a target, for a mesh that is on its way to one.
func Standing(facts support.Catalog, running []release.Version) api.Advice {
	advice := api.Advice{FactsDate: facts.Date.String(), FactsOld: facts.Old(), Running: []api.Release{}}
	for _, version := range running {
		advice.Running = append(advice.Running, describe(facts, version))
	}
	if slices.ContainsFunc(running, func(v release.Version) bool { return v.Suffix != "" }) {
		advice.Notes = append(advice.Notes,
			"These are upstream's facts. A vendor's build can have other dates and fixes.")
	}
	if advice.FactsOld {
		advice.Notes = append(advice.Notes, facts.Age()+" "+support.Refresh)
	}
	return advice
}

// Give is the whole advice. It needs at least one running version, and leads on from the first.
func Give(facts support.Catalog, running []release.Version, kubeVersion string) api.Advice {
	advice, from := Standing(facts, running), running[0]
	kube, _ := release.Parse(kubeVersion) // One that is not known rules nothing out.
	all := candidates(facts, from)
	offer := func(c candidate) *api.Release {
		offered := describe(facts, c.Latest.Version)
		offered.Summary += c.caveats(kube)
		return &offered
	}
	for _, c := range all {
		if c.isAfter(from) && c.Latest.Minor-from.Minor <= precheck.MaxHop {
			advice.Reachable = append(advice.Reachable, *offer(c))
		}
	}
	if newest := facts.Minors[len(facts.Minors)-1].Latest; newest.Minor > release.Embedded().Newest().Minor {
		advice.Notes = append(advice.Notes, fmt.Sprintf(
			"Istio %s is out, but this build has no rules for its minor; update the plugin to go there.", newest))
	}
	supported := slices.DeleteFunc(slices.Clone(all), func(c candidate) bool { return c.Ended(facts.Today) })
	if len(supported) == 0 {
		// Facts that are old know of no supported minor, and the newest is still the way on.
		supported = all[max(0, len(all)-1):]
	}
	if len(supported) == 0 {
		return advice
	}
	best := supported[0]
	for _, c := range supported[1:] {
		if !c.needsNewer(kube) {
			best = c
		}
	}
	if newest := supported[len(supported)-1]; newest.Latest != best.Latest {
		advice.Notes = append(advice.Notes, fmt.Sprintf("Istio %s needs Kubernetes 1.%d or later.", newest.Latest,
			newest.kubernetes.First))
	}
	if !best.isAfter(from) {
		return advice
	}
	advice.Recommended = offer(best)
	advice.Route = route(facts, from, best.Latest.Version, kubeVersion)
	if nearest := supported[0]; nearest.isAfter(from) && nearest.Latest != best.Latest {
		advice.SmallestStep = offer(nearest)
	}
	return advice
}

// route ends each hop on its minor's latest patch.
func route(facts support.Catalog, from, to release.Version, kubeVersion string) []api.Hop {
	hops := precheck.Hops(release.Embedded(), from, to, kubeVersion)
	if len(hops) == 0 {
		return []api.Hop{{From: from.AsGiven(), To: to.String()}}
	}
	at := from.AsGiven()
	for i, hop := range hops {
		minor, _ := release.Parse(hop.To) // It is our own spelling.
		hops[i].From, hops[i].To = at, facts.Latest(minor).AsGiven()
		at = hops[i].To
	}
	return hops
}

// candidate is a minor that this build can judge an upgrade to.
type candidate struct {
	support.Minor
	kubernetes release.Range
}

// candidates returns the running minor and those after it.
func candidates(facts support.Catalog, from release.Version) (all []candidate) {
	for _, minor := range facts.Minors {
		if rules, known := release.Embedded().FactsOf(minor.Latest.Version); known && rules.Minor >= from.Minor {
			all = append(all, candidate{minor, rules.Kubernetes})
		}
	}
	return all
}

func (c candidate) isAfter(v release.Version) bool { return c.Latest.Compare(v) > 0 }

func (c candidate) needsNewer(kube release.Version) bool {
	return kube.Known() && kube.Minor < c.kubernetes.First
}

func (c candidate) caveats(kube release.Version) (text string) {
	if c.Latest.Patch == 0 {
		text += " It is its minor's first release, with no known patch yet."
	}
	if !kube.Known() || !c.kubernetes.Contains(kube.Minor) {
		text += " It supports Kubernetes " + c.kubernetes.String()
		if kube.Known() {
			text += fmt.Sprintf(", not this cluster's 1.%d", kube.Minor)
		}
		text += "."
	}
	return text
}
