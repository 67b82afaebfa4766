// Command kubectl-meshupgrade is the kubectl plugin that upgrades Istio by canary revision.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/cmd"
)

func main() { os.Exit(run()) }

func run() int {
	if os.Getenv("GOGC") == "" {
		// Most of each page that is read is garbage at once, so collecting sooner lowers the peak for little work.
		debug.SetGCPercent(30)
		// This is never touched, and so takes no memory. It spares a small heap a collection every few megabytes.
		defer runtime.KeepAlive(make([]byte, 32<<20))
	}
	stops := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // It is under nohup.
		stops = append(stops, syscall.SIGHUP)
	}
	// A reader that goes away, as head does, must not end a run between two writes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), stops...)
	// The first signal stops at a safe point; a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	return cmd.Run(ctx, os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr})
}
