package refused

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// ByTarget reports what the target's own validator and CRDs said.
var ByTarget = precheck.Rule{
	ID: "target-refuses", Severity: api.SeverityWarning,
	Source: "https://istio.io/latest/docs/reference/commands/istioctl/#istioctl-validate",
	Summary: "The target's own validator or CRDs refuse these, so applying them again can fail. " +
		"This runs where the target's istioctl or charts are at hand.",
	Fix:   "Correct them, and check the result with the target's istioctl validate.",
	Match: targetRefuses,
}

func targetRefuses(c *precheck.Check) {
	own := c.Validation()
	c.Sees(snapshot.IstioResources()...)
	if own.Err != nil {
		c.CannotSee(fmt.Sprintf("what the target's own validation says (%s)", own.Err),
			"Fix the cause, or go without that check by passing --skip-istioctl and no --charts.")
	}
	if len(own.Refusals) == 0 {
		return
	}
	// The tables know what the running version refuses too, and which patch is good.
	told, already := map[api.Object]bool{}, map[api.Object]bool{}
	for _, r := range slices.Concat(byCRDs, byValidator) {
		if !c.To.Has(r.in) || !c.FromVersion.Known() {
			continue
		}
		into := told
		if c.FromVersion.Has(r.in) {
			into = already
		}
		for _, object := range r.find(c.Snapshot) {
			into[object] = true
		}
	}
	for _, refusal := range own.Refusals {
		hit := precheck.Hit{
			Objects: []api.Object{refusal.Object}, Candidate: !refusal.Stored,
			Summary: fmt.Sprintf("Istio %s refuses these, so applying them can fail: %s.", c.To,
				strings.TrimSuffix(strings.Join(refusal.Reasons, "; "), ".")),
		}
		ownFault := func(reason string) bool { return !precheck.Unfilled(c.Snapshot, reason) }
		if !slices.ContainsFunc(refusal.Reasons, ownFault) {
			hit.Severity, hit.Summary = api.SeverityNote, "The target's validation could not judge these, "+
				"as they hold variables that the files give no single value."
			hit.Fix = "Fill the variables in, and add the result with another --snapshot."
		} else if already[refusal.Object] {
			hit.Severity, hit.Summary = api.SeverityNote, hit.Summary+" The running version refuses them too."
		}
		if !told[refusal.Object] {
			c.Report(hit)
		}
	}
}
