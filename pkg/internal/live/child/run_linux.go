package child

import (
	"os/exec"
	"runtime"
	"syscall"
)

// RunTied runs a command made with a context. It dies with the plugin, so that none goes on without it.
func RunTied(command *exec.Cmd) error {
	// The signal follows the thread that started the child, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// In a group of its own, the child is spared the terminal's Ctrl-C: the plugin decides when it stops.
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	// The program may be a script that starts the real one.
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command.Run()
}
