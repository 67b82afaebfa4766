//go:build unix

package gate

import (
	"context"
	"os/exec"
	"syscall"
)

// shell runs a line in a process group of its own, so that all it has started ends with it.
func shell(ctx context.Context, line string) *exec.Cmd {
	command := exec.CommandContext(ctx, "sh", "-c", line)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command
}
