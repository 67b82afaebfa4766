package guide

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
)

// ask takes the end of input for quitting.
func (g *Guide) ask(ctx context.Context, question string) (string, error) {
	answer, err := g.Ask(ctx, question)
	if errors.Is(err, io.EOF) {
		return "", errQuit
	}
	return answer, err
}

// askFor returns the answer, or the suggestion for an empty one.
func (g *Guide) askFor(ctx context.Context, what, suggestion string) (string, error) {
	question := what + " on " + g.status.Cluster + ", or q to quit"
	if suggestion != "" {
		question += " [" + suggestion + "]"
	}
	answer, err := g.ask(ctx, question+":")
	if answer == "q" {
		return "", errQuit
	}
	return cmp.Or(answer, suggestion), err
}

func (g *Guide) begin(ctx context.Context) (err error) {
	if err := g.chooseTarget(ctx); err != nil {
		return err
	}
	if g.Command.Target, err = g.Clusters[0].ExactTarget(ctx, g.Command); err != nil {
		return err
	}
	g.announce("Step 1 of 6: check", "This looks for what the upgrade would break. It changes nothing.",
		"precheck"+g.targetFlags())
	found, findings, err := g.precheck(ctx)
	if err != nil {
		return err
	}
	if err := found.show(g.Printer); err != nil {
		return err
	}
	details := func() error { return found.show(g.Printer.Wide()) }
	if g.exitCode = found.exitCode; findings == nil && g.exitCode != api.ExitOK {
		return g.offer(ctx, "Check again", details)
	} else if g.exitCode == api.ExitBlocked {
		g.Printer.Explain("", "Fix the blockers in another window and continue, "+
			"or quit and start the guide again with --waive RULE for those that you accept.", "")
		g.Printer.Remind(findings)
		return g.offer(ctx, "Check again", details)
	}
	g.exitCode = api.ExitOK
	if g.mayTwin = app.TwinsRunHere(); g.mayTwin {
		g.Printer.Explain("", "A preview shows what each proxy would get, and installs nothing.", "")
	}
	if findings != nil {
		g.Printer.Remind(findings)
	}
	err = g.offer(ctx, "Plan the install of Istio "+g.Command.To.String(), details)
	if g.mayTwin = false; err != nil {
		return err
	}
	return g.install(ctx)
}

func (g *Guide) targetFlags() string {
	if g.underWay() {
		return " --to " + g.status.To
	}
	return " --to " + g.Command.To.String()
}

func (g *Guide) install(ctx context.Context) error {
	command := "canary" + g.targetFlags()
	g.announce("Step 2 of 6: install",
		"This installs the new control plane beside the old one. No pod, tag or gateway moves.", command)
	options := g.commandFor(command)
	return g.write(ctx, "Install it", nil, options)
}

func (g *Guide) tryNamespace(ctx context.Context) error {
	suggestion, why := safestNamespace(g.status)
	if suggestion == "" {
		return g.wave(ctx)
	}
	g.Printer.Explain("Step 4 of 6: try one namespace",
		"Its pods restart with the new proxy and are watched; if they fare badly, they go back. "+why, "")
	namespace, err := g.askFor(ctx, "Namespace to move first", "")
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(g.status.Namespaces, func(n api.NamespaceStatus) bool {
		return n.Name == namespace && n.Proxies[g.status.FromRevision] > 0
	}) {
		g.Printer.Error(fmt.Errorf("no proxy of namespace %q is on %s; pick one from the table above", namespace,
			g.status.FromRevision))
		return nil
	}
	options := g.commandFor("canary --namespaces " + namespace)
	options.Namespaces, options.Options.Waves = []string{namespace}, nil
	g.announce("", "", options.Intent.Command)
	return g.write(ctx, "Move "+namespace, nil, options)
}

func (g *Guide) wave(ctx context.Context) error {
	options := g.commandFor("promote --step")
	options.Step = true
	g.announce("Step 5 of 6: move the rest", "This moves the next wave, and watches it. Gateways go last. "+
		"The old control plane stays as the way back.", options.Intent.Command)
	return g.write(ctx, "Move this wave", nil, options)
}

func (g *Guide) finalize(ctx context.Context) error {
	g.announce("Step 6 of 6: finalize", "This removes the old control plane, and with it the way back. "+
		"There is no hurry: you can quit, and do it in some days.", "finalize")
	typeName := func(plan *api.RunReport) error {
		old := plan.FromRevision
		for {
			answer, err := g.ask(ctx, fmt.Sprintf(
				"This removes revision %s from %s for good.\nType its name, or q to quit:", old, plan.Cluster))
			if err != nil || answer == old {
				return err
			}
			if answer == "q" {
				return errQuit
			}
		}
	}
	options := g.commandFor("finalize")
	return g.write(ctx, "Remove "+g.status.FromRevision, typeName, options)
}

func (g *Guide) rollBack(ctx context.Context) error {
	g.announce("Roll back", "This puts tags, labels, gateways and workloads back, and removes the new control plane.",
		"rollback")
	options := g.commandFor("rollback")
	g.goingBack = true
	defer func() { g.goingBack = false }()
	return g.write(ctx, "Roll back", nil, options)
}

// commandFor returns the guide's flags as the command that a line begins with.
func (g *Guide) commandFor(line string) app.Command {
	command := g.Command
	verb, _, _ := strings.Cut(line, " ")
	command.Verb, command.Intent.Command = phases.Verb(verb), line
	return command
}

// write runs a writing command, whose plan is followed by the guide's choices. If it does not succeed,
// the operator is asked before it is tried again.
func (g *Guide) write(
	ctx context.Context, action string, confirmAgain func(*api.RunReport) error, command app.Command,
) error {
	var shown *api.RunReport
	details := func() error {
		if shown == nil {
			return g.showStatus(g.Printer.Wide())
		}
		return g.Printer.Details(shown)
	}
	// An answer that ends the step stands for the clusters that follow too.
	var declined error
	for _, session := range g.Clusters {
		session.ShowPlan = func(r *api.RunReport) error {
			if shown = r; declined != nil {
				return declined
			}
			return g.Printer.Plan(r)
		}
		session.Confirm = func(ctx context.Context, _ string) (bool, error) {
			declined = g.offerOn(ctx, action, session.Cluster.Name, details)
			if declined == nil && confirmAgain != nil {
				declined = confirmAgain(shown)
			}
			return declined == nil, declined
		}
	}
	ended, err := g.runWrite(ctx, command, func(r *api.RunReport) { shown = r })
	switch {
	case errors.Is(err, errQuit), errors.Is(err, errRollBack), err != nil && ctx.Err() != nil:
		return err
	case err != nil:
		g.Printer.Error(err)
		if g.exitCode = api.ExitError; errors.Is(err, installer.ErrNoIstioctl) {
			return g.chooseIstioctl(ctx)
		}
	default:
		g.exitCode = ended.exitCode
		if err := ended.show(g.Printer); err != nil || g.exitCode == api.ExitOK && !command.DryRun {
			return err
		}
		if command.DryRun || g.exitCode == api.ExitInterrupted {
			return errQuit
		}
	}
	if err := g.readStatus(ctx); err != nil {
		return err
	}
	return g.offer(ctx, "Try again", details)
}
