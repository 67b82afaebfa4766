package unannounced

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	istiotype "istio.io/api/type/v1beta1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const selectorPolicyFlag = "ENABLE_SELECTOR_BASED_K8S_GATEWAY_POLICY"

var policyRules = []precheck.Rule{
	{
		ID: "ext-authz-authority", Minor: 20, Severity: api.SeverityNote, Candidate: true,
		Source: source("1.20.0", "pilot/pkg/security/authz/builder/extauthz.go"),
		Summary: "Checks sent to a gRPC authorizer now have its hostname as their authority, and no longer " +
			"outbound_.PORT_._.HOST.",
		Fix: "If a route or a policy in front of the authorizer goes by the authority, let it take both.",
		Match: func(c *precheck.Check) {
			if config := c.Planned().MeshConfig(); len(config.Find("extensionProviders.envoyExtAuthzGrpc")) > 0 {
				c.Found(config.Ref)
			}
		},
	},
	{
		ID: "authz-path-template", Minor: 22, Severity: api.SeverityWarning,
		Source:  source("1.22.0", "pilot/pkg/security/authz/model/generator.go"),
		Summary: "These have {*} or {**} in a path. That was plain text, and starts to match any segment.",
		Fix:     "Check that the policy is meant to cover all those paths, or take the path out.",
		Match:   precheck.Each(snapshot.AuthorizationPolicies, hasPathTemplate),
	},
	{
		ID: "broad-policy-skips-gateway", Minor: 22, Severity: api.SeverityBlocker,
		Source: source("1.22.0", "pilot/pkg/model/policyattachment.go"),
		Summary: "Policies for a whole namespace or mesh stop applying to waypoints, and with " + selectorPolicyFlag +
			"=false to every Gateway API gateway.",
		Fix:   "Add a copy of each that names the Gateway in targetRef.",
		Match: broadPolicySkipsGateway,
	},
	{
		ID: "targetref-own-namespace", Minor: 25, Severity: api.SeverityBlocker,
		Source: source("1.25.0", "pilot/pkg/model/policyattachment.go"),
		Summary: "These are in the root namespace and target a Gateway of another namespace by its name. " +
			"A target must now be in the policy's own namespace, so that Gateway loses them.",
		Fix:   "Copy each into the namespace of the Gateway.",
		Match: targetRefOwnNamespace,
	},
}

func hasPathTemplate(_ *precheck.Check, policy *snapshot.AuthorizationPolicy) bool {
	for _, rule := range policy.Spec.GetRules() {
		for _, to := range rule.GetTo() {
			for _, path := range slices.Concat(to.GetOperation().GetPaths(), to.GetOperation().GetNotPaths()) {
				if strings.Contains(path, "{*}") || strings.Contains(path, "{**}") {
					return true
				}
			}
		}
	}
	return false
}

type attachable interface {
	proto.Message
	GetSelector() *istiotype.WorkloadSelector
	GetTargetRef() *istiotype.PolicyTargetReference
	GetTargetRefs() []*istiotype.PolicyTargetReference
}

// attached is a policy, with what it says of where it applies.
type attached struct {
	ref     api.Object
	broad   bool
	targets []*istiotype.PolicyTargetReference
}

func attachments(c *precheck.Check) (all []attached) {
	for _, r := range []*snapshot.Resource{
		snapshot.AuthorizationPolicies.Resource, snapshot.RequestAuthentications.Resource,
		snapshot.WasmPlugins.Resource,
	} {
		for _, object := range c.Snapshot.Objects(r) {
			spec := object.(snapshot.IstioConfig).Message().(attachable)
			targets := spec.GetTargetRefs()
			if len(targets) == 0 && spec.GetTargetRef() != nil {
				targets = append(targets, spec.GetTargetRef())
			}
			all = append(all, attached{r.Ref(object), len(targets) == 0 && spec.GetSelector() == nil, targets})
		}
	}
	return all
}

func (a attached) names(gateway string) bool {
	return slices.ContainsFunc(a.targets, func(target *istiotype.PolicyTargetReference) bool {
		return target.GetKind() == snapshot.KubeGateways.Kind && target.GetName() == gateway
	})
}

// coveredLocally reports whether a policy of the same kind names the Gateway from its own namespace.
// It may be the copy.
func coveredLocally(policies []attached, kind string, gateway api.Object) bool {
	return slices.ContainsFunc(policies, func(p attached) bool {
		return p.ref.Kind == kind && p.ref.Namespace == gateway.Namespace && p.names(gateway.Name)
	})
}

// reportDetached blocks on a policy that a Gateway loses, unless another may stand in for it.
func reportDetached(c *precheck.Check, policies []attached, policy attached, gateway api.Object) {
	hit := precheck.Hit{Objects: []api.Object{policy.ref}}
	if coveredLocally(policies, policy.ref.Kind, gateway) {
		hit.Severity, hit.Candidate = api.SeverityWarning, true
	}
	c.Report(hit)
}

func broadPolicySkipsGateway(c *precheck.Check) {
	for _, gateway := range c.KubeGateways() {
		// Before 1.20 the variable did not exist, so those policies applied then too.
		_, strict := c.Planned().IstiodFlag(selectorPolicyFlag, false)
		if !strict && gateway.Spec.GatewayClassName != "istio-waypoint" {
			continue
		}
		policies := attachments(c)
		for _, policy := range policies {
			if policy.broad &&
				(policy.ref.Namespace == gateway.Namespace || policy.ref.Namespace == c.RootNamespace()) {
				reportDetached(c, policies, policy, gateway.Ref())
			}
		}
	}
}

func targetRefOwnNamespace(c *precheck.Check) {
	policies := attachments(c)
	for _, policy := range policies {
		if len(policy.targets) == 0 {
			continue
		}
		for _, gateway := range c.KubeGateways() {
			if policy.names(gateway.Name) && gateway.Namespace != policy.ref.Namespace &&
				policy.ref.Namespace == c.RootNamespace() {
				reportDetached(c, policies, policy, gateway.Ref())
			}
		}
	}
}
