package report

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// capture draws on two streams of 80 columns, with a clock that stands still.
func capture(t *testing.T, options Options, draw func(*Printer) error) (stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	p := New(&out, &errOut, options)
	p.out.width, p.errOut.width = 80, 80
	p.now = func() time.Time { return noon }
	if err := draw(p); err != nil {
		t.Fatal(err)
	}
	return out.String(), errOut.String()
}

var screens = map[string]func(*Printer) error{
	"status":     func(p *Printer) error { return p.Status(sampleStatus(0)) },
	"status-500": func(p *Printer) error { return p.Status(sampleStatus(497)) },
	"status-markdown": func(p *Printer) error {
		p.format = Markdown
		return p.Status(sampleStatus(0))
	},
	"precheck": func(p *Printer) error { return p.Precheck(samplePrecheck(), api.SeverityBlocker) },
	"version":  func(p *Printer) error { return p.Version(&api.VersionReport{Version: "v0.1.0", NewestIstio: "1.32"}) },
	"run":      func(p *Printer) error { return errors.Join(p.Plan(sampleRun(9)), p.Result(sampleRun(9))) },
	"sources":  func(p *Printer) error { return p.Result(sampleSources()) },
	"blocked": func(p *Printer) error {
		check := samplePrecheck()
		check.Findings = check.Findings[4:]
		return p.Result(&api.RunReport{Outcome: api.OutcomeBlocked, Summary: "nothing was changed.", Precheck: check})
	},
	"proxy-diff":       proxyDiffAs(Table, sampleProxyDiff()),
	"proxy-diff-wide":  proxyDiffAs(Wide, sampleProxyDiff()),
	"proxy-diff-diff":  proxyDiffAs(Diff, sampleProxyDiff()),
	"proxy-diff-clean": proxyDiffAs(Table, cleanProxyDiff(8)),

	"proxy-diff-markdown": proxyDiffAs(Markdown, sampleProxyDiff()),
	"proxy-diff-gate": func(p *Printer) error {
		return p.Result(&api.RunReport{
			Outcome: api.OutcomeBlocked, Summary: "no workload was moved.", ProxyDiff: sampleProxyDiff(),
		})
	},
	"needs-person": func(p *Printer) error {
		r := sampleRun(1)
		r.Outcome, r.Summary, r.Problems = api.OutcomeNeedsPerson, "3 pods still run on 1-31-0.", r.Plan.LeftBehind
		return p.Result(r)
	},
	"progress": func(p *Printer) error {
		web := deployments(1)[0]
		p.Event(progress.Event{Message: "waiting for the lock"})
		p.Event(progress.Event{Kind: progress.Stage, Message: "Move shop", Done: 1, Total: 2})
		p.Event(progress.Event{Kind: progress.Started, Object: web, Message: "restart"})
		p.Event(progress.Event{Kind: progress.Count, Object: web, Message: "pods ready", Done: 1, Total: 3})
		p.Event(progress.Event{Kind: progress.Finished, Object: web})
		p.Event(progress.Event{Kind: progress.Failed, Message: "istioctl said:\nno such profile\n"})
		p.Error(errors.New("istioctl said:\r\nno such profile"))
		p.Prompt("Go ahead on prod-eu? [y/N] ")
		return nil
	},
}

func TestScreens(t *testing.T) {
	for name, draw := range screens {
		t.Run(name, func(t *testing.T) {
			stdout, stderr := capture(t, Options{}, draw)
			got := stdout + words.Labelled("-- stderr --\n", stderr, "")
			path := filepath.Join("testdata", name+".golden")
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("screen changed; -update accepts it (-want +got):\n%s", diff)
			}
			for line := range strings.SplitSeq(got, "\n") {
				if len(line) > 80 && !strings.HasPrefix(line, "Next: ") && !strings.HasSuffix(name, "markdown") {
					t.Errorf("wider than 80 columns: %s", line)
				}
			}
		})
	}
}
