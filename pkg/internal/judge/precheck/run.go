package precheck

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

const notSeenRule = "not-seen"

// Input is one upgrade of one mesh.
type Input struct {
	Mesh *mesh.Mesh
	// From is nil where the snapshot holds no control plane.
	From *mesh.Revision
	// FromVersion defaults to that of From, and ToRevision to the name that To gives.
	FromVersion, To release.Version
	ToRevision      string
	// Overlay is nil if the user gave none; the new revision is then taken to keep today's settings.
	Overlay *overlay.Overlay
	// Installed says that no install follows. If the new revision is in the mesh, the rules then judge what it runs,
	// whatever Overlay asks for.
	Installed bool
	// Recovered is set where Overlay was worked out from the old revision. It holds that result, without any --set.
	Recovered *overlay.Overlay
	// Declared is what files say that today's control plane is installed with. It stands in for a From of nil.
	Declared   *overlay.Overlay
	DeclaredBy api.Object
	// Catalog defaults to the embedded one.
	Catalog release.Catalog
	// Support has the dates, patches and bulletins.
	Support support.Catalog
	// Validation is nil where neither the target's istioctl nor its charts are at hand.
	Validation *Validation
	Place      clusters.Place
	// RemoteOverlay is what a remote is to be installed with. Overlay and the revisions are then its primary's.
	RemoteOverlay *overlay.Overlay
	// Proxies are those without a pod, as far as istiod could be asked.
	Proxies []clusters.Proxy
	// Extra holds findings made elsewhere, to be waived and sorted with the rest.
	Extra   []api.Finding
	Waivers Waivers
}

// Run applies every rule that the upgrade crosses. It leaves the report's Next to the caller.
func (s Set) Run(in Input) *api.PrecheckReport {
	rules := s.sorted()
	if in.From != nil && !in.FromVersion.Known() {
		in.FromVersion = in.From.Version
	}
	if len(in.Catalog.Minors) == 0 {
		in.Catalog = release.Embedded()
	}
	in.ToRevision = cmp.Or(in.ToRevision, in.To.Revision())
	report := &api.PrecheckReport{
		TypeMeta: api.Type("PrecheckReport"),
		Cluster:  in.Mesh.Snapshot.Cluster, Kubernetes: in.Mesh.Snapshot.KubeVersion,
		From: in.FromVersion.String(), To: in.To.String(), Findings: []api.Finding{},
	}
	namespaces := map[string]bool{}
	for _, w := range in.Mesh.Meshed() {
		report.Workloads++
		namespaces[w.Ref.Namespace] = true
	}
	report.Namespaces = len(namespaces)

	findings := slices.Clone(in.Extra)
	var blind []*Check
	for _, rule := range rules {
		if !rule.Runs(in.FromVersion, in.To) {
			continue
		}
		c := newCheck(in, rule, rules)
		if rule.Advisory {
			if c.advises() {
				report.Advisories = append(report.Advisories, rule.advisory(in.To))
			}
			continue
		}
		switch {
		case (rule.Minor != 0 || rule.Broken != nil) && !c.KnowsFromVersion():
		case rule.Minor == 0:
			rule.Match(c)
		default:
			c.matchParts()
		}
		findings = append(findings, c.findings()...)
		switch {
		case len(c.gaps) > 0 && !in.Waivers.waivesRule(rule.ID):
			blind = append(blind, c)
		case c.advised:
			report.Advisories = append(report.Advisories, rule.advisory(in.To))
		case len(c.gaps) == 0 && len(c.hits) == 0:
			report.RulesPassed++
		}
	}
	if in.Mesh.Snapshot.Manifests {
		findings = append(findings, filesOnly(in))
	} else if len(blind) > 0 {
		findings = append(findings, notSeen(blind))
	}
	for _, finding := range findings {
		report.Findings = append(report.Findings, in.Waivers.apply(finding)...)
	}
	slices.SortStableFunc(report.Findings, worstFirst)
	report.Route = route(in.Catalog, in.FromVersion, in.To, report.Kubernetes)
	rules.assignToHops(report, in.FromVersion, in.To)
	report.Verdict = verdict(report.Findings)
	return report
}

