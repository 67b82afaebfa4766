package cmd

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestHelpListsEveryFlagThatWorksWithinTheWidth(t *testing.T) {
	for _, cmd := range newRoot().Commands() {
		code, out, _ := runPlugin(t, cmd.Name(), "--help")
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if listed := regexp.MustCompile(`(?m)^ +(-\w, )?--` + flag.Name + ` `).
				MatchString(out); listed == flag.Hidden {
				t.Errorf("%s: --%s is listed: %t", cmd.Name(), flag.Name, listed)
			}
		})
		for line := range strings.Lines(out) {
			if len(line) > 101 && !strings.Contains(cmd.Example+"\n", line) {
				t.Errorf("%s: too wide: %s", cmd.Name(), line)
			}
		}
		if code != 0 || strings.Contains(out, "--tls-server-name") || !strings.Contains(out, "--config ") {
			t.Errorf("%s: exit %d:\n%s", cmd.Name(), code, out)
		}
	}
}
