package general

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// The rules about which Gateway API versions istiod reads, from 1.28 on.
var gatewayAPIRules = []precheck.Rule{
	{
		ID: "gwapi-bundle", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  "https://istio.io/latest/docs/tasks/traffic-management/ingress/gateway-api/",
		Summary: "Both revisions share the Gateway API CRDs, and one of them cannot read a kind that is in use.",
		Fix:     "Install a Gateway API release that serves the versions of both revisions.",
		Match:   gatewayBundle,
	},
	{
		ID: "backendtlspolicy-v1", Minor: 28, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  precheck.UpgradeNotes(28),
		Summary: "istiod reads BackendTLSPolicy only as v1, from Gateway API 1.4.0, and without the alpha flag.",
		Fix:     "Install Gateway API 1.4.0 or later, and review the policies.",
		Match:   func(c *precheck.Check) { kindGraduates(c, snapshot.BackendTLSPolicies.Kind) },
	},
	{
		ID: "gwapi-v1", Minor: 29, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  precheck.ChangeNotes(29),
		Summary: "The new istiod reads GatewayClass, Gateway and HTTPRoute as v1, which these CRDs do not serve.",
		Fix:     "Install Gateway API 1.0.0 or later first.",
		Match: func(c *precheck.Check) {
			for _, kind := range []string{"GatewayClass", "Gateway", "HTTPRoute"} {
				if definition := gatewayDefinition(c, kind); definition != nil && !precheck.Serves(definition, "v1") {
					c.Found(snapshot.CRDs.Ref(definition))
				}
			}
		},
	},
	{
		ID: "gwapi-tlsroute-v1", Minor: 30, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: precheck.UpgradeNotes(30),
		Summary: "Istio 1.30 and later expect Gateway API 1.5, and these CRDs are older. An older TLSRoute CRD is " +
			"ignored altogether.",
		Fix:   "Install Gateway API 1.5 or later, in a form that keeps the versions which the running istiod reads.",
		Match: bundleBefore15,
	},
	{
		ID: "tls-listeners-ungated", Minor: 30, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(30),
		Summary: "These TLS listeners and TLSRoutes do nothing today for lack of the alpha flag. " +
			"The new istiod opens them to traffic.",
		Fix:   "Delete those that should stay closed.",
		Match: dormantTLSListeners,
	},
	{
		ID: "xlistenerset-dropped", Minor: 30, Severity: api.SeverityBlocker, Source: precheck.ChangeNotes(30),
		Summary: "The new istiod does not know XListenerSet, so these listeners close.",
		Fix:     "Create a v1 ListenerSet for each, and attach their routes to it as well.",
		Reads:   []*snapshot.Resource{snapshot.XListenerSets.Resource},
		Match: func(c *precheck.Check) {
			if _, read := readsGatewayKind(c, c.Running(), c.FromVersion, snapshot.XListenerSets.Kind); !read {
				return
			}
			// The old object has to stay for the way back, so a successor of the same name settles it.
			for _, set := range c.Attached(snapshot.XListenerSets) {
				if snapshot.ListenerSets.Get(c.Snapshot, set.Namespace, set.Name) == nil {
					c.Found(snapshot.XListenerSets.Ref(set))
				}
			}
		},
	},
	{
		ID: "gwapi-tcproute-v1", Minor: 31, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  "https://github.com/istio/istio/blob/master/pkg/config/schema/gatewayapi/minimumversions.go",
		Summary: "istiod reads TCPRoute only as v1, from Gateway API 1.6.0, and without the alpha flag.",
		Fix:     "Install Gateway API 1.6.0 or later, and review the routes.",
		Match:   func(c *precheck.Check) { kindGraduates(c, snapshot.TCPRoutes.Kind) },
	},
}

var gatewayAPIKinds = []string{
	"GatewayClass", "Gateway", "HTTPRoute", "ReferenceGrant", "GRPCRoute", "TLSRoute", "TCPRoute", "BackendTLSPolicy",
	"ListenerSet",
}

// gatewayDefinition returns the CRD of a Gateway API kind, or nil.
func gatewayDefinition(c *precheck.Check, kind string) *snapshot.CRD {
	plural := cmp.Or(map[string]string{
		"GatewayClass": "gatewayclasses", "BackendTLSPolicy": "backendtlspolicies",
	}[kind], strings.ToLower(kind)+"s")
	return snapshot.CRDs.Get(c.Snapshot, "", plural+"."+gatewayv1.GroupName)
}

