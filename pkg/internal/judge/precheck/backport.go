package precheck

import (
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Part is a piece of a rule's change, with first patches of its own.
type Part struct {
	// What names the piece, such as "jwksUri".
	What      string
	Backports []string
	Match     func(*Check)
}

// parts returns the whole of the rule's change, piece by piece.
func (r Rule) parts() []Part {
	return append([]Part{{Backports: r.Backports, Match: r.Match}}, r.Parts...)
}

// change says which versions have a part.
func (r Rule) change(part Part) release.Capability {
	var change release.Capability
	for _, text := range part.Backports {
		first, _ := release.Parse(text) // A test parses them all.
		change.From = append(change.From, first)
	}
	change.From = append(change.From, release.Version{Major: 1, Minor: r.Minor})
	return change
}

func gains(change release.Capability, from, to release.Version) bool {
	return (!from.Known() || !from.Has(change)) && to.Has(change)
}

// loses holds from a late patch of one minor to an early patch of a later one.
func loses(change release.Capability, from, to release.Version) bool {
	return from.Known() && from.Compare(to) < 0 && from.Has(change) && !to.Has(change)
}

// Crossed reports whether an upgrade brings the rule's change, or a part of it.
func (r Rule) Crossed(from, to release.Version) bool {
	if r.Broken != nil {
		return r.regresses(from, to)
	}
	return r.Minor == 0 || slices.ContainsFunc(r.parts(), func(p Part) bool { return gains(r.change(p), from, to) })
}

// Runs reports whether the rule has anything to look for: the upgrade brings its change, or gives it up.
func (r Rule) Runs(from, to release.Version) bool {
	return r.Crossed(from, to) || r.Minor != 0 &&
		!r.Advisory && slices.ContainsFunc(r.parts(), func(p Part) bool { return loses(r.change(p), from, to) })
}

// matchParts looks for what each part touches that the upgrade brings or gives up.
func (c *Check) matchParts() {
	for _, part := range c.Rule.parts() {
		change, before, advised := c.Rule.change(part), len(c.hits), c.advised
		switch {
		case gains(change, c.FromVersion, c.To):
			if !newCheck(c.in, c.Rule, nil).optedIn() {
				part.Match(c)
			}
		case loses(change, c.FromVersion, c.To) && c.heldBack() == "":
			part.Match(c)
			c.advised = advised
			next := slices.IndexFunc(change.From, func(first release.Version) bool { return first.Compare(c.To) > 0 })
			for i := range c.hits[before:] {
				c.hits[before+i].lostUntil = change.From[next]
			}
		}
	}
}

// givenUp rewords a finding for an upgrade that undoes its change. The mesh ran without it once, so it never blocks.
func (c *Check) givenUp(f api.Finding, until release.Version) api.Finding {
	if f.Severity == api.SeverityBlocker {
		f.Severity = api.SeverityWarning
	}
	f.Summary = fmt.Sprintf("Istio %s lacks a change that %s has, so the upgrade undoes it. The change: %s",
		c.To, c.FromVersion, f.Summary)
	f.Fix = fmt.Sprintf("Upgrade to %s or later instead.", until)
	return f
}

// arrival is the minor that brings the change on the way to a version.
func (r Rule) arrival(to release.Version) string {
	if r.Minor == 0 {
		return ""
	}
	return minorName(min(r.Minor, to.Minor))
}
