package cmd

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func TestBadGateFlagsAreRefusedWithoutACluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	for flags, says := range map[string]string{
		"--skip-gates ready":                     `"ready" cannot be skipped`,
		"--max-error-increase -1":                "from 0 to 100",
		"--max-error-increase 101":               "from 0 to 100",
		"--max-error-increase NaN":               "from 0 to 100",
		"--min-requests 0":                       "1 or more",
		"--prometheus-query up":                  "needs --prometheus",
		"--require-traffic --skip-gates traffic": "needs the traffic gate",
		"--soak -1s":                             "cannot be negative",
		"--on-failure retry":                     "rollback-wave, rollback-all and halt",
		"--gate-command=":                        "--gate-command is empty",
		"--prometheus=":                          "--prometheus is empty",
	} {
		for _, command := range []string{"canary --to 1.32.0", "promote"} {
			var out bytes.Buffer
			streams := genericiooptions.IOStreams{In: strings.NewReader(""), Out: &out, ErrOut: &out}
			if exit := Run(t.Context(), strings.Fields(command+" --yes "+flags), streams); exit != api.ExitError ||
				!strings.Contains(out.String(), says) {
				t.Errorf("%s %s: exit %d, want 1 saying %q:\n%s", command, flags, exit, says, &out)
			}
		}
	}
}
