package cmd

import (
	"slices"
	"strings"
	"testing"
)

func TestCompletionWithoutACluster(t *testing.T) {
	t.Setenv("KUBECONFIG", t.TempDir()+"/absent")
	for line, want := range map[string][]string{
		"pro":                                    {"promote", "proxy-diff"},
		"precheck --to 1.3":                      {"1.32", "1.31", "1.30"},
		"precheck --fail-on w":                   {"warning"},
		"proxy-diff --fail-on h":                 {"high"},
		"precheck -o j":                          {"json", "junit"},
		"status -o j":                            {"json"},
		"rules webhook-de":                       {"webhook-dead"},
		"promote --waive not-seen,webhook-de":    {"not-seen,webhook-dead"},
		"promote --on-failure rollback":          {"rollback-wave", "rollback-all"},
		"canary --namespaces s":                  nil,
		"promote --from-revision 1 --strategy r": {"relabel"},
	} {
		code, out, _ := runPlugin(t, append([]string{"__completeNoDesc"}, strings.Fields(line)...)...)
		if got := strings.Fields(out); code != 0 || !slices.Equal(got[:len(got)-1], want) {
			t.Errorf("%s: exit %d with %q, want %q", line, code, got, want)
		}
	}
}
