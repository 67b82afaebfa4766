package guide

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

type versionChoice struct {
	version, remark string
	supported       bool
}

// versionsFor returns the running version, which is the named revision's or else the one with most proxies,
// and the minors within reach.
func versionsFor(status *api.StatusReport, revision string) (running release.Version, choices []versionChoice) {
	most := -1
	for _, r := range status.Revisions {
		if version, err := release.Parse(r.Version); err == nil && r.Proxies > most &&
			cmp.Or(revision, r.Name) == r.Name {
			running, most = version, r.Proxies
		}
	}
	kube, _ := release.Parse(status.Kubernetes) // Unknown, it supports nothing, and the first choice is suggested.
	for minor := running.Minor + 1; minor <= running.Minor+2; minor++ {
		facts, known := release.Embedded().FactsOf(release.Version{Major: running.Major, Minor: minor})
		if !known {
			continue
		}
		choice := versionChoice{version: fmt.Sprintf("1.%d", minor), supported: facts.Kubernetes.Contains(kube.Minor)}
		if choice.remark = "supports Kubernetes " + facts.Kubernetes.String(); !choice.supported {
			choice.remark += ", which this cluster's is not among"
		}
		choices = append(choices, choice)
	}
	return running, choices
}

var notProduction = regexp.MustCompile(`(^|-)(dev|test|testing|qa|stage|staging|sandbox|canary|demo|preview)(-|\d|$)`)

// safestNamespace prefers one without gateways, then one whose name says that it is not production, then the smallest.
func safestNamespace(status *api.StatusReport) (name, why string) {
	candidates := slices.DeleteFunc(slices.Clone(status.Namespaces), func(n api.NamespaceStatus) bool {
		return n.Proxies[status.FromRevision] == 0 ||
			slices.ContainsFunc(status.Gateways, func(g api.GatewayStatus) bool { return g.Namespace == n.Name })
	})
	if len(candidates) == 0 {
		return "", ""
	}
	risk := func(n api.NamespaceStatus) int {
		if notProduction.MatchString(n.Name) {
			return 0
		}
		return 1
	}
	best := slices.MinFunc(candidates, func(a, b api.NamespaceStatus) int {
		return cmp.Or(risk(a)-risk(b), a.Proxies[status.FromRevision]-b.Proxies[status.FromRevision])
	})
	if risk(best) == 0 {
		return best.Name, best.Name + " has no gateway, and by its name is not production."
	}
	return best.Name, best.Name + " has no gateway and the fewest proxies; only you know whether it matters least."
}
