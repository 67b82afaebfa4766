package precheck

import (
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

var optOutsOf120 = []string{externalNameFlag, verifyAtClientFlag, oldestFirstFlag}

var _ = register(
	Rule{
		ID: "compat-1-20-removed", Minor: 24, Severity: api.SeverityBlocker, Source: upgradeNotes(21), Explains: optOutsOf120,
		Summary: "The variables behind compatibilityVersion 1.20 are gone, so the changes of 1.21 that they held back arrive now.",
		Fix:     "Fix what those changes affect, then remove the variables and the compatibilityVersion.",
		Match:   optOutsEnd(optOutsOf120...),
	},
	Rule{
		ID: "auto-sni-flag-removed", Minor: 26, Severity: api.SeverityWarning, Source: releaseNote("55568"), Explains: []string{autoSNIFlag},
		Summary: autoSNIFlag + " is gone, so originated TLS without an sni always takes one from the request.",
		Fix:     "Set sni in the DestinationRules that originate TLS, then remove the variable.",
		Match:   optOutsEnd(autoSNIFlag),
	},
)

// optOutsEnd reports deleted opt-outs that are in use, and what the changes behind them now hit.
func optOutsEnd(flags ...string) func(*Check) {
	return func(c *Check) {
		for _, older := range c.rules {
			flag := older.OptOut.Flag
			if !slices.Contains(flags, flag) {
				continue
			}
			setters := c.flagSetters(flag, older.OptOut.Value)
			if len(setters) == 0 {
				continue
			}
			gone := fmt.Sprintf("Istio %s no longer reads %s, so the change that it held back (%s) arrives now.", c.rule.minor(), flag, older.ID)
			again := newCheck(c.in, older, nil)
			again.gaps, again.deletedFlag = c.gaps, flag
			older.Match(again)
			findings := again.findings()
			// Where the upgrade crosses the older rule too, that rule names the objects.
			if len(findings) == 0 || older.crossed(c.FromVersion, c.To) {
				hit := Hit{Severity: api.SeverityWarning, Summary: gone, Objects: setters}
				if slices.ContainsFunc(findings, func(f api.Finding) bool { return f.Severity == api.SeverityBlocker }) {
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

// flagSetters returns what gives a variable of istiod or of proxies that value, today or on the new revision.
func (c *Check) flagSetters(flag string, value bool) []api.Object {
	var setters []api.Object
	for _, side := range []Settings{c.Running(), c.Planned()} {
		istiod, _ := side.IstiodEnv(flag)
		for _, setting := range append(side.ProxyEnv()[flag], istiod) {
			if setting.is(value) {
				setters = append(setters, setting.Ref)
			}
		}
	}
	return setters
}

// eachFlagSetter reports the flagSetters in the rule's own words.
func eachFlagSetter(flag string, value bool) func(*Check) {
	return func(c *Check) {
		for _, setter := range c.flagSetters(flag, value) {
			c.Found(setter)
		}
	}
}

// explained reports whether a rule of its own has something to say about a deleted variable.
func (c *Check) explained(flag string) bool {
	return slices.ContainsFunc(c.rules, func(rule Rule) bool {
		if !slices.Contains(rule.Explains, flag) || !rule.crossed(c.FromVersion, c.To) {
			return false
		}
		own := newCheck(c.in, rule, c.rules)
		rule.Match(own)
		return len(own.hits) > 0
	})
}
