package precheck

import (
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// OptOutsEnd reports deleted opt-outs that are in use, and what the changes behind them now hit.
func OptOutsEnd(flags ...string) func(*Check) {
	return func(c *Check) {
		for _, older := range c.rules {
			flag := older.OptOut.Flag
			if !slices.Contains(flags, flag) {
				continue
			}
			setters := c.FlagSetters(flag, older.OptOut.Value)
			if len(setters) == 0 {
				continue
			}
			gone := fmt.Sprintf("Istio %s no longer reads %s, so the change that it held back (%s) arrives now.",
				c.Rule.minor(), flag, older.ID)
			again := newCheck(c.in, older, nil)
			again.gaps, again.deletedFlag = c.gaps, flag
			older.Match(again)
			findings := again.findings()
			// Where the upgrade crosses the older rule too, that rule names the objects.
			if len(findings) == 0 || older.Crossed(c.FromVersion, c.To) {
				hit := Hit{Severity: api.SeverityWarning, Summary: gone, Objects: setters}
				isBlocker := func(f api.Finding) bool { return f.Severity == api.SeverityBlocker }
				if slices.ContainsFunc(findings, isBlocker) {
					hit.Severity = api.SeverityBlocker
				}
				c.Report(hit)
				continue
			}
			for _, f := range findings {
				if f.Severity != api.SeverityBlocker {
					f.Severity = api.SeverityWarning
				}
				c.Report(Hit{Severity: f.Severity, Candidate: f.Candidate, Objects: slices.Concat(setters, f.Objects),
					Summary: gone + " " + f.Summary, Fix: f.Fix + " Then remove the variable."})
			}
		}
	}
}

// Explained reports whether a rule of its own has something to say about a variable, a mesh key or a value.
func (c *Check) Explained(flag string) bool {
	return slices.ContainsFunc(c.rules, func(rule Rule) bool {
		if !slices.Contains(rule.Explains, flag) || !rule.Crossed(c.FromVersion, c.To) {
			return false
		}
		own := newCheck(c.in, rule, c.rules)
		rule.Match(own)
		return len(own.hits) > 0
	})
}

// BlocksWithout reports whether a change that the flag holds back would be a blocker once it is gone.
func (c *Check) BlocksWithout(flag string) bool {
	return slices.ContainsFunc(c.rules, func(rule Rule) bool {
		if rule.OptOut.Flag != flag || rule.Match == nil {
			return false
		}
		again := newCheck(c.in, rule, nil)
		again.gaps, again.deletedFlag = c.gaps, flag
		rule.Match(again)
		return slices.ContainsFunc(again.findings(), func(f api.Finding) bool {
			return f.Severity == api.SeverityBlocker
		})
	})
}
