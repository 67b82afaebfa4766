package sim

import (
	"cmp"
	"context"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// patchRig is a cluster on 1.31.0, a catalog whose newest 1.31 is latest, and perhaps an istioctl.
type patchRig struct {
	*Cluster
	istioctl release.Version
	latest   int
	said     string
}

func (p *patchRig) Fetch(ctx context.Context, q observe.Questions) (observe.Facts, error) {
	if q.Version {
		return observe.Facts{Version: p.istioctl, VersionOf: "istioctl"}, nil
	}
	return p.Cluster.Fetch(ctx, q)
}

func (p *patchRig) run(t *testing.T, verb phases.Verb, to string) (*api.RunReport, error) {
	intent := upgrade.Intent{Verb: verb}
	intent.To, intent.Support = release.OfImage(":"+to), meshtest.Support(t, "2026-12-27")
	intent.Support.Minors[4].Latest.Patch, p.said = cmp.Or(p.latest, 4), ""
	return run.Command(t.Context(), p, run.Operator{
		Report:   func(e progress.Event) { p.said += e.Message },
		ShowPlan: func(*api.RunReport) error { return nil },
		Confirm:  func(context.Context, string) (bool, error) { return true, nil },
	}, intent)
}

func TestWhichPatchAMinorMeans(t *testing.T) {
	for _, c := range []struct{ name, to, istioctl, installed, want, why string }{
		{name: "the catalog's", to: "1.31", want: "1.31.4", why: "the newest patch known on 2026-11-13"},
		{name: "the istioctl's", to: "1.31", istioctl: "1.31.2", want: "1.31.2", why: "the version of istioctl"},
		{name: "not the running one's", to: "1.31", istioctl: "1.31.0", want: "1.31.4", why: "the newest"},
		{name: "an installed one's", to: "1.31", installed: "1.31.3", want: "1.31.3", why: "which revision 1-31-3"},
		{name: "one that is given", to: "1.31.1", istioctl: "1.31.2", want: "1.31.1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := meshtest.Shop(t)
			if c.installed != "" {
				b.Revision(strings.ReplaceAll(c.installed, ".", "-"), c.installed)
			}
			p := &patchRig{Cluster: New(t, b), istioctl: release.OfImage(":" + c.istioctl)}
			report, err := p.run(t, phases.Canary, c.to)
			check(t, err)
			journal, err := p.Record()
			if check(t, err); report.Outcome != api.OutcomeDone || report.To != c.want || journal.To != c.want {
				t.Fatalf("got %+v and %+v, want %s", report, journal, c.want)
			}
			if strings.Contains(p.said, "--to "+c.to+" means "+c.want+", "+c.why) != (c.why != "") {
				t.Errorf("it said %q, want %q", p.said, c.why)
			}
		})
	}
}

func TestANewerCatalogChangesNoTarget(t *testing.T) {
	p := &patchRig{Cluster: New(t, meshtest.Shop(t))}
	for _, verb := range []phases.Verb{
		phases.Canary, phases.Canary, phases.Promote, phases.Finalize, phases.Canary,
	} {
		report, err := p.run(t, verb, "1.31")
		if check(t, err); report.Outcome.ExitCode() != api.ExitOK || report.To != "1.31.4" {
			t.Fatalf("%s: got %+v", verb, report)
		}
		p.latest = 9
	}
	report, err := p.run(t, phases.Canary, "1.31.9")
	if check(t, err); report.From != "1.31.4" || report.To != "1.31.9" {
		t.Errorf("the next patch: got %+v", report)
	}
}
