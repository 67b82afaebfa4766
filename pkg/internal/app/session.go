// Package app has one function for each command, for the command line and the guide to share.
package app

import (
	"context"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run"
)

// Session is a cluster, and the operator who is looking at it.
type Session struct {
	run.Operator
	Cluster *kube.Client
	// IstioNamespace is found when empty.
	IstioNamespace string
	// Support is as of today.
	Support support.Catalog
	// AgreeToDownload is nil where there is nobody to ask.
	AgreeToDownload func(ctx context.Context, question string) (bool, error)

	// These are set by the session's Fleet, if it has one.
	peers    []live.Peer
	surveyed *look
}

// Command is a command that writes: what is asked, and how the I/O is to go about it.
type Command struct {
	upgrade.Intent
	IO live.Options
	// Checkout is the folder to edit, if any.
	Checkout string
	// Overlays, if set, holds what -f gives for each context.
	Overlays map[string]settings.Given
}

// on returns the command with a context's own overlay.
func (c Command) on(name string) Command {
	if given, own := c.Overlays[name]; own {
		c.Given = given
	}
	return c
}

func (s *Session) driver(options live.Options) *live.Driver {
	options.IstioNamespace = s.IstioNamespace
	return &live.Driver{
		Options: options, Cluster: s.Cluster, Peers: s.peers, Report: s.Report, AgreeToDownload: s.AgreeToDownload,
	}
}

// Write runs canary, promote, rollback or finalize.
func (s *Session) Write(ctx context.Context, command Command) (*api.RunReport, error) {
	for _, text := range []*string{&command.Checkout, &command.Prometheus.Address, &command.Prometheus.Matcher} {
		*text = ForContext(*text, s.Cluster.Name)
	}
	operator, folder := s.Operator, Checkout{command.Checkout, command.DryRun}
	if err := folder.check(); err != nil {
		return nil, err
	} else if folder.Dir != "" {
		operator.EditFiles = folder.afterRun
	}
	if command.Support = s.Support; !command.DryRun || command.Rehearsal {
		command.IO.Holder = string(command.Verb)
	}
	driver := s.driver(command.IO)
	defer driver.Close(ctx)
	report, err := run.Command(ctx, driver, operator, command.Intent)
	if err == nil {
		report.Cluster = s.Cluster.Name
	}
	return report, err
}

func (s *Session) info(format string, args ...any) { s.driver(live.Options{}).Info(format, args...) }
