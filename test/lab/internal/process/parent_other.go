//go:build !linux

package process

import "syscall"

// Only Linux has a parent-death signal. Elsewhere children share the parent's
// process group, so at least an interrupt from the terminal reaches them.
func dieWithParent() *syscall.SysProcAttr { return nil }
