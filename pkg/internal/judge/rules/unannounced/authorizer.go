package unannounced

import (
	"slices"
	"strconv"

	security "istio.io/api/security/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var authorizerRules = []precheck.Rule{
	{
		ID: "ext-authz-provider-name", Minor: 30, Severity: api.SeverityBlocker,
		Source: source("1.30.0", "pilot/pkg/security/authz/builder/extauthz.go"),
		Summary: "The provider of these CUSTOM policies has a name that is not a DNS label. The target takes it " +
			"for broken, and denies every request that it would have been asked about.",
		Fix: "Add the provider to the mesh config of both revisions under a name of at most 63 lower-case " +
			"letters, digits and hyphens, then name that one in the policies.",
		Match: precheck.Each(snapshot.AuthorizationPolicies, namesBadProvider),
	},
	{
		ID: "custom-dry-run-denies", Minor: 30, Severity: api.SeverityBlocker,
		Source: source("1.30.0", "pilot/pkg/security/authz/builder/builder.go"),
		Summary: "These CUSTOM policies are marked as a dry run, and did nothing. " +
			"The target enforces their rules as a DENY.",
		Fix: "Delete them, or end the dry run.",
		Match: precheck.Each(snapshot.AuthorizationPolicies,
			func(_ *precheck.Check, policy *snapshot.AuthorizationPolicy) bool {
				return asksAuthorizer(policy) && dryRun(policy)
			}),
	},
	{
		ID: "authz-trust-domain-enforced", Minor: 31, Backports: []string{"1.30.2"}, Severity: api.SeverityWarning,
		Source: source("1.30.2", "pilot/pkg/security/authz/model/model.go"),
		Summary: "These name a trust domain. istiod took no notice of trustDomains, and dropped a rule with a " +
			"condition on source.trustDomain. Both now count.",
		Fix:   "Check that the trust domains are those of the callers that are meant.",
		Match: precheck.Each(snapshot.AuthorizationPolicies, namesTrustDomain),
	},
}

func dryRun(policy *snapshot.AuthorizationPolicy) bool {
	on, _ := strconv.ParseBool(policy.Annotations["istio.io/dry-run"]) // istiod too takes anything else for false.
	return on
}

func asksAuthorizer(policy *snapshot.AuthorizationPolicy) bool {
	return policy.Spec.GetAction() == security.AuthorizationPolicy_CUSTOM && len(policy.Spec.GetRules()) > 0
}

func namesBadProvider(_ *precheck.Check, policy *snapshot.AuthorizationPolicy) bool {
	name := policy.Spec.GetProvider().GetName()
	return asksAuthorizer(policy) && !dryRun(policy) && name != "" && len(validation.IsDNS1123Label(name)) > 0
}

func namesTrustDomain(_ *precheck.Check, policy *snapshot.AuthorizationPolicy) bool {
	inSource := func(from *security.Rule_From) bool {
		return len(from.GetSource().GetTrustDomains())+len(from.GetSource().GetNotTrustDomains()) > 0
	}
	inCondition := func(when *security.Condition) bool { return when.GetKey() == "source.trustDomain" }
	return slices.ContainsFunc(policy.Spec.GetRules(), func(rule *security.Rule) bool {
		return slices.ContainsFunc(rule.GetFrom(), inSource) || slices.ContainsFunc(rule.GetWhen(), inCondition)
	})
}
