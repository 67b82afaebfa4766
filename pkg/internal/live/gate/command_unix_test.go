//go:build unix

package gate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func TestACommandThatCannotRunIsFoundWithoutRunningIt(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"smoke.sh": "#!/bin/sh\ntouch ran\n", "crlf.sh": "#!/bin/sh\r\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "plain.sh"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"./smoke.sh --all": "", "A=1 ./smoke.sh": "", "sh plain.sh": "", "cd sub && ./other.sh": "", `"$TEST"`: "",
		"if true; then exit 1; fi": "", "PATH=bin smoke": "", "sh -c true": "",
		"./smok.sh": "no such file", "A=1 ./smok.sh; true": "no such file", "sh smok.sh": "no such file",
		"./plain.sh": "permission denied", "./crlf.sh": "CRLF", "smoke.sh": "not on PATH", "echo 'a": "syntax",
	} {
		err := CheckCommand(t.Context(), step.Gates{Command: line, CommandDir: dir})
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
		t.Error("the command was run")
	}
}
