package precheck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

const permissionsRule = "permissions-missing"

// The rules whose waivers also steer the writing commands.
const (
	GitOpsOwned     = "gitops-owned"
	RemoteClusters  = "remote-clusters"
	PeerNotSynced   = "peer-not-synced"
	MachineNotMoved = "machine-not-moved"
)

// outsideRules are the findings that come from the engine or from its caller, and not from a Match.
var outsideRules = Set{
	{ID: notSeenRule, Severity: api.SeverityUnknown,
		Summary: "Some objects could not be read, so the rules that rest on them have no answer.",
		Fix:     "Get permission to list those kinds, or add them to the snapshot."},
	filesOnlyRule, brokenManifestRule, notJudgedRule, alreadyThereRule,
	{
		ID: istioctlRule, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  "https://istio.io/latest/docs/reference/config/analysis/",
		Summary: "The target's own istioctl x precheck reports something, or failed.",
		Fix:     "Follow its message. --skip-istioctl turns this pass off.",
	},
	{ID: istioctlSkippedRule, Severity: api.SeverityNote,
		Summary: "The target's istioctl is not at hand, or is older than 1.20, so its own precheck did not run.",
		Fix:     "Pass one with --istioctl, or run istioctl x precheck yourself."},
	{ID: RemoteClusters, Severity: api.SeverityBlocker,
		Summary: "Raised by finalize and rollback: other clusters may still use the revision that would be removed.",
		Fix: "Name them with --contexts, or make sure that none does and waive this. " +
			"Proxies that are still connected cannot be waived."},
	{ID: PeerNotSynced, Severity: api.SeverityBlocker,
		Summary: "Raised before each move: the new istiod has not synced a cluster that the old one has, " +
			"so its proxies would get no endpoints there.",
		Fix: "Run canary on that cluster, which gives the new istiod its rights, and check its remote Secret."},
	{ID: permissionsRule, Severity: api.SeverityWarning,
		Summary: "This identity can check the mesh, but lacks rights that the upgrade needs.",
		Fix:     "Run canary and the later commands as an identity that has them."},
}

// PermissionsMissing is the finding for rights that the upgrade needs and the caller lacks.
func PermissionsMissing(rights []string) api.Finding {
	rule := outsideRules[slices.IndexFunc(outsideRules, func(r Rule) bool { return r.ID == permissionsRule })]
	return api.Finding{Rule: rule.ID, Severity: rule.Severity, Fix: rule.Fix, Objects: []api.Object{},
		Summary: "This identity could not carry out the upgrade. It may not: " + strings.Join(rights, "; ") + "."}
}

// IsPermissionsMissing reports whether a finding is that one.
func IsPermissionsMissing(f api.Finding) bool { return f.Rule == permissionsRule }

// Describe returns every rule, or the one with that id.
func (s Set) Describe(id string) (*api.RulesReport, error) {
	rules := slices.Concat(s, outsideRules).sorted()
	report := &api.RulesReport{TypeMeta: api.Type("RulesReport")}
	var ids []string
	for _, rule := range rules {
		if ids = append(ids, rule.ID); id != "" && id != rule.ID {
			continue
		}
		described := api.Rule{
			ID: rule.ID, Minor: rule.minor(), Severity: rule.Severity, Candidate: rule.Candidate,
			Advisory: rule.Advisory, Broken: rule.describeSpans(),
			Summary: rule.Summary, Fix: rule.Fix, Backports: rule.Backports, Source: rule.Source,
		}
		for _, part := range rule.Parts {
			described.Summary += fmt.Sprintf(" For %s, from %s.", part.What, Enumerate(part.Backports))
		}
		if rule.Severity == api.SeverityBlocker {
			described.Blocks = cmp.Or(rule.Blocks, api.BlocksMove)
		}
		report.Rules = append(report.Rules, described)
	}
	if len(report.Rules) == 0 {
		return nil, fmt.Errorf("there is no rule %q; %s", id, suggest(id, ids))
	}
	return report, nil
}
