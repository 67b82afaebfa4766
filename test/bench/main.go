//go:build unix

// Command bench measures the plugin against its peers on the lab. docs/benchmarks.md gives the method.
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
	"strings"
	"syscall"
	"text/tabwriter"
)

// bench holds the settings, and the rows measured so far.
type bench struct {
	plugin string
	// runs is for commands that take seconds, and slowRuns for those that take minutes.
	runs, slowRuns int
	// deployments is the size of the large mesh, and sample how many of them a slow peer is timed on.
	deployments, sample int
	rows                []row
	// upgrading is the mesh that the last two suites share.
	upgrading *largeMesh
}

// row compares one figure with its peer's. It meets its target if ours/peer is at most limit.
type row struct {
	what, unit, peerName string
	ours, peer, limit    float64
}

type suite struct {
	name string
	run  func(*bench, context.Context) error
}

var suites = []suite{
	{"startup", (*bench).startup},
	{"read", (*bench).read},
	{"contexts", (*bench).contexts},
	{"twin", (*bench).twin},
	{"proxy-diff", (*bench).proxyDiff},
	{"promote", (*bench).promote},
}

func main() {
	if len(os.Args) > 2 && os.Args[1] == stopwatchArgument {
		os.Exit(stopwatch(os.Args[2:]))
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	b := &bench{}
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	only := flag.String("only", strings.Join(names, ","), "suites to run")
	short := flag.Bool("short", false, "the same ratios from fewer runs, with slow peers timed on a sample")
	flag.IntVar(&b.deployments, "deployments", 1000, "Deployments and Services in the large mesh")
	flag.Parse()
	if b.runs, b.slowRuns, b.sample = 5, 3, b.deployments; *short {
		b.runs, b.slowRuns, b.sample = 3, 1, max(1, b.deployments/10)
	}
	chosen := strings.Split(*only, ",")
	unknown := func(name string) bool { return !slices.Contains(names, name) }
	if flag.NArg() != 1 || slices.ContainsFunc(chosen, unknown) {
		return fmt.Errorf("usage: bench [-only %s] [flags] PLUGIN", strings.Join(names, ","))
	}
	if b.plugin, err = filepath.Abs(flag.Arg(0)); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, s := range suites {
		if err == nil && slices.Contains(chosen, s.name) {
			say("suite %s", s.name)
			err = s.run(b, ctx)
		}
	}
	if b.upgrading != nil {
		b.upgrading.Stop()
	}
	return errors.Join(err, b.print())
}

func (b *bench) add(r row) {
	say("%s: %.3g %s against %.3g", r.what, r.ours, r.unit, r.peer)
	b.rows = append(b.rows, r)
}

func (b *bench) print() error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WHAT\tOURS\tAGAINST\t\tRATIO\tTARGET\t")
	for _, r := range b.rows {
		target, verdict := "-", ""
		if r.limit > 0 {
			target, verdict = fmt.Sprintf("%.3gx", r.limit), "met"
			if r.ours > r.peer*r.limit {
				verdict = "MISSED"
			}
		}
		fmt.Fprintf(table, "%s\t%.4g %s\t%.4g %s\t%s\t%.2fx\t%s\t%s\n",
			r.what, r.ours, r.unit, r.peer, r.unit, r.peerName, r.ours/r.peer, target, verdict)
	}
	return table.Flush()
}

func say(format string, args ...any) { fmt.Fprintf(os.Stderr, "bench: "+format+"\n", args...) }
