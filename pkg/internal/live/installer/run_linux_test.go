package installer

import (
	"testing"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

func TestPrecheckTellsWarningsFromFailures(t *testing.T) {
	for name, tt := range map[string]struct {
		script, wantErr string
		wantMessages    int
	}{
		"clean":   {script: `echo fine >&2; test -z "$ISTIOCTL_ISTIONAMESPACE"`},
		"warning": {script: `echo log line; echo '[{"code":"IST0168","level":"Warning"}]'; exit 1`, wantMessages: 1},
		"failure": {
			script:  `echo 'Error: no cluster' >&2; exit 1`,
			wantErr: "istioctl x precheck failed (exit status 1): no cluster",
		},
		"unreadable": {script: `echo '[{"code"'`, wantErr: "cannot read the answer"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("ISTIOCTL_ISTIONAMESPACE", "elsewhere")
			messages, err := scriptedIstioctl(t, 31, tt.script).Precheck(t.Context(), release.Version{}, "mesh")
			if tt.wantErr != "" {
				wantError(t, err, tt.wantErr)
			} else if err != nil || len(messages) != tt.wantMessages {
				t.Errorf("Precheck = %v, %v, want %d messages", messages, err, tt.wantMessages)
			}
		})
	}
}

func TestAPrecheckThatNeverAnswersIsEnded(t *testing.T) {
	defer func(limit time.Duration) { precheckLimit = limit }(precheckLimit)
	precheckLimit = time.Millisecond
	_, err := scriptedIstioctl(t, 31, "exec sleep 3600").Precheck(t.Context(), release.Version{}, "mesh")
	wantError(t, err, "gave no answer")
}
