package precheck

import (
	"cmp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

var mildestFirst = []api.Severity{api.SeverityNote, api.SeverityWarning, api.SeverityUnknown, api.SeverityBlocker}

func rank(severity api.Severity) int { return slices.Index(mildestFirst, severity) }

// weight is the rank that a finding counts with: a waived one counts for nothing.
func weight(f api.Finding) int {
	if f.Waived {
		return rank(f.Severity) - len(mildestFirst)
	}
	return rank(f.Severity)
}

func worstFirst(a, b api.Finding) int {
	return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Summary, b.Summary))
}

// verdict takes findings that are sorted worst first.
func verdict(findings []api.Finding) api.Verdict {
	if len(findings) == 0 || findings[0].Waived {
		return api.VerdictPass
	}
	switch findings[0].Severity {
	case api.SeverityBlocker:
		return api.VerdictBlocked
	case api.SeverityUnknown:
		return api.VerdictUnknown
	case api.SeverityWarning:
		return api.VerdictWarn
	default:
		return api.VerdictPass
	}
}

// ExitCode is 3 if a finding reaches failOn, and otherwise 5 if something unseen could have.
// An empty failOn means blocker.
func ExitCode(r *api.PrecheckReport, failOn api.Severity) int {
	return cmp.Or(judge(r, cmp.Or(failOn, api.SeverityBlocker), func(api.Finding) bool { return true }),
		api.OutcomeDone).ExitCode()
}

// Gate returns "" if the stage may begin, and otherwise the outcome to stop with.
// What blocks the install also blocks the move.
func Gate(r *api.PrecheckReport, stage api.Blocks) api.Outcome {
	return judge(r, api.SeverityBlocker, func(f api.Finding) bool {
		return stage != api.BlocksInstall || f.Blocks == api.BlocksInstall
	})
}

func judge(r *api.PrecheckReport, failOn api.Severity, applies func(api.Finding) bool) api.Outcome {
	var outcome api.Outcome
	for _, f := range r.Findings {
		switch {
		case f.Waived || !applies(f):
		case f.Severity != api.SeverityUnknown:
			if rank(f.Severity) >= rank(failOn) {
				return api.OutcomeBlocked
			}
		case failOn == api.SeverityUnknown || rank(cmp.Or(f.CouldBe, api.SeverityBlocker)) >= rank(failOn):
			outcome = api.OutcomeNeedsPerson
		}
	}
	return outcome
}

// LosesSettings reports whether the new revision lacks something of the old one's that stops a move.
func LosesSettings(r *api.PrecheckReport) bool {
	return slices.ContainsFunc(r.Findings, func(f api.Finding) bool {
		return strings.HasPrefix(f.Rule, "overlay-") && !f.Waived && f.Severity == api.SeverityBlocker
	})
}
