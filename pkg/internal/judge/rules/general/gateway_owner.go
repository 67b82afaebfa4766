package general

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const gatewayAPITask = "https://istio.io/latest/docs/tasks/traffic-management/ingress/gateway-api/"

var gatewayOwnerRules = []precheck.Rule{
	{
		ID: "gateway-no-owner", Severity: api.SeverityBlocker, Source: gatewayAPITask,
		Summary: "No running revision answers for these gateways, so the new one will not take them over and their " +
			"routes stop being programmed.",
		Fix:   "Label them istio.io/rev with a tag or revision that runs, or point the default tag at one.",
		Match: gatewayNoOwner,
	},
	{
		ID: "gateway-two-owners", Severity: api.SeverityBlocker, Source: gatewayAPITask,
		Summary: "Both the istiod without a revision and the one behind the default tag claim these gateways, " +
			"and keep replacing their pods.",
		Fix:   "Label them istio.io/rev with a revision, or with a tag other than default.",
		Match: gatewayTwoOwners,
	},
	{
		ID: "gateway-empty-config", Severity: api.SeverityBlocker,
		Source: "https://istio.io/latest/news/releases/1.29.x/announcing-1.29.5/",
		Summary: "The running istiod empties a gateway's config the moment it loses that gateway, " +
			"so requests fail until the new pods are ready.",
		Fix: "Where the running minor has a patch with the fix, first upgrade to that in place. Otherwise waive " +
			"this, and move the gateways when a short outage is acceptable.",
		Match: gatewayEmptyConfig,
	},
	{
		ID: "listenerset-split", Severity: api.SeverityWarning, Source: gatewayAPITask,
		Summary: "These ListenerSets belong to another revision than their Gateway, so their listeners can drop out " +
			"and route status can flap.",
		Fix:   "Keep each ListenerSet on the revision of its Gateway, and move their namespaces together.",
		Match: listenerSetSplit,
	},
	{
		ID: "route-pinned-to-revision", Severity: api.SeverityBlocker,
		Source: "https://istio.io/latest/docs/reference/config/labels/#IoIstioRev",
		Summary: "These routes are labelled for the old revision, so the new one does not read them and their " +
			"traffic stops when it takes over.",
		Fix:   "Remove the label istio.io/rev, so that both revisions read them.",
		Match: routePinnedToRevision,
	},
}

func seesOwners(c *precheck.Check) bool {
	return c.Sees(snapshot.Namespaces.Resource, snapshot.Deployments.Resource, snapshot.MutatingWebhooks.Resource,
		snapshot.ValidatingWebhooks.Resource)
}

func gatewayNoOwner(c *precheck.Check) {
	for _, g := range c.KubeGateways() {
		// A gateway's own label that names nothing is label-names-nothing's finding.
		dangling := g.Owner == "" && g.Labels[mesh.RevisionLabel] != ""
		// The default validator's revision is an owner only in some versions.
		lost := !c.To.Has(release.GatewayOwnedByValidator) && c.To.Has(release.GatewayDeployedByRevision) &&
			c.Routing().NeedsValidator(g)
		if !dangling && seesOwners(c) && (lost || c.Revision(g.Owner) == nil) {
			c.Found(g.Ref())
		}
	}
}

func gatewayTwoOwners(c *precheck.Check) {
	for _, g := range c.KubeGateways() {
		name := cmp.Or(g.Labels[mesh.RevisionLabel], c.Routing().NamespaceLabels(g.Namespace).Name(), mesh.Default)
		if name == mesh.Default && g.Owner != mesh.Default && c.Revision(g.Owner) != nil {
			if plain := c.Revision(mesh.Default); plain != nil && plain.Replicas() > 0 &&
				plain.Version.Has(release.GatewayDeployedByRevision) {
				c.Found(g.Ref())
			}
		}
	}
}

