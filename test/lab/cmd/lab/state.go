//go:build unix

package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// stateDir is the .lab folder. The background process holds a lock on the pid
// file for as long as it lives, so a pid left by a dead lab is never signalled.
type stateDir string

func (s stateDir) pidFile() string { return filepath.Join(string(s), "pid") }
func (s stateDir) envFile() string { return filepath.Join(string(s), "env") }
func (s stateDir) logFile() string { return filepath.Join(string(s), "lab.log") }

var errRunning = errors.New("a lab is running")

// claim returns the pid file, locked and emptied, or errRunning.
func (s stateDir) claim() (*os.File, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(s.pidFile(), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = errRunning
	} else if err == nil {
		err = file.Truncate(0)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// pid returns the background process's id, which is missing until that process has written it.
func (s stateDir) pid() (int, bool) {
	content, err := os.ReadFile(s.pidFile())
	if err != nil {
		return 0, false
	}
	pid, err := strconv.Atoi(string(content))
	return pid, err == nil && pid > 1
}

// ready reports whether the env file exists; it appears when the cluster is ready.
func (s stateDir) ready() bool {
	_, err := os.Stat(s.envFile())
	return err == nil
}

func (s stateDir) writeEnv(env []string) error {
	partial := s.envFile() + ".partial"
	if err := os.WriteFile(partial, []byte(envScript(env)), 0o600); err != nil {
		return err
	}
	return os.Rename(partial, s.envFile())
}

// envScript renders variables for a POSIX shell. PATH keeps the value of the shell that sources it.
func envScript(env []string) string {
	var script strings.Builder
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		suffix := ""
		if name == "PATH" {
			value, suffix = filepath.SplitList(value)[0], `:"$PATH"`
		}
		script.WriteString("export " + name + "='" + strings.ReplaceAll(value, "'", `'\''`) + "'" + suffix + "\n")
	}
	return script.String()
}
