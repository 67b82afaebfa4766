package cmd

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

var update = flag.Bool("update", false, "rewrite the generated docs")

// generated fails unless a page of the docs has exactly this content.
func generated(t *testing.T, name, content string) {
	t.Helper()
	path := filepath.Join("..", "..", "docs", name)
	if *update {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile(path); err != nil || string(stored) != content {
		t.Errorf("docs/%s is stale; run make docs", name)
	}
}

func runPlugin(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	return Run(t.Context(), args, streams), out.String(), errOut.String()
}

func TestDocsOfTheRules(t *testing.T) {
	_, page, _ := runPlugin(t, "rules", "-o", "markdown")
	generated(t, "rules.md", page)
}

func TestRulesExplainsOneAndSuggestsForATypo(t *testing.T) {
	if code, out, _ := runPlugin(t, "rules", "webhook-dead"); code != 0 || !strings.Contains(out, "Fix: ") ||
		!strings.Contains(out, "every upgrade") {
		t.Errorf("exit %d:\n%s", code, out)
	}
	if code, _, errOut := runPlugin(t, "rules", "webhok-dead"); code != 1 ||
		!strings.Contains(errOut, "did you mean webhook-dead?") {
		t.Errorf("exit %d:\n%s", code, errOut)
	}
}
