package lab_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

const victimDir = "MESHUPGRADE_LAB_VICTIM_DIR"

func TestKilledTestLeavesNoProcess(t *testing.T) {
	if dir := os.Getenv(victimDir); dir != "" {
		// This is the copy that gets killed. Its input stays open for as long as the original lives.
		lab.NewWithOptions(t, lab.Options{Dir: dir})
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	if _, err := lab.Prepare(t.Context(), os.Stderr); err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(t.TempDir(), "lab")
	victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimDir+"="+dir)
	if _, err := victim.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := victim.Start(); err != nil {
		t.Fatal(err)
	}
	awaitProcesses := func(count int) {
		lab.Eventually(t, func() error {
			if running := processesUsing(t, dir); len(running) != count {
				return fmt.Errorf("want %d processes, found %q", count, running)
			}
			return nil
		})
	}
	awaitProcesses(3)
	if err := victim.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = victim.Wait() // It reports the kill.
	awaitProcesses(0)
}
