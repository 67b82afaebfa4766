package app

import (
	"context"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Precheck says what an upgrade would break. It writes nothing.
func (s *Session) Precheck(ctx context.Context, target Target, source IstioctlSource) (*api.PrecheckReport, error) {
	m, err := s.read(ctx, snapshot.Usual())
	if err != nil {
		return nil, err
	}
	// A read-only identity may not see the journal or its Secret; the flags then stand alone.
	stored, err := journal.Load(ctx, s.Cluster.Kube, m.IstioNamespace)
	if err != nil && !target.To.Known() {
		return nil, err
	}
	underWay := err == nil && stored.Record.Active() && target.continues(stored.Record)
	recovered := underWay && stored.Record.Recovered && !target.hasFile()
	if underWay {
		private, err := stored.Private(ctx)
		if err != nil {
			s.info("judging without the overlay given to canary: %v", err)
			private = &plan.Private{}
		}
		if target, err = target.completedBy(stored.Record, private); err != nil {
			return nil, err
		}
	}
	u, err := target.resolve(m)
	if err != nil {
		return nil, err
	}
	if u.Overlay != nil {
		if _, err := s.withSettings(ctx, m, &u); err != nil {
			u.settings = u.Overlay
			s.info("judging the overlay without the old revision's settings: %v", err)
		}
	}
	u.recovered = u.recovered || recovered
	var istioctl *installer.Istioctl
	if !target.SkipIstioctl {
		if istioctl, err = s.optionalIstioctl(ctx, source, target.To); err != nil {
			return nil, err
		}
	}
	report, err := s.precheck(ctx, m, u, istioctl, s.permissionFindings(ctx, m.IstioNamespace)...)
	if err == nil && underWay && report.Verdict != api.VerdictBlocked {
		report.Next = nextCommand(stored.Record)
	}
	return report, err
}

func (s *Session) precheck(ctx context.Context, m *mesh.Mesh, u upgrade, istioctl *installer.Istioctl, extra ...api.Finding) (*api.PrecheckReport, error) {
	if kinds := rules.Needs(u.From, u.To); len(kinds) > 0 {
		more, err := s.Cluster.Read(ctx, kinds)
		if err != nil {
			return nil, err
		}
		m.Snapshot.Take(more, kinds)
	}
	switch {
	case u.SkipIstioctl:
	case istioctl == nil:
		extra = append(extra, precheck.IstioctlSkipped("istioctl "+u.To.String()+" is not at hand"))
	default:
		messages, err := istioctl.Precheck(ctx, u.From, m.IstioNamespace)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if m.Revision(u.Revision) != nil {
			// The install is behind us, and each plan checks the rights that it needs.
			messages = slices.DeleteFunc(messages, precheck.IstioctlMessage.LacksInstallRight)
		}
		extra = append(extra, precheck.IstioctlFindings(messages)...)
		if err != nil {
			extra = append(extra, precheck.IstioctlFailed(err))
		}
	}
	return judge(m, u, extra)
}

func judge(m *mesh.Mesh, u upgrade, extra []api.Finding) (*api.PrecheckReport, error) {
	waivers, err := rules.ParseWaivers(u.Waivers)
	if err != nil {
		return nil, err
	}
	report := rules.Run(precheck.Input{
		Mesh: m, From: u.source, FromVersion: u.From, To: u.To, ToRevision: u.Revision, Overlay: u.settings, Extra: extra, Waivers: waivers,
		Recovered: u.asRecovered(m),
	})
	again := plugin + " precheck --to " + u.To.String()
	switch report.Verdict {
	case api.VerdictBlocked:
		report.Next = "fix the blockers, then run: " + again
	case api.VerdictUnknown:
		report.Next = "make the unseen objects readable, then run: " + again
	default:
		report.Next = "with the same overlay, run: " + plugin + " canary --to " + u.To.String()
		if u.Overlay == nil {
			report.Next = plugin + " canary --to " + u.To.String()
		}
	}
	if u.source != nil && u.source.Installer.VendorStep() != "" && report.Verdict != api.VerdictBlocked {
		report.Next = u.source.Installer.VendorStep()
		if report.Verdict == api.VerdictUnknown {
			report.Next = "settle what could not be seen with whoever runs the control plane; then " + report.Next
		}
	}
	return report, nil
}

// gateOnPrecheck stops the command if a finding blocks the stage.
func (j *job) gateOnPrecheck(ctx context.Context, u upgrade, istioctl *installer.Istioctl, stage api.Blocks) error {
	m, err := withoutUnfinishedInstall(j.mesh, j.record())
	if err != nil {
		return err
	}
	u.source = m.Revision(u.FromRevision)
	report, err := j.precheck(ctx, m, u, istioctl)
	if err != nil {
		return err
	}
	report.Next = ""
	j.report.Upgrade, j.report.Precheck = u.sides(), report
	outcome := precheck.Gate(report, stage)
	if outcome == "" {
		return nil
	}
	summary := "The precheck stops this " + j.name + ". Nothing was changed."
	if j.mesh.Revision(u.Revision) == nil && precheck.Gate(report, api.BlocksInstall) == "" {
		summary += " Only the move is stopped: canary without --namespaces and --tags can install the control plane."
	}
	j.report.Next = "fix or --waive the findings, then run the same command again"
	return &execute.Stop{Outcome: outcome, Summary: summary}
}

func mergeWaivers(saved, given []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(saved, given))))
}

// gateOnLosses compares the two revisions as they really are, which the overlay could only predict.
func (j *job) gateOnLosses(ctx context.Context, u upgrade) error {
	m, err := j.read(ctx, snapshot.Usual())
	if err != nil {
		return err
	}
	if u.source = m.Revision(u.FromRevision); u.source == nil {
		return nil
	}
	u.SkipIstioctl = true
	report, err := j.precheck(ctx, m, u, nil)
	if err != nil || !precheck.LosesSettings(report) {
		return err
	}
	j.report.Precheck, report.Next = report, ""
	if u.recovered {
		// The install stays open, so that the next canary repeats it with what was added.
		j.record().Phase = api.PhaseInstalling
	}
	j.report.Next = "run canary again with a better -f or with --waive, or: " + plugin + " rollback"
	return &execute.Stop{Outcome: api.OutcomeBlocked, Summary: "Revision " + u.Revision + " is installed, but lacks settings of " + u.FromRevision + ". Nothing was moved."}
}
