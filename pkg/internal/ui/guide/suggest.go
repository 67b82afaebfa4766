package guide

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// suggestedMinor is the first hop of the advice. The istioctl or the charts at hand may still say which patch.
func suggestedMinor(given api.Advice) string {
	next := given.Reachable[0].Version
	if len(given.Route) > 0 {
		next = given.Route[0].To
	}
	minor, _ := release.Parse(next) // It is our own spelling.
	minor.AnyPatch = true
	return minor.AsGiven()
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
