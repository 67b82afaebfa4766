package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

// runsK9sShortcuts runs each one as k9s does, which replaces its variables as text in every argument.
func (m *machine) runsK9sShortcuts(t *testing.T) {
	text, err := os.ReadFile("plugins.yaml")
	check(t, err)
	asJSON, err := yaml.YAMLToJSON(text)
	check(t, err)
	fitsSchema(t, m.tools.K9sSchema, asJSON)

	var file struct {
		Plugins map[string]struct {
			Command string
			Args    []string
		}
	}
	// The pager is the one thing that needs a person.
	check(t, errors.Join(yaml.Unmarshal(text, &file),
		os.WriteFile(filepath.Join(m.bin, "less"), []byte("#!/bin/sh\nexec cat\n"), 0o700)))
	context := strings.TrimSpace(m.Kubectl(t, "config", "current-context"))
	cases := map[string]struct{ selected, says string }{
		"meshupgrade-status":                {says: m.newRevision},
		"meshupgrade-precheck":              {says: "rules passed"},
		"meshupgrade-proxy-diff-pod":        {"ledger-0", "1 workload"},
		"meshupgrade-proxy-diff-deployment": {"checkout", "1 workload"},
	}
	equal(t, "shortcuts", len(file.Plugins), len(cases))
	for name, c := range cases {
		shortcut := file.Plugins[name]
		variables := strings.NewReplacer("$NAMESPACE", shop.ByInjection, "$NAME", c.selected, "$CONTEXT", context)
		for i, arg := range shortcut.Args {
			shortcut.Args[i] = variables.Replace(arg)
		}
		cmd := m.command(t, shortcut.Command, shortcut.Args...)
		cmd.Stdin = strings.NewReader(m.Programs.VersionNew + "\n")
		finish(t, cmd).succeeds().says(c.says)
	}
}
