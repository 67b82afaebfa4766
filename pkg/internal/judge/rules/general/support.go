package general

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

// None of these blocks, as a route may have to cross a minor that has ended.
var supportRules = []precheck.Rule{
	{
		ID: "target-out-of-support", Severity: api.SeverityWarning, Source: supportedReleases,
		Summary: "The target's minor is out of support. In its last two months, this is a note.",
		Fix:     "Plan the upgrade after this one now; kubectl meshupgrade status says where to.",
		Match:   targetOutOfSupport,
	},
	{
		ID: "target-has-later-patch", Severity: api.SeverityWarning, Source: supportedReleases,
		Summary: "The target's minor has a later patch, with fixes that the target lacks.",
		Fix:     "Go to the latest patch.",
		Match:   targetHasLaterPatch,
	},
	{
		ID: "target-gives-up-fix", Severity: api.SeverityWarning, Source: support.BulletinPages,
		Summary: "The running version has a security fix that the target lacks.",
		Fix:     "Go to a patch that has it.",
		Match:   targetGivesUpFix,
	},
	{
		ID: "target-in-bulletin", Severity: api.SeverityWarning, Source: support.BulletinPages,
		Summary: "A security bulletin names the target.",
		Fix:     "Go to a patch that has the fix.",
		Match:   targetInBulletin,
	},
	{
		ID: "catalog-old", Severity: api.SeverityNote, Source: supportedReleases,
		Summary: "The facts on support, patches and bulletins are more than 60 days old, or older than the target.",
		Fix:     support.Refresh,
		Match:   catalogOld,
	},
}

func catalogOld(c *precheck.Check) {
	switch minor, known := c.Support.MinorOf(c.To); {
	case c.Support.Old():
		c.Report(precheck.Hit{Summary: c.Support.Age()})
	case len(c.Support.Minors) == 0, c.Support.Predates(c.To):
	case !known || c.To.Patch > minor.Latest.Patch:
		c.Report(precheck.Hit{
			Summary: fmt.Sprintf("The facts of %s know no Istio %s, and so nothing of its faults.",
				c.Support.Date, c.To),
			Fix: "Check that this release exists. " + support.Refresh,
		})
	}
}

func targetOutOfSupport(c *precheck.Check) {
	const effect = " A minor that has ended gets no security fixes."
	switch minor, known := c.Support.MinorOf(c.To); {
	case c.Support.Predates(c.To):
		c.Report(precheck.Hit{Summary: fmt.Sprintf("Istio 1.%d is out of support.", c.To.Minor) + effect})
	case known && minor.EndsSoon(c.Support.Today):
		hit := precheck.Hit{Summary: fmt.Sprintf("Istio 1.%d %s.", c.To.Minor, minor.Life(c.Support.Today)) + effect}
		if !minor.Ended(c.Support.Today) {
			hit.Severity = api.SeverityNote
		}
		c.Report(hit)
	}
}

func targetHasLaterPatch(c *precheck.Check) {
	if latest := c.Support.Latest(c.To); latest.Compare(c.To) > 0 {
		c.Report(precheck.Hit{
			Summary: fmt.Sprintf("Istio %s lacks the fixes of later patches; the latest known on %s is %s.",
				c.To, c.Support.Date, latest),
			Fix: goTo(c, latest),
		})
	}
}

func targetGivesUpFix(c *precheck.Check) {
	if reopened := c.Support.Reopened(c.FromVersion, c.To); len(reopened) > 0 {
		c.Report(precheck.Hit{
			Summary: fmt.Sprintf("Istio %s has security fixes that %s lacks, so this upgrade reopens %s.",
				c.FromVersion, c.To, support.List(reopened)),
			Fix: closeBulletins(c, reopened),
		})
	}
}

func targetInBulletin(c *precheck.Check) {
	reopened := support.IDs(c.Support.Reopened(c.FromVersion, c.To))
	open := slices.DeleteFunc(c.Support.Naming(c.To),
		func(b support.Bulletin) bool { return slices.Contains(reopened, b.ID) })
	if len(open) == 0 {
		return
	}
	hit := precheck.Hit{
		Summary: fmt.Sprintf("Istio %s is named by %s. Each bulletin says which meshes are at risk.",
			c.To, support.List(open)),
		Fix: closeBulletins(c, open),
	}
	// What is open today, and in every patch of the target, is no matter of this upgrade.
	today := support.IDs(c.Support.Naming(c.FromVersion))
	if !slices.ContainsFunc(open, func(b support.Bulletin) bool {
		return b.FixFor(c.To).Known() || !slices.Contains(today, b.ID)
	}) {
		hit.Severity = api.SeverityNote
	}
	c.Report(hit)
}

func closeBulletins(c *precheck.Check, bulletins []support.Bulletin) string {
	unfixed := slices.DeleteFunc(slices.Clone(bulletins),
		func(b support.Bulletin) bool { return b.FixFor(c.To).Known() })
	var steps []string
	if len(unfixed) < len(bulletins) {
		steps = append(steps, goTo(c, c.Support.Latest(c.To)))
	}
	if len(unfixed) > 0 {
		steps = append(steps, fmt.Sprintf("No patch of 1.%d fixes %s, so go on to a supported minor soon.", c.To.Minor,
			precheck.Enumerate(support.IDs(unfixed))))
	}
	return strings.Join(steps, " ")
}

// goTo minds that an upgrade under way cannot change its target.
func goTo(c *precheck.Check, version release.Version) string {
	if c.MeshAsRead().Revision(c.ToRevision) != nil {
		return fmt.Sprintf("Go on to %s after this upgrade, or roll back and begin again with it.", version)
	}
	return fmt.Sprintf("Use --to %s.", version)
}
