package general

import (
	"cmp"
	"fmt"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	envoypatch "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/patch"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var filterAnchorRules = []precheck.Rule{
	{
		ID: "envoyfilter-anchor-versioned", Severity: api.SeverityWarning, Candidate: true,
		Source: "https://istio.io/latest/docs/reference/config/analysis/ist0155/",
		Summary: "A patch is placed relative to a filter that another EnvoyFilter adds for one proxy version. " +
			"Its replacement is newer and so applies later, and the patch is dropped.",
		Fix:   "Give this EnvoyFilter a higher priority than the one that adds the filter.",
		Match: envoyFilterAnchorVersioned,
	},
}

func envoyFilterAnchorVersioned(c *precheck.Check) {
	addedBy := map[string][]*snapshot.EnvoyFilter{}
	for _, filter := range snapshot.EnvoyFilters.In(c.Snapshot) {
		for _, p := range filter.Spec.GetConfigPatches() {
			name, operation := p.GetPatch().GetValue().GetFields()["name"].GetStringValue(), p.GetPatch().GetOperation()
			if name != "" && operation != networking.EnvoyFilter_Patch_MERGE &&
				!envoypatch.MatchesVersion(p, c.To.String()) && c.KnowsFromVersion() &&
				envoypatch.MatchesVersion(p, c.FromVersion.String()) {
				addedBy[name] = append(addedBy[name], filter)
			}
		}
	}
	if len(addedBy) == 0 {
		return
	}
	root := c.RootNamespace()
	for _, filter := range c.UserFilters() {
		for _, p := range filter.Spec.GetConfigPatches() {
			match := p.GetMatch().GetListener().GetFilterChain().GetFilter()
			anchor, operation := cmp.Or(match.GetSubFilter().GetName(), match.GetName()), p.GetPatch().GetOperation()
			if operation == networking.EnvoyFilter_Patch_ADD ||
				operation == networking.EnvoyFilter_Patch_INSERT_FIRST || !envoypatch.MatchesVersion(p, c.To.String()) {
				continue
			}
			if slices.ContainsFunc(addedBy[anchor], func(other *snapshot.EnvoyFilter) bool {
				// At equal priority the root namespace goes first, and then age decides.
				mine, theirs := filter.Spec.GetPriority(), other.Spec.GetPriority()
				return other != filter &&
					(other.Namespace == filter.Namespace && mine <= theirs || other.Namespace == root && mine < theirs)
			}) {
				c.Report(precheck.Hit{Objects: []api.Object{snapshot.EnvoyFilters.Ref(filter)},
					Summary: fmt.Sprintf("A patch needs filter %s, which another EnvoyFilter adds only for older "+
						"proxies. If its replacement is missing or applies later, the patch is dropped "+
						"without an error.", anchor)})
			}
		}
	}
}
