package precheck

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func TestExitCodeAndGate(t *testing.T) {
	const blocked, person = api.OutcomeBlocked, api.OutcomeNeedsPerson
	ofMove := api.Finding{Severity: api.SeverityBlocker, Blocks: api.BlocksMove}
	failed := IstioctlFailed(errors.New("exit status 1"))
	for name, c := range map[string]struct {
		findings             []api.Finding
		onBlocker, onWarning int
		install, move        api.Outcome
	}{
		"note":            {[]api.Finding{{Severity: api.SeverityNote}}, 0, 0, "", ""},
		"warning":         {[]api.Finding{{Severity: api.SeverityWarning}}, 0, 3, "", ""},
		"blocks the move": {[]api.Finding{ofMove}, 3, 3, "", blocked},
		"blocks the install": {[]api.Finding{{Severity: api.SeverityBlocker, Blocks: api.BlocksInstall}}, 3, 3, blocked,
			blocked},
		"waived": {[]api.Finding{{Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Waived: true}}, 0, 0, "",
			""},
		"could be a warning": {[]api.Finding{{Severity: api.SeverityUnknown, CouldBe: api.SeverityWarning}}, 0, 5, "",
			""},
		"could block":         {[]api.Finding{failed}, 5, 5, person, person},
		"unknown and blocker": {[]api.Finding{failed, ofMove}, 3, 3, person, blocked},
	} {
		r := &api.PrecheckReport{Findings: c.findings}
		got := []any{
			ExitCode(r, api.SeverityBlocker), ExitCode(r, api.SeverityWarning), Gate(r, api.BlocksInstall),
			Gate(r, api.BlocksMove),
		}
		if diff := cmp.Diff([]any{c.onBlocker, c.onWarning, c.install, c.move}, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
