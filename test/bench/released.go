//go:build unix

package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// yardstick is the commit whose offline precheck the target is set against.
const yardstick = "65649f5"

func buildYardstick(ctx context.Context, dir string) (program string, err error) {
	archive, program := filepath.Join(dir, "source.tar"), filepath.Join(dir, "yardstick")
	for _, line := range [][]string{
		{"git", "archive", "-o", archive, "--prefix", "source/", yardstick},
		{"tar", "-xf", archive, "-C", dir},
		{"go", "build", "-C", filepath.Join(dir, "source"), "-o", program, "./cmd/kubectl-meshupgrade"},
	} {
		if output, err := exec.CommandContext(ctx, line[0], line[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("building commit %s from the clone's history: %w\n%s", yardstick, err, output)
		}
	}
	return program, nil
}
