//go:build unix

package main

import (
	"context"
	"os"
	"os/exec"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

func (b *bench) startup(ctx context.Context) error {
	programs, err := lab.Prepare(ctx, os.Stderr)
	if err != nil {
		return err
	}
	timed := func(program string, args ...string) func() (cost, error) {
		return func() (cost, error) {
			spent, _, err := measure(exec.CommandContext(ctx, program, args...))
			return spent, err
		}
	}
	costs, err := medians(b.runs, timed(b.plugin, "version"), timed(b.plugin, "__complete", "rules", ""),
		timed(programs.Kubectl, "version", "--client"))
	if err == nil {
		b.add(row{"version", "ms", "kubectl version --client", costs[0].seconds * 1000, costs[2].seconds * 1000, 1})
		b.add(row{"completion", "ms", "kubectl version --client", costs[1].seconds * 1000, costs[2].seconds * 1000, 1})
	}
	return err
}
