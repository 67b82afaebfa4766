//go:build unix

package gate

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// shell runs a line in a process group of its own, so that all it has started ends with it.
func shell(ctx context.Context, line string) *exec.Cmd {
	command := exec.CommandContext(ctx, "sh", "-c", line)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command
}

// firstProgram matches a program that is written plainly, after any variables, and the script that a shell is given.
var firstProgram = regexp.MustCompile(
	`^\s*(?:\w+=[^\s"'$` + "`" + `\\;&|]*\s+)*([\w./+-]+)(?:$|[\s;&|]\s*([\w./][\w./+-]*)?)`,
)

// cannotRun says what is wrong with a line's syntax or its first program, or returns "".
func cannotRun(ctx context.Context, line, dir string) string {
	if exec.CommandContext(ctx, "sh", "-n", "-c", line).Run() != nil {
		return "sh finds a syntax error in it"
	}
	words := firstProgram.FindStringSubmatch(line)
	if words == nil || strings.Contains(words[0], "PATH=") {
		return ""
	}
	inDir := func(name string) string {
		if filepath.IsAbs(name) {
			return name
		}
		return cmp.Or(dir, ".") + "/" + name
	}
	switch program, script := words[1], words[2]; {
	case strings.Contains(program, "/"):
		return cannotExecute(inDir(program))
	case exec.CommandContext(ctx, "sh", "-c", `command -v -- "$0"`, program).Run() != nil:
		return program + " is not on PATH"
	case (program == "sh" || program == "bash") && script != "" && strings.HasSuffix(line, script):
		if _, err := os.Stat(inDir(script)); err != nil {
			return err.Error()
		}
	}
	return ""
}

func cannotExecute(path string) string {
	if _, err := exec.LookPath(path); err != nil {
		return path + ": " + errors.Unwrap(err).Error()
	}
	file, err := os.Open(path)
	if err != nil {
		return "" // A program need not be readable.
	}
	defer file.Close()
	first, _ := bufio.NewReader(file).ReadSlice('\n')
	if bytes.HasPrefix(first, []byte("#!")) && bytes.HasSuffix(first, []byte("\r\n")) {
		return path + " has CRLF line endings, so its interpreter is not found"
	}
	return ""
}
