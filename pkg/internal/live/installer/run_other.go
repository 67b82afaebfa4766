//go:build !linux

package installer

import "os/exec"

// runTied just runs the command: only Linux can tie a child's life to its parent's.
func runTied(command *exec.Cmd) error { return command.Run() }
