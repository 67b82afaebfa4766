package cmd

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func lists(help, flag string) bool {
	return regexp.MustCompile(`(?m)^ {2}(-\w, | {4})--` + flag + ` `).MatchString(help)
}

func TestHelpListsEveryFlagThatWorks(t *testing.T) {
	for _, cmd := range newRoot().Commands() {
		code, out, _ := runPlugin(t, cmd.Name(), "--help")
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if listed := lists(out, flag.Name); listed == flag.Hidden {
				t.Errorf("%s: --%s is listed: %t", cmd.Name(), flag.Name, listed)
			}
		})
		narrows := slices.Contains([]string{"status", "precheck", "proxy-diff"}, cmd.Name())
		if lists(out, "namespace") != narrows {
			t.Errorf("%s: -n must be listed: %t", cmd.Name(), narrows)
		}
		if code != 0 || strings.Contains(out, "--tls-server-name") {
			t.Errorf("%s: exit %d:\n%s", cmd.Name(), code, out)
		}
	}
}

func TestHelpLeavesOutWhatDoesNothing(t *testing.T) {
	for name, idle := range map[string]string{
		"rules": "istio-namespace", "version": "istio-namespace color", "snapshot": "istio-namespace color output",
		"guide": "namespaces tags yes expect-plan stop-after", "finalize": "soak evict istioctl", "rollback": "soak",
	} {
		cmd, _, _ := newRoot().Find([]string{name})
		help := helpText(cmd, 80)
		for flag := range strings.FieldsSeq(idle) {
			if lists(help, flag) || cmd.Flag(flag) == nil {
				t.Errorf("%s must take --%s, and not list it", name, flag)
			}
		}
		if !lists(help, "config") || strings.Contains(help, "kubectl's flags") == (name == "rules" ||
			name == "version") ||
			name == "guide" && strings.Contains(help, "json") {
			t.Errorf("%s:\n%s", name, help)
		}
	}
}

func TestHelpFitsTheTerminal(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		for _, width := range []int{60, 80, 100} {
			help := helpText(cmd, width)
			for line := range strings.SplitSeq(help, "\n") {
				if len(line) > width {
					t.Errorf("%s: wider than %d: %s", cmd.Name(), width, line)
				}
			}
			pasted := strings.ReplaceAll(help, " \\\n    ", " ")
			for line := range strings.Lines(cmd.Example) {
				if !strings.HasPrefix(line, "  #") && !strings.Contains(pasted, line) {
					t.Errorf("%s: at %d columns, this is another command: %s", cmd.Name(), width, line)
				}
			}
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(newRoot())
}
