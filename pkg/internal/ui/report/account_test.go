package report

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Each text of a run and of the account is one that a cluster or a journal could supply.
func TestTheAccountKeepsClusterTextAsText(t *testing.T) {
	const text = "<zz>|[zz](x)\x1b[2J\nzz"
	object := api.Object{Kind: "Pod", Namespace: text, Name: text}
	problems := []api.Problem{{Object: object, Reason: text, Fix: text}}
	checks := []api.GateCheck{{Stage: text, Gate: text, Result: text, Summary: text, Problems: problems}}
	findings := []api.Finding{{Rule: text, Summary: text, Fix: text, Objects: []api.Object{object}}}
	run := &api.RunReport{
		Cluster:    text,
		DryRun:     true,
		Gates:      checks,
		Problems:   problems,
		Precheck:   &api.PrecheckReport{Findings: findings},
		FailingPod: &api.FailingPod{Object: object, Events: []string{text}, Log: []string{text}},
		Plan: &api.Plan{Gates: []string{text}, Notes: []string{text}, Stages: []api.Stage{{
			Title: text, Steps: []api.Step{{Action: text, Object: &object, Description: text, Warning: text}},
		}}},
	}
	status := &api.StatusReport{
		Waves:    []api.WaveRecord{{Title: text, Members: []api.Object{object}, Result: text, Gates: checks}},
		Unjudged: problems, Findings: findings, TakeOver: &api.Upgrade{ToRevision: text},
		Waivers: []string{"a"}, WaiverReasons: map[string]string{"a": text},
	}
	for format, live := range map[Format]string{Table: "\x1b|\nzz", Markdown: `\x1b|\nzz|<zz>|[^\\]\[zz`} {
		out, _ := capture(
			t,
			Options{Format: format},
			func(p *Printer) error { return cmp.Or(p.Result(run), p.Status(status)) },
		)
		if found := regexp.MustCompile(live).FindString(out); found != "" || strings.Count(out, "zz") < 40 {
			t.Errorf("%s has %q in:\n%s", format, found, out)
		}
	}
}
