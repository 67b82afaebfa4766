//go:build unix

// Command lab runs a lab cluster in the background, for use from a shell.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/programs"
)

const usage = `usage: lab COMMAND

  up [-max-proxies N]  start an empty cluster in the background and write .lab/env
  up -mesh TOPOLOGY    the same with a mesh of two clusters: multi-primary or primary-remote
  down                 stop it and drop its state
  prepare              only build the programs`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New(usage)
	}
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	maxProxies := flags.Int("max-proxies", lab.DefaultMaxProxies, "simulated proxies alive at once; negative for none")
	mesh := flags.String("mesh", "", "start a mesh of two clusters: multi-primary or primary-remote")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	topology := lab.Topology(*mesh)
	if flags.NArg() > 0 || !slices.Contains([]lab.Topology{"", lab.MultiPrimary, lab.PrimaryRemote}, topology) {
		return errors.New(usage)
	}
	root, err := programs.RepoRoot()
	if err != nil {
		return err
	}
	state := stateDir(filepath.Join(root, ".lab"))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch args[0] {
	case "up":
		return up(ctx, state, args[1:])
	case "down":
		return down(ctx, state)
	case "prepare":
		_, err := lab.Prepare(ctx, os.Stderr)
		return err
	case serveCommand:
		return serve(ctx, state, *maxProxies, topology)
	}
	return errors.New(usage)
}