func gatewayEmptyConfig(c *precheck.Check) {
	for _, g := range c.KubeGateways() {
		if !precheck.IsManaged(g) || c.FromIfSeen() != nil && g.Owner != c.FromIfSeen().Name || !c.KnowsFromVersion() {
			continue
		}
		v, hit := c.FromVersion, precheck.Hit{Objects: []api.Object{g.Ref()}}
		switch {
		case v.Has(release.GatewayConfigOnlyFromOwner):
			hit.Fix = patchOrWait(v, "First patch the running revision in place, to %s or later.") +
				" waive this, and move the gateways when a short outage is acceptable."
			hit.Candidate = v.AnyPatch && slices.ContainsFunc(release.GatewayConfigOnlyFromOwner.Until, v.Admits)
		case !v.Has(release.GatewayFollowsTag) && movesByLabel(c, g):
			hit.Fix = "Have a tag or revision on their namespace choose for them, and remove their own label " +
				"istio.io/rev. Otherwise waive this, and move them when a short outage is acceptable."
		case v.AnyPatch && slices.ContainsFunc(release.GatewayFollowsTag.From, v.Admits):
			hit.Candidate, hit.Fix = true, "Give the running patch with --from."
		case c.To.Has(release.GatewayConfigOnlyFromOwner):
			hit.Severity = api.SeverityWarning
			hit.Fix = patchOrWait(c.To, "Go to %s or later instead.") +
				" allow for a short outage if you roll back."
			hit.Summary = "The new istiod empties a gateway's config the moment it loses that gateway, so a rollback " +
				"of these makes requests fail until the old pods are ready."
		default:
			continue
		}
		c.Report(hit)
	}
}

// patchOrWait offers the patch of a version's own minor that ends the empty config, or says that there is none.
func patchOrWait(v release.Version, offer string) string {
	if fixed := v.EndOf(release.GatewayConfigOnlyFromOwner); fixed.Known() {
		return fmt.Sprintf(offer, fixed) + " Otherwise"
	}
	return fmt.Sprintf("No patch of 1.%d has the fix, so", v.Minor)
}

// movesByLabel reports whether a Gateway cannot be handed over while it has no revision label of its own.
func movesByLabel(c *precheck.Check, g *mesh.KubeGateway) bool {
	if c.FromVersion.Has(release.GatewayPodsInjected) {
		return g.Labels[mesh.RevisionLabel] != ""
	}
	bare := c.Routing().GatewayOwner(g.Namespace, "")
	contested := cmp.Or(c.Routing().NamespaceLabels(g.Namespace).Name(), mesh.Default) == mesh.Default &&
		c.Revision(mesh.Default) != nil
	return contested || bare != g.Owner && bare != c.ToRevision
}

func listenerSetSplit(c *precheck.Check) {
	if len(c.KubeGateways()) == 0 {
		return
	}
	for _, set := range snapshot.ListenerSets.In(c.Snapshot) {
		objects := []api.Object{snapshot.ListenerSets.Ref(set)}
		for _, parent := range c.ParentGateways(set) {
			if c.Routing().GatewayOwner(set.Namespace, set.Labels[mesh.RevisionLabel]) != parent.Owner {
				c.Found(objects...)
			} else if set.Namespace != parent.Namespace && parent.Owner != c.ToRevision {
				c.Report(precheck.Hit{Severity: api.SeverityNote, Objects: objects,
					Summary: fmt.Sprintf("These ListenerSets attach to a Gateway in namespace %s, "+
						"and can lose their listeners while only one of the two has moved.", parent.Namespace)})
			}
		}
	}
}

func routePinnedToRevision(c *precheck.Check) {
	from := c.From()
	if from == nil || from.Name == c.ToRevision {
		return
	}
	for _, kind := range snapshot.RouteKinds() {
		routes := kind.In(c.Snapshot)
		pinnedToOld := func(route *snapshot.Route) bool { return route.Labels[mesh.RevisionLabel] == from.Name }
		if !slices.ContainsFunc(routes, pinnedToOld) {
			continue
		}
		for _, route := range c.Attached(kind) {
			if route.Labels[mesh.RevisionLabel] == from.Name {
				c.Found(kind.Ref(route))
			}
		}
	}
}