// gatewayKindUsers returns the objects that depend on istiod reading a kind.
func gatewayKindUsers(c *precheck.Check, kind string) []api.Object {
	var users []api.Object
	if kind == snapshot.BackendTLSPolicies.Kind {
		for _, policy := range snapshot.BackendTLSPolicies.In(c.Snapshot) {
			users = append(users, snapshot.BackendTLSPolicies.Ref(policy))
		}
		return users
	}
	for _, routes := range append(snapshot.RouteKinds(), snapshot.ListenerSets) {
		if routes.Kind == kind {
			for _, route := range c.Attached(routes) {
				users = append(users, routes.Ref(route))
			}
			return users
		}
	}
	for _, g := range c.KubeGateways() {
		users = append(users, g.Ref())
	}
	return users
}

// readsGatewayKind returns how a control plane asks for a kind, and whether it does.
func readsGatewayKind(
	c *precheck.Check, s precheck.Settings, v release.Version, kind string,
) (release.GatewayKind, bool) {
	how, known := c.Catalog.GatewayKindAt(v, kind)
	_, alphaOn := s.IstiodFlag(precheck.AlphaGatewayAPI, true)
	return how, known && (!how.Alpha || alphaOn)
}

// crdSuits reports whether an istiod that asks for a kind in that way gets its objects.
func crdSuits(definition *snapshot.CRD, how release.GatewayKind) bool {
	return precheck.Serves(definition, how.Version) && (!how.Enforced || precheck.BundleAtLeast(definition, how.Bundle))
}

// tooOldFor words a CRD that the target cannot use. It blocks if the objects work today.
func tooOldFor(c *precheck.Check, definition *snapshot.CRD, how release.GatewayKind, users []api.Object) precheck.Hit {
	hit := precheck.Hit{
		Objects: append(users, snapshot.CRDs.Ref(definition)),
		Summary: fmt.Sprintf("The new istiod cannot read %s from the installed CRD, so these objects stop working.",
			how.Kind),
		Fix: fmt.Sprintf("First install a Gateway API release that serves %s as %s.", how.Kind, how.Version),
	}
	if how.Bundle != "" {
		hit.Fix = fmt.Sprintf("First install Gateway API %s or later, which serves %s as %s.", how.Bundle, how.Kind,
			how.Version)
	}
	today, read := readsGatewayKind(c, c.Running(), c.FromVersion, how.Kind)
	switch working := read && crdSuits(definition, today); {
	case working && today.Version != how.Version:
		hit.Fix += fmt.Sprintf(" Keep %s served too: the running istiod reads it.", today.Version)
	case !working && how.Enforced:
		hit.Severity = api.SeverityNote
		hit.Summary = fmt.Sprintf("Istio ignores these objects today, and still will: the %s CRD is too old for "+
			"the new istiod.", how.Kind)
	case !working:
		hit.Summary = fmt.Sprintf("The new istiod asks for %s as %s, which the installed CRD does not serve, "+
			"and may never turn ready.", how.Kind, how.Version)
	}
	return hit
}

// kindGraduates judges a kind that leaves alpha: its objects go dark on an old CRD, and wake up if the flag was off.
func kindGraduates(c *precheck.Check, kind string) {
	users := gatewayKindUsers(c, kind)
	if len(users) == 0 {
		return
	}
	how, _ := c.Catalog.GatewayKindAt(c.To, kind)
	if definition := gatewayDefinition(c, kind); definition != nil && !crdSuits(definition, how) {
		c.Report(tooOldFor(c, definition, how, users))
	} else if definition == nil && flagsUnseen(c) {
		// Objects that a team keeps are likely in use, so the CRD is the greater risk.
		c.Report(precheck.Hit{Severity: api.SeverityWarning, Objects: users, Candidate: true,
			Summary: c.Rule.Summary + " The files show neither the CRD nor that flag.",
			Fix:     fmt.Sprintf("Check that the cluster has Gateway API %s or later.", how.Bundle)})
	} else if _, read := readsGatewayKind(c, c.Running(), c.FromVersion, kind); !read {
		c.Report(precheck.Hit{Severity: api.SeverityWarning, Objects: users, Candidate: flagsUnseen(c),
			Summary: fmt.Sprintf("Without %s, the running istiod ignores %s. The new one applies these objects.",
				precheck.AlphaGatewayAPI, kind),
			Fix: "Review them, and delete those that should have no effect."})
	}
}

