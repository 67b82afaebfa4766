//go:build !linux

package child

import "os/exec"

// RunTied just runs the command: only Linux can tie a child's life to its parent's.
func RunTied(command *exec.Cmd) error { return command.Run() }