// advises reports whether an advisory is worth listing.
func (c *Check) advises() bool {
	if !c.FromVersion.Known() || c.optedIn() || c.heldBack() != "" {
		return false
	}
	if c.Rule.Match != nil {
		c.Rule.Match(c)
	}
	return c.Rule.Match == nil || len(c.hits)+len(c.gaps) > 0
}

func (r Rule) advisory(to release.Version) api.Advisory {
	return api.Advisory{Rule: r.ID, Minor: r.arrival(to), Summary: r.Summary, Fix: r.Fix}
}

func (r Rule) minor() string {
	if r.Minor == 0 {
		return ""
	}
	return fmt.Sprintf("1.%d", r.Minor)
}

// findings joins the hits that differ only in their objects.
func (c *Check) findings() []api.Finding {
	var findings []api.Finding
	index := map[[4]string]int{}
	heldBy := ""
	if len(c.hits) > 0 {
		heldBy = c.heldBack()
	}
	for _, hit := range c.hits {
		f := api.Finding{
			Rule: c.Rule.ID, Severity: cmp.Or(hit.Severity, c.Rule.Severity),
			Candidate: c.Rule.Candidate || hit.Candidate, Minor: c.Rule.arrival(c.To),
			Summary: cmp.Or(hit.Summary, c.Rule.Summary), Fix: cmp.Or(hit.Fix, c.Rule.Fix),
		}
		if c.Rule.Broken != nil {
			f.Fix = c.Rule.firstGood(c.To) + " " + f.Fix
		}
		if hit.lostUntil.Known() {
			f = c.givenUp(f, hit.lostUntil)
		}
		if heldBy != "" {
			f.Severity, f.Summary = api.SeverityNote, f.Summary+" For now "+heldBy+" holds this back."
		}
		if f.Severity == api.SeverityBlocker {
			f.Blocks = cmp.Or(hit.Blocks, c.Rule.Blocks, api.BlocksMove)
		}
		key := [4]string{string(f.Severity), string(f.Blocks), f.Summary, f.Fix}
		if _, seen := index[key]; !seen {
			index[key] = len(findings)
			findings = append(findings, f)
		}
		findings[index[key]].Objects = append(findings[index[key]].Objects, hit.Objects...)
	}
	for i, f := range findings {
		findings[i].Objects = slices.Compact(slices.SortedFunc(slices.Values(f.Objects), api.Object.Compare))
	}
	return findings
}

// notSeen is the one finding for all that the rules could not look at.
func notSeen(blind []*Check) api.Finding {
	f := api.Finding{Rule: notSeenRule, Severity: api.SeverityUnknown, CouldBe: api.SeverityNote}
	gaps := map[gap]bool{}
	var ids, what, fixes []string
	for _, c := range blind {
		ids = append(ids, c.Rule.ID)
		maps.Copy(gaps, c.gaps)
		if rank(c.Rule.Severity) > rank(f.CouldBe) {
			f.CouldBe = c.Rule.Severity
		}
		if c.Rule.Severity == api.SeverityBlocker && f.Blocks != api.BlocksInstall {
			f.Blocks = cmp.Or(c.Rule.Blocks, api.BlocksMove)
		}
	}
	byReason := map[string][]string{}
	for g := range gaps {
		if fixes = append(fixes, g.fix); g.why == "" {
			what = append(what, g.what)
		} else {
			byReason[g.why] = append(byReason[g.why], g.what)
		}
	}
	for why, kinds := range byReason {
		slices.Sort(kinds)
		what = append(what, strings.Join(kinds, ", ")+" ("+why+")")
	}
	slices.Sort(what)
	slices.Sort(fixes)
	if len(ids) > 3 {
		ids = append(ids[:2], fmt.Sprintf("%d more rules", len(ids)-2))
	}
	f.Summary = fmt.Sprintf("Could not see %s. That leaves open %s.", Enumerate(what), Enumerate(ids))
	f.Fix = strings.Join(slices.Compact(fixes), " ")
	return f
}

// Enumerate gives "a", "a and b" or "a, b and c".
func Enumerate(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}
