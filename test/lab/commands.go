package lab

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// capture returns a command's standard output, or an error with all that it printed.
func capture(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout), nil
}

func (l *Lab) run(ctx context.Context, program string, args ...string) error {
	_, err := capture(l.Command(ctx, program, args...))
	return err
}

func (l *Lab) apply(ctx context.Context, manifest string) error {
	cmd := l.Command(ctx, l.Programs.Kubectl, "apply", "-f", "-")
	cmd.Stdin = strings.NewReader(manifest)
	_, err := capture(cmd)
	return err
}
