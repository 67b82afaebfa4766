package policy

import (
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func TestBadOptionsNameTheirFlag(t *testing.T) {
	for flag, options := range map[string]record.Options{
		"--waves":           {Waves: new("150%")},
		"--strategy":        {Strategy: new("fast")},
		"--on-failure":      {OnFailure: new("ignore")},
		"--skip-gates":      {Skip: &[]string{step.GateReady}},
		"--require-traffic": {Skip: &[]string{step.GateTraffic}, RequireTraffic: new(true)},
	} {
		if err := Check(options); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("error = %v, want one about %s", err, flag)
		}
	}
}
