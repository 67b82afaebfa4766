package unannounced

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	security "istio.io/api/security/v1beta1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var tokenRules = []precheck.Rule{
	{
		ID: "request-principal-split", Minor: 21, Severity: api.SeverityBlocker,
		Source: source("1.21.1", "pilot/pkg/security/authz/model/generator.go"),
		Summary: "A request principal is now cut at a slash into issuer and subject. Cut in the wrong place it " +
			"matches no token, so an ALLOW gives 403 and a DENY lets the caller in.",
		Fix: "Name the two in conditions on request.auth.claims[iss] and request.auth.claims[sub], " +
			"which both versions understand.",
		Match: requestPrincipalSplit,
	},
	{
		ID: "claim-not-split", Minor: 21, Severity: api.SeverityWarning, Candidate: true,
		Source: "https://github.com/istio/istio/issues/54019",
		Summary: "Every claim used to be split at its spaces, and now only scope and permission are. " +
			"These policies stop matching a token that has several words in another claim.",
		Fix:   "Have the issuer send the claim as a list.",
		Match: claimNotSplit,
	},
}

// tokenRulesFor returns the JWT rules that can reach a workload which the policy reaches.
func tokenRulesFor(c *precheck.Check, policy *snapshot.AuthorizationPolicy) (rules []*security.JWTRule) {
	// Without a control plane in sight, the root namespace is taken to be the usual one.
	root := c.IstioNamespace
	if c.FromIfSeen() != nil {
		root = c.RootNamespace()
	}
	for _, authn := range snapshot.RequestAuthentications.In(c.Snapshot) {
		reaches := authn.Namespace == policy.Namespace || authn.Namespace == root || policy.Namespace == root
		for key, value := range authn.Spec.GetSelector().GetMatchLabels() {
			other, set := policy.Spec.GetSelector().GetMatchLabels()[key]
			reaches = reaches && (!set || other == value)
		}
		if reaches {
			rules = append(rules, authn.Spec.GetJwtRules()...)
		}
	}
	return rules
}

func requestPrincipals(policy *snapshot.AuthorizationPolicy) (all []string) {
	for _, rule := range policy.Spec.GetRules() {
		for _, from := range rule.GetFrom() {
			all = slices.Concat(all, from.GetSource().GetRequestPrincipals(),
				from.GetSource().GetNotRequestPrincipals())
		}
		for _, when := range rule.GetWhen() {
			if when.GetKey() == "request.auth.principal" {
				all = slices.Concat(all, when.GetValues(), when.GetNotValues())
			}
		}
	}
	return all
}

// notAnIssuer fits what is left when a cut falls inside a URL's scheme, or after the start of a subject with a colon.
var notAnIssuer = regexp.MustCompile(`:/?$|://[^/]*/.*:`)

func requestPrincipalSplit(c *precheck.Check) {
	for _, policy := range snapshot.AuthorizationPolicies.In(c.Snapshot) {
		for _, principal := range requestPrincipals(policy) {
			cut := strings.LastIndex(principal, "/")
			if c.To.Has(release.PrincipalCutAtFirstSlash) {
				cut = strings.Index(principal, "/")
			}
			if cut < 0 {
				continue // Without a slash, a wildcard goes to the half that it could match before.
			}
			var issuers []string
			for _, rule := range tokenRulesFor(c, policy) {
				issuers = append(issuers, rule.GetIssuer())
			}
			lost, proved := losesTokens(principal, principal[:cut], issuers)
			if !lost {
				continue
			}
			hit := precheck.Hit{
				Objects: []api.Object{snapshot.AuthorizationPolicies.Ref(policy)},
				Summary: fmt.Sprintf("The request principal %q is now cut into issuer %q and subject %q, and misses "+
					"tokens that it matches today. An ALLOW then gives 403, and a DENY lets the caller in.",
					principal, principal[:cut], principal[cut+1:]),
			}
			if hit.Candidate = !proved; !proved || !enforced(policy) {
				hit.Severity = api.SeverityWarning
			}
			c.Report(hit)
		}
	}
}

// losesTokens judges a principal whose part before the cut must now fit the token's issuer.
func losesTokens(principal, before string, issuers []string) (lost, proved bool) {
	if end, anyStart := strings.CutPrefix(before, "*"); anyStart {
		fits := func(issuer string) bool { return strings.HasSuffix(issuer, end) }
		return len(issuers) > 0 && !slices.ContainsFunc(issuers, fits), false
	}
	start, anyEnd := strings.CutSuffix(principal, "*")
	stillFits := slices.Contains(issuers, before)
	for _, issuer := range issuers {
		inIssuer := anyEnd && strings.HasPrefix(issuer+"/", start)
		inSubject := !stillFits && strings.HasPrefix(start, issuer+"/")
		if issuer != before && (inIssuer || inSubject) {
			return true, !stillFits
		}
	}
	return len(issuers) == 0 && notAnIssuer.MatchString(before), false
}

func enforced(policy *snapshot.AuthorizationPolicy) bool {
	return policy.Spec.GetAction() != security.AuthorizationPolicy_AUDIT && !dryRun(policy)
}

var (
	claimKey = regexp.MustCompile(`^request\.auth\.claims\[(.+)]$`)
	// OAuth has scopes written with spaces, whatever an issuer calls the claim.
	scopeClaim = regexp.MustCompile(`(?i)scp|scope`)
	// The first two are still split, and the others hold one word.
	unchangedClaims = []string{"scope", "permission", "iss", "sub", "aud", "azp", "jti", "email", "client_id"}
)

func claimNotSplit(c *precheck.Check) {
	for _, policy := range snapshot.AuthorizationPolicies.In(c.Snapshot) {
		for _, rule := range policy.Spec.GetRules() {
			for _, when := range rule.GetWhen() {
				key := claimKey.FindStringSubmatch(when.GetKey())
				onlyPresence := slices.Equal(slices.Concat(when.GetValues(), when.GetNotValues()), []string{"*"})
				if key == nil || onlyPresence || slices.Contains(unchangedClaims, key[1]) {
					continue
				}
				hit := precheck.Hit{Objects: []api.Object{snapshot.AuthorizationPolicies.Ref(policy)}}
				if !scopeClaim.MatchString(key[1]) {
					hit.Severity = api.SeverityNote
				}
				c.Report(hit)
			}
		}
	}
}
