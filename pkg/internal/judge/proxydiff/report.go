package proxydiff

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/aymanbagabas/go-udiff"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
)

// Report returns what was found so far, whatever the order in which it was added. Cluster and Next are left empty.
func (c *Comparison) Report() *api.ProxyDiffReport {
	c.mu.Lock()
	defer c.mu.Unlock()
	report := &api.ProxyDiffReport{
		TypeMeta: api.Type("ProxyDiffReport"), From: c.options.Old.Name, To: c.options.New.Name,
		Compared: c.compared, Changes: []api.ProxyChange{}, Unknown: slices.Clone(c.unknown),
	}
	for _, r := range c.rows {
		report.Changes = append(report.Changes, c.change(r))
	}
	slices.SortFunc(report.Changes, func(a, b api.ProxyChange) int {
		return cmp.Or(rank(b.Risk)-rank(a.Risk), last(a.ReleaseWide)-last(b.ReleaseWide), cmp.Compare(a.Area, b.Area),
			cmp.Compare(a.Summary, b.Summary), cmp.Compare(a.ID, b.ID))
	})
	if c.options.Diffs {
		c.addDiffs(report.Changes)
	}
	for _, p := range c.patches {
		report.Patches = append(report.Patches, p.PatchCheck)
	}
	slices.SortFunc(report.Patches, func(a, b api.PatchCheck) int {
		return cmp.Or(a.Filter.Compare(b.Filter), a.Patch-b.Patch)
	})
	slices.SortFunc(report.Unknown, func(a, b api.Problem) int {
		return cmp.Or(a.Object.Compare(b.Object), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Fix, b.Fix))
	})
	report.Unknown = slices.Compact(report.Unknown)
	switch {
	case reaches(report, api.RiskHigh):
		report.Verdict = api.VerdictBlocked
	case len(report.Unknown) > 0:
		report.Verdict = api.VerdictUnknown
	case reaches(report, api.RiskMedium):
		report.Verdict = api.VerdictWarn
	default:
		report.Verdict = api.VerdictPass
	}
	return report
}

// ExitCode is 3 for a change at or above failOn that is not waived, else 5 if a workload is unknown, else 0.
func ExitCode(r *api.ProxyDiffReport, failOn api.Risk) int {
	switch {
	case reaches(r, cmp.Or(failOn, api.RiskHigh)):
		return api.ExitBlocked
	case len(r.Unknown) > 0:
		return api.ExitNeedsPerson
	default:
		return api.ExitOK
	}
}

func reaches(r *api.ProxyDiffReport, risk api.Risk) bool {
	return slices.ContainsFunc(r.Changes, func(c api.ProxyChange) bool {
		return !c.Waived && rank(c.Risk) >= rank(risk)
	})
}

func (c *Comparison) change(r *row) api.ProxyChange {
	lead := r.lead
	slices.SortFunc(r.workloads, api.Object.Compare)
	r.workloads = slices.Compact(r.workloads)
	change := api.ProxyChange{
		ID: r.id, Risk: lead.risk, Area: string(lead.area), Summary: lead.where + " " + lead.what, Count: r.count,
		Workloads: append([]api.Object{}, r.workloads...), Fields: slices.Clone(lead.fields),
		Waived: c.options.Waived != nil && c.options.Waived(r.id),
	}
	switch {
	case r.cause.found():
		object := r.cause.object
		change.Cause, change.Why, change.Unsure = &object, r.cause.why, r.cause.unsure
		if r.cause.blind {
			change.Risk = api.RiskHigh
		}
		if object.Kind == "Sidecar" && lead.topic == topicGained {
			change.Summary = "the proxy loses its Sidecar scope, and gains config for hosts outside it"
		}
	case c.releaseWide(r):
		change.ReleaseWide = true
		if lead.tuning {
			change.Risk = api.RiskMedium
		} else if lead.topic != topicPod {
			change.Risk = api.RiskLow
		}
	case lead.risk == api.RiskHigh && lead.topic != topicRejected && lead.topic != topicAddress:
		change.Why = "the cause is not known"
	}
	// No one place speaks for a change that is nearly everywhere.
	if r.count > 1 && (change.ReleaseWide || r.common && lead.topic == topicField) {
		change.Summary = string(lead.area) + " config " + lead.what
	}
	return change
}

// addDiffs gives each resource's diff to the first change that was found in it.
func (c *Comparison) addDiffs(changes []api.ProxyChange) {
	shown := map[string]bool{}
	for i, change := range changes {
		lead := c.rows[change.ID].lead
		if key := string(lead.hashes()); key != "" && !shown[key] {
			name := "/" + string(lead.area) + "/" + either(lead.before, lead.after).Name
			shown[key], changes[i].Diff = true, udiff.Unified(c.options.Old.Name+name, c.options.New.Name+name,
				indented(lead.before), indented(lead.after))
		}
	}
}

// releaseWide reports whether a change with no other cause is the release's own. A loss is only if it is
// a known one: a policy in the root namespace is also lost everywhere.
func (c *Comparison) releaseWide(r *row) bool {
	if r.lead.topic == topicKnown {
		return true
	}
	from, to := c.options.Old.Version, c.options.New.Version
	if from.Known() && from.Compare(to) == 0 || r.lead.risk == api.RiskHigh && !r.lead.tuning ||
		r.lead.topic == topicGained || r.lead.topic == topicPolicy || r.lead.topic == topicAddress {
		return false
	}
	for role, n := range r.roles {
		if n < c.roles[role] {
			return false
		}
	}
	// With the cluster in view, its objects have been ruled out, so repetition is enough.
	return r.common || r.lead.topic == topicPod || c.world.snapshot != nil && r.count > 1 && !r.lead.tuning
}

func indented(r *envoy.Resource) string {
	if r == nil {
		return ""
	}
	var out bytes.Buffer
	if json.Indent(&out, r.JSON, "", "  ") != nil {
		return string(r.JSON) + "\n"
	}
	return out.String() + "\n"
}
