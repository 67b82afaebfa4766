// Package guide walks an operator through an upgrade. It runs the same functions as the single
// commands, and keeps no state of its own, so it can pick up wherever an upgrade stands.
package guide

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/report"
)

// Guide is one sitting at a terminal.
type Guide struct {
	// Clusters has one session, or those of --contexts.
	Clusters app.Fleet
	// Command holds the flags, for every step.
	Command app.Command
	// FlagsFor repeats those of the guide's flags that a command line takes too.
	FlagsFor func(command string) string
	Printer  *report.Printer
	// Twin holds the programs for a preview before the install.
	Twin live.TwinTools
	// ReadOverlay reads a file as -f does.
	ReadOverlay func(path string, into *app.Command) error
	// Ask returns the next line that the operator types.
	Ask func(ctx context.Context, question string) (string, error)

	status     *api.StatusReport
	showStatus func(*report.Printer) error
	// goal holds the flags as they are for the last hop, while Command has those of an earlier one.
	goal *app.Command
	// answered holds the flags that answers stand for.
	answered string
	// askedForOverlay is set once that question needs no asking.
	askedForOverlay bool
	// previewed is set once the operator has seen the proxy diff of the whole mesh.
	previewed bool
	// goingBack is set while the question is whether to roll back.
	goingBack bool
	// mayTwin is set while the question is whether to install.
	mayTwin  bool
	exitCode int
}

// The operator's answers that end a step.
var (
	errQuit     = errors.New("quit")
	errRollBack = errors.New("roll back")
)

// Run returns the exit code of the last command that it ran.
func (g *Guide) Run(ctx context.Context) (exitCode int, err error) {
	if err := g.readStatus(ctx); err != nil {
		return 0, err
	}
	if err := g.showStatus(g.Printer); err != nil {
		return 0, err
	}
	if history := g.status.History; g.underWay() && len(history) > 0 {
		last := history[len(history)-1]
		g.Printer.Explain("", fmt.Sprintf("An upgrade to %s is under way; %s last ran %s. "+
			"The guide goes on from there.", g.status.To, last.User, last.Command), "")
	}
	if g.underWay() {
		g.joinHop()
	}
	for {
		err := g.step(ctx)
		if errors.Is(err, errRollBack) {
			err = g.rollBack(ctx)
		}
		switch {
		case errors.Is(err, errQuit):
			g.farewell()
			return g.exitCode, nil
		case err != nil:
			return 0, err
		}
		began := g.underWay()
		if err := g.readStatus(ctx); err != nil {
			return 0, err
		}
		if began && !g.underWay() && !g.nextHop() {
			return g.exitCode, nil
		}
	}
}

func (g *Guide) step(ctx context.Context) error {
	phase := g.status.Phase
	switch next := phases.RowOf(phase).Next; {
	case next == "":
		return g.begin(ctx)
	case next == phases.Canary:
		return g.install(ctx)
	case next == phases.Rollback:
		return errRollBack
	case phase == api.PhaseFinalizing, next == phases.Finalize && g.onOld() == 0 && g.status.Wave == nil:
		return g.finalize(ctx)
	case !g.previewed:
		return g.preview(ctx)
	case phase == api.PhaseCanary && g.onNew() == 0 && g.onOld() > 0:
		return g.tryNamespace(ctx)
	}
	return g.wave(ctx)
}

func (g *Guide) underWay() bool { return phases.RowOf(g.status.Phase).Next != "" }

func (g *Guide) users(revision string) int {
	for _, r := range g.status.Revisions {
		if r.Name == revision {
			return r.Proxies + len(r.Tags)
		}
	}
	return 0
}

// onOld counts the proxies and tags of the old revision, and onNew those of the new one.
func (g *Guide) onOld() int { return g.users(g.status.FromRevision) }
func (g *Guide) onNew() int { return g.users(g.status.ToRevision) }

// withoutNext leaves out what the guide says itself.
func withoutNext(status *api.StatusReport) *api.StatusReport {
	shown := *status
	shown.Next, shown.Advice = "", nil
	return &shown
}

// announce says what a step does, and gives the command line that would do the same.
func (g *Guide) announce(title, text, command string) {
	if strings.Contains(command, " --to ") {
		command += g.answered
	}
	g.Printer.Explain(title, text, command+g.FlagsFor(command))
}

func (g *Guide) farewell() {
	if g.underWay() {
		g.Printer.Explain("", "The upgrade stays where it is, and can be picked up from any machine.", "guide")
	} else {
		g.Printer.Explain("", "No upgrade is under way.", "")
	}
}

// offer asks how to go on, until the answer is to continue (nil), to roll back or to quit.
func (g *Guide) offer(ctx context.Context, action string, details func() error) error {
	return g.offerOn(ctx, action, g.status.Cluster, details)
}

func (g *Guide) offerOn(ctx context.Context, action, cluster string, details func() error) error {
	choices := "[c]ontinue, [d]etails, [r]oll back, [q]uit"
	canRollBack := g.underWay() && g.status.Phase != api.PhaseFinalizing && !g.goingBack
	if !canRollBack {
		choices = "[c]ontinue, [d]etails, [q]uit"
	}
	if g.mayTwin {
		choices = "[p]review first, " + choices
	}
	for {
		answer, err := g.ask(ctx, action+" on "+cluster+"?\n"+choices+":")
		switch answer = strings.ToLower(answer); {
		case err != nil:
			return err
		case answer == "c", answer == "continue", answer == "y", answer == "yes":
			return nil
		case answer == "q", answer == "quit", answer == "n", answer == "no":
			return errQuit
		case canRollBack && (answer == "r" || answer == "roll back" || answer == "rollback"):
			return errRollBack
		case g.mayTwin && (answer == "p" || answer == "preview"):
			if details, err = g.previewOnTwins(ctx); err != nil {
				return err
			}
		case answer == "d", answer == "details":
			if err := details(); err != nil {
				return err
			}
		}
	}
}
