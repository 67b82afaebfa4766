package proxydiff

import (
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// UnknownPreviews is the waiver that accepts the workloads which could not be previewed.
const UnknownPreviews = "proxy-diff:unknown"

// Judge returns the exit code that a proxy diff calls for, and sets its Next. The record may be nil.
func Judge(report *api.ProxyDiffReport, failOn api.Risk, given []string, r *record.Record) int {
	accepted := slices.Contains(given, UnknownPreviews)
	if r != nil && slices.Contains(r.Waivers, UnknownPreviews) {
		accepted = accepted || r.Covered == nil || !slices.ContainsFunc(report.Unknown, func(p api.Problem) bool {
			return !slices.Contains(r.Covered[UnknownPreviews], p.Object)
		})
	}
	code := ExitCode(report, failOn)
	switch {
	case code == api.ExitBlocked:
		report.Next = "fix the causes, or accept a change with --waive proxy-diff:ID"
	case code == api.ExitNeedsPerson && accepted:
		code = api.ExitOK
	case code == api.ExitNeedsPerson:
		report.Next = "see to what was not previewed, or accept it with --waive " + UnknownPreviews
	}
	return code
}