// flagsUnseen holds for files without a control plane, whose alpha flag may well be on.
func flagsUnseen(c *precheck.Check) bool {
	running := c.Running()
	return running.Revision == nil && running.Overlay == nil
}

func bundleBefore15(c *precheck.Check) {
	if !slices.ContainsFunc(gatewayAPIKinds, func(kind string) bool { return len(gatewayKindUsers(c, kind)) > 0 }) {
		return
	}
	tls, _ := c.Catalog.GatewayKindAt(c.To, snapshot.TLSRoutes.Kind)
	routes := gatewayKindUsers(c, tls.Kind)
	for _, kind := range gatewayAPIKinds {
		switch definition := gatewayDefinition(c, kind); {
		case definition == nil:
		case kind == tls.Kind && len(routes) > 0 && !crdSuits(definition, tls):
			c.Report(tooOldFor(c, definition, tls, routes))
		case !precheck.BundleAtLeast(definition, tls.Bundle):
			c.Report(precheck.Hit{Severity: api.SeverityWarning, Objects: []api.Object{snapshot.CRDs.Ref(definition)}})
		}
	}
}

func dormantTLSListeners(c *precheck.Check) {
	kind := snapshot.TLSRoutes.Kind
	if _, read := readsGatewayKind(c, c.Running(), c.FromVersion, kind); read {
		return
	}
	for _, g := range c.KubeGateways() {
		isTLS := func(l gatewayv1.Listener) bool { return l.Protocol == gatewayv1.TLSProtocolType }
		if slices.ContainsFunc(g.Spec.Listeners, isTLS) {
			c.Report(precheck.Hit{Objects: []api.Object{g.Ref()}, Candidate: flagsUnseen(c)})
		}
	}
	if routes := gatewayKindUsers(c, kind); len(routes) > 0 {
		how, _ := c.Catalog.GatewayKindAt(c.To, kind)
		if definition := gatewayDefinition(c, kind); definition == nil || crdSuits(definition, how) {
			c.Report(precheck.Hit{Objects: routes, Candidate: flagsUnseen(c)})
		}
	}
}

func gatewayBundle(c *precheck.Check) {
	for _, kind := range gatewayAPIKinds {
		// Unreadable CRDs are no gap on a mesh that has no use for them.
		if c.Snapshot.Unseen(snapshot.CRDs.Resource) != "" && len(gatewayKindUsers(c, kind)) == 0 {
			continue
		}
		if definition := gatewayDefinition(c, kind); definition != nil && c.KnowsFromVersion() {
			judgeForBothRevisions(c, kind, definition)
		}
	}
}

func judgeForBothRevisions(c *precheck.Check, kind string, definition *snapshot.CRD) {
	next, willRead := readsGatewayKind(c, c.Planned(), c.To, kind)
	if willRead && !crdSuits(definition, next) {
		// Each minor that raises a kind's minimum bundle has a rule of its own.
		if next.Bundle != "" && next.Since > c.FromVersion.Minor {
			return
		}
		if users := gatewayKindUsers(c, kind); len(users) > 0 {
			c.Report(tooOldFor(c, definition, next, users))
		}
		return
	}
	today, reads := readsGatewayKind(c, c.Running(), c.FromVersion, kind)
	if !reads || crdSuits(definition, today) {
		return
	}
	users := gatewayKindUsers(c, kind)
	hit := precheck.Hit{
		Objects: append(users, snapshot.CRDs.Ref(definition)),
		Summary: fmt.Sprintf("The running istiod reads %s as %s, which the CRD no longer serves. "+
			"It may not turn ready after a restart, so a rollback is not safe.", kind, today.Version),
		Fix: fmt.Sprintf("Until finalize, use a form of the CRD that also serves %s, such as that of the "+
			"experimental channel.", today.Version),
	}
	if len(users) == 0 {
		hit.Severity, hit.Candidate = api.SeverityWarning, true
	}
	c.Report(hit)
}
