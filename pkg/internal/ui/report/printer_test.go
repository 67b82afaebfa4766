package report

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
)

const unruly = "a\x1b[2J\u202e\u009b\x7f\rb\nNext: forged"

func TestParse(t *testing.T) {
	for text, want := range map[string]Format{"": Table, "wide": Wide, "yaml": YAML, "sarif": "sarif"} {
		if got, err := ParseFormat(text, "sarif"); got != want || err != nil {
			t.Errorf("ParseFormat(%q) = %q, %v", text, got, err)
		}
	}
	if _, err := ParseFormat("xml"); fmt.Sprint(err) != `unknown output format "xml": use table, wide, json or yaml` {
		t.Errorf("got %v", err)
	}
	if _, err := ParseColor("yes"); fmt.Sprint(err) != `unknown --color value "yes": use auto, always or never` {
		t.Errorf("got %v", err)
	}
}

func TestUsesColor(t *testing.T) {
	for _, c := range []struct {
		mode           ColorMode
		noColor, term  string
		terminal, want bool
	}{
		{ColorAuto, "", "xterm", true, true},
		{ColorAuto, "", "xterm", false, false},
		{ColorAuto, "1", "xterm", true, false},
		{ColorAuto, "", "dumb", true, false},
		{ColorAlways, "1", "dumb", false, true},
		{ColorNever, "", "xterm", true, false},
	} {
		t.Setenv("NO_COLOR", c.noColor)
		t.Setenv("TERM", c.term)
		if got := usesColor(c.mode, c.terminal); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestColorChangesNoWordOrColumn(t *testing.T) {
	codes := regexp.MustCompile("\x1b\\[[0-9;]*m")
	for name, draw := range screens {
		plain, plainErr := capture(t, Options{Color: ColorNever}, draw)
		painted, paintedErr := capture(t, Options{Color: ColorAlways}, draw)
		if name != "version" && !strings.HasSuffix(name, "markdown") && !codes.MatchString(painted+paintedErr) {
			t.Errorf("%s has no colour", name)
		}
		if diff := cmp.Diff(plain+plainErr, codes.ReplaceAllString(painted+paintedErr, "")); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestClusterTextStaysText(t *testing.T) {
	s := unruly
	object := api.Object{Kind: s, Namespace: s, Name: s}
	objects, counts := []api.Object{object, object}, map[string]int{s: 1}
	sides := api.Upgrade{From: s, To: s, FromRevision: s, ToRevision: s}
	problems := []api.Problem{{Object: object, Reason: s, Fix: s}}
	check := &api.PrecheckReport{
		Cluster: s, Kubernetes: s, From: s, To: s,
		Findings: []api.Finding{{Rule: s, Summary: s, Fix: s, Minor: s, Objects: objects}},
	}
	plan := &api.Plan{
		Notes: []string{s}, LeftBehind: problems,
		Stages: []api.Stage{{Title: s, Steps: []api.Step{
			{Action: s, Object: &object, Description: s, Warning: s, Objects: objects},
		}}},
	}
	run := &api.RunReport{
		Cluster: s, Upgrade: sides, Summary: s, Precheck: check, Problems: problems, Next: s, Plan: plan,
	}
	status := &api.StatusReport{
		Cluster: s, Kubernetes: s, IstioNamespace: s, Phase: api.Phase(s), Upgrade: sides, Unseen: []string{s},
		Revisions:  []api.RevisionStatus{{Name: s, Version: s, Installer: s, Tags: []string{s}}},
		Tags:       []api.TagStatus{{Name: s, Revision: s}},
		Namespaces: []api.NamespaceStatus{{Name: s, Labels: []string{s}, Revision: s, Proxies: counts}},
		Gateways:   []api.GatewayStatus{{Object: object, Type: s, Proxies: counts}},
		History:    []api.HistoryEntry{{User: s, Command: s, Outcome: api.Outcome(s)}},
	}
	for _, format := range []Format{Table, Wide, JSON, YAML} {
		stdout, stderr := capture(t, Options{Format: format}, func(p *Printer) error {
			p.Event(progress.Event{Object: object, Message: s})
			p.Error(errors.New(s))
			p.Prompt(s)
			return errors.Join(p.Status(status), p.Precheck(check, api.SeverityBlocker), p.Plan(run), p.Result(run))
		})
		got := stdout + stderr
		if strings.ContainsAny(got, "\x1b\u202e\u009b\x7f\r") || strings.Contains(got, "\nNext: forged") {
			t.Errorf("%s:\n%q", format, got)
		}
	}
}

func TestStdoutIsOneDocument(t *testing.T) {
	for _, format := range []Format{JSON, YAML} {
		for _, summary := range []string{"a <b> é", unruly, "only \u202e bidi"} {
			want := sampleRun(2)
			want.Summary = summary
			stdout, stderr := capture(t, Options{Format: format}, func(p *Printer) error {
				return errors.Join(p.Plan(want), p.Result(want))
			})
			got := &api.RunReport{}
			if err := yaml.UnmarshalStrict([]byte(stdout), got); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got); diff != "" || strings.Contains(stdout, "\u202e") {
				t.Errorf("%s, %q:\n%s", format, summary, diff)
			}
			if !strings.Contains(stderr, "Move shop") {
				t.Errorf("%s: no plan on stderr", format)
			}
		}
	}
}

func TestDryRunNamesEveryWriteOnce(t *testing.T) {
	r := sampleRun(500)
	r.DryRun = true
	for _, draw := range []func(*Printer) error{
		func(p *Printer) error { return p.Result(r) },
		func(p *Printer) error { return errors.Join(p.Plan(r), p.Result(r)) },
	} {
		r.Precheck = nil
		stdout, _ := capture(t, Options{}, draw)
		for _, object := range deployments(500) {
			if n := strings.Count(stdout, object.Name); n != 1 {
				t.Fatalf("%s is named %d times", object, n)
			}
		}
	}
}

func TestWideListsAll(t *testing.T) {
	stdout, _ := capture(t, Options{Format: Wide}, func(p *Printer) error {
		return errors.Join(p.Status(sampleStatus(500)), p.Precheck(samplePrecheck(), api.SeverityBlocker))
	})
	if n := strings.Count(stdout, "\nteam-"); n != 500 || !strings.Contains(stdout, "web-014") {
		t.Errorf("%d namespaces in:\n%s", n, stdout)
	}
}

func TestCountsAreThrottled(t *testing.T) {
	_, stderr := capture(t, Options{}, func(p *Printer) error {
		for tick := range 60 {
			p.now = func() time.Time { return noon.Add(time.Duration(tick) * 100 * time.Millisecond) }
			p.Event(progress.Event{Kind: progress.Count, Message: "pods", Done: min(tick, 25), Total: 25})
		}
		return nil
	})
	if want := "12:00:00   0/25   pods\n12:00:02   20/25  pods\n12:00:02   25/25  pods\n"; stderr != want {
		t.Errorf("got:\n%s", stderr)
	}
}

func TestConcurrentEventsKeepTheirLines(t *testing.T) {
	_, stderr := capture(t, Options{}, func(p *Printer) error {
		var group sync.WaitGroup
		for _, object := range deployments(200) {
			group.Go(func() { p.Event(progress.Event{Kind: progress.Count, Object: object, Done: 1, Total: 2}) })
		}
		group.Wait()
		return nil
	})
	progressLine := regexp.MustCompile(`(?m)^12:00:00 +1/2 +Deployment shop/web-\d+$`)
	if n := len(progressLine.FindAllString(stderr, -1)); n != 200 {
		t.Errorf("%d whole lines, want 200", n)
	}
}

// A plan that nobody saw must not be confirmed.
func TestPlanReportsAClosedStream(t *testing.T) {
	_, closed := io.Pipe()
	if err := closed.Close(); err != nil {
		t.Fatal(err)
	}
	for _, format := range []Format{Table, JSON} {
		if err := New(closed, closed, Options{Format: format}).Plan(sampleRun(1)); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v", format, err)
		}
	}
}

func TestEveryCommandSuggestedForSeveralClustersNamesThem(t *testing.T) {
	const flags = " --contexts east,west"
	r := &api.ClustersReport{Command: "promote", Next: "kubectl meshupgrade status", Clusters: []api.ClusterResult{
		{Context: "east", State: api.ClusterReported, Run: &api.RunReport{Next: "kubectl meshupgrade finalize"}},
		{Context: "west", State: api.ClusterFailed, ExitCode: api.ExitError, Reason: "run: kubectl meshupgrade canary"},
	}}
	for format, want := range map[Format][]string{
		Table: {"status" + flags, "canary" + flags}, JSON: {"status" + flags}, Markdown: {"status" + flags},
	} {
		var out strings.Builder
		if err := New(&out, io.Discard, Options{Format: format, ClusterFlags: flags}).Clusters(r, ""); err != nil {
			t.Fatal(err)
		}
		text := strings.ReplaceAll(out.String(), `\-`, "-")
		for _, command := range want {
			if !strings.Contains(text, command) || format != JSON && strings.Contains(text, "finalize") {
				t.Errorf("as %s, want %q and no finalize in:\n%s", format, command, text)
			}
		}
	}
}
