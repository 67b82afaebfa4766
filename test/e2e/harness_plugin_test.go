package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// plugin is the path of the binary under test.
var plugin string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// buildAndRun runs the tests in the root of the repository, where the examples' paths start.
func buildAndRun(m *testing.M) error {
	if err := os.Chdir(filepath.Join("..", "..")); err != nil {
		return err
	}
	// On this day the lab's versions were supported, and the facts about them new.
	if err := os.Setenv("MESHUPGRADE_TODAY", "2026-11-20"); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "e2e")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	plugin = filepath.Join(dir, "kubectl-meshupgrade")
	output, err := exec.Command("go", "build", "-o", plugin, "./cmd/kubectl-meshupgrade").CombinedOutput()
	if err != nil {
		return fmt.Errorf("building the plugin: %w\n%s", err, output)
	}
	m.Run()
	return nil
}

// result is how one run of the plugin ended.
type result struct {
	t              *testing.T
	code           int
	stdout, stderr string
}

// run runs the plugin with exactly these arguments and no terminal. The test's log gets all it prints.
func (c *cluster) run(t *testing.T, args ...string) result {
	t.Helper()
	return finish(t, c.Command(t.Context(), plugin, args...))
}

// finish runs any program to its end.
func finish(t *testing.T, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		t.Fatal(err)
	}
	r := result{t: t, code: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
	t.Logf("$ %s %s\n%s%s[exit %d]", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), r.stderr,
		r.stdout, r.code)
	return r
}

// write runs a writing command unattended with the new istioctl. Flags in args win over those defaults.
func (c *cluster) write(t *testing.T, command string, args ...string) result {
	t.Helper()
	defaults := []string{command, "--istioctl", c.Programs.IstioctlNew, "--yes", "--soak", "0s", "--timeout", "2m"}
	return c.run(t, append(defaults, args...)...)
}

// exits ends the test unless the plugin exited with code.
func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("exit code = %d, want %d", r.code, code)
	}
	return r
}

func (r result) succeeds() result {
	r.t.Helper()
	return r.exits(api.ExitOK)
}

// says fails the test unless the plugin printed each of the texts, on either stream.
func (r result) says(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			r.t.Errorf("the output lacks %q", text)
		}
	}
	return r
}

// plans fails the test unless the run was a --dry-run -o json that has something to do.
func (r result) plans() {
	r.t.Helper()
	report := decode[api.RunReport](r.succeeds())
	if report.Outcome != api.OutcomePlanned || report.Plan == nil || len(report.Plan.Stages) == 0 {
		r.t.Errorf("outcome %q with plan %v, want a plan", report.Outcome, report.Plan)
	}
}

// decode reads the output of -o json, which must be exactly one document with only T's fields, and fit the
// published schema.
func decode[T any](r result) T {
	r.t.Helper()
	var document T
	decoder := json.NewDecoder(strings.NewReader(r.stdout))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&document); err != nil {
		r.t.Fatalf("stdout is not a %T: %v", document, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		r.t.Fatal("stdout holds more than one JSON document")
	}
	fitsSchema(r.t, "docs/schema.json", []byte(r.stdout))
	return document
}
