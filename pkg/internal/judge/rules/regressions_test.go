package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules/regressions"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// edges holds, for each regression, the releases on both sides of each edge. Those with the fault start with "!".
var edges = map[string][]string{}

// regressed runs the cases on the upgrade from the first of the releases to the second.
func regressed(rule, releases string, list ...ruleCase) struct{} {
	edges[rule] = strings.Fields(releases)
	for _, c := range list {
		if c.to == "" {
			c = c.across(edges[rule][0], strings.TrimPrefix(edges[rule][1], "!"))
		}
		cases(rule, c)
	}
	return struct{}{}
}

func regression(t *testing.T, id string) (precheck.Set, ruleCase) {
	t.Helper()
	i := slices.IndexFunc(regressions.Rules(), func(r precheck.Rule) bool { return r.ID == id })
	if i < 0 || len(edges[id]) < 3 {
		t.Fatalf("%s needs a row, and the releases around its edges", id)
	}
	return regressions.Rules()[i : i+1], ruleCases[id][0]
}

func version(t *testing.T, text string) release.Version {
	t.Helper()
	v, err := release.Parse(strings.TrimPrefix(text, "!"))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestARegressionFiresOnlyOnTheWayIntoItsReleases(t *testing.T) {
	for _, rule := range regressions.Rules() {
		set, trigger := regression(t, rule.ID)
		in := trigger.input(t)
		for i, from := range edges[rule.ID] {
			for _, to := range edges[rule.ID][i+1:] {
				in.FromVersion, in.To = version(t, from), version(t, to)
				found := findingsOf(set.Run(in), rule.ID)
				if want := from[0] != '!' && to[0] == '!'; want != (len(found) > 0) {
					t.Errorf("%s from %s to %s: got %+v", rule.ID, from, to, found)
				}
			}
		}
	}
}

func TestARegressionNamesTheFirstGoodPatch(t *testing.T) {
	for _, c := range []struct{ rule, from, to, want string }{
		{"ring-hash-stale", "1.29.6", "1.30.0", "Upgrade to 1.30.1 or a later patch instead. Or use"},
		{"mounted-certificate-stale", "1.28.9", "1.29.1", "Upgrade to 1.29.3 "},
		{"mounted-certificate-stale", "1.29.3", "1.30.1", "Upgrade to 1.30.3 "},
		{"kubevirt-annotation-ignored", "1.24.6", "1.25.5", "No patch of 1.25 is known to fix this; 1.26.5 does."},
		// 1.29.0 lacks the fault, but 1.29.2 brings it back.
		{"gateway-deployment-skipped", "1.27.8", "1.28.10", "No patch of 1.28 is known to fix this; 1.29.7 does."},
		// A bare minor is its newest patch as the target, and any of its patches as the running version.
		{"ring-hash-stale", "1.29.6", "1.30", ""},
		{"gateway-deployment-skipped", "1.27.8", "1.28", "No patch of 1.28 "},
		{"gateway-deployment-skipped", "1.28", "1.30.0", "Upgrade to 1.30.4 "},
		{"kubevirt-annotation-ignored", "1.25", "1.26.0", ""},
	} {
		set, trigger := regression(t, c.rule)
		in := trigger.input(t)
		in.FromVersion, in.To = version(t, c.from), version(t, c.to)
		found := findingsOf(set.Run(in), c.rule)
		if (c.want == "") != (len(found) == 0) || c.want != "" && !strings.HasPrefix(found[0].Fix, c.want) {
			t.Errorf("%+v: got %+v", c, found)
		}
	}
}

// Hiding a kind may leave the finding as it is, or make it unknown. It never makes the rule pass.
func TestNoRegressionPassesOnWhatWasNotRead(t *testing.T) {
	for _, rule := range regressions.Rules() {
		set, trigger := regression(t, rule.ID)
		whole := trigger.input(t)
		for _, kind := range snapshot.Resources() {
			if len(whole.Mesh.Snapshot.Objects(kind)) == 0 {
				continue
			}
			hidden := whole.Mesh.Snapshot.Clone()
			hidden.Set(kind, nil)
			hidden.MarkUnseen(kind, "forbidden")
			m, err := mesh.Build(hidden, system)
			if err != nil {
				t.Fatal(err)
			}
			in := whole
			in.Mesh, in.From, in.FromVersion = m, m.Revision(oldRev), whole.From.Version
			if report := set.Run(in); report.RulesPassed > 0 || len(report.Findings) == 0 {
				t.Errorf("%s passes without %s", rule.ID, kind)
			}
		}
	}
}

func TestARegressionIsUnknownWithoutTheRunningVersion(t *testing.T) {
	set, trigger := regression(t, "ring-hash-stale")
	in := trigger.input(t)
	in.From = nil
	if report := set.Run(in); report.Verdict != api.VerdictUnknown ||
		!strings.Contains(fmt.Sprint(report.Findings), "the running Istio version") {
		t.Errorf("got %+v", report)
	}
}

func TestRemoteSecretsAreReadOnlyForARegression(t *testing.T) {
	for to, want := range map[string]bool{"1.29.2": true, "1.29.3": false, "1.30.3": true, "1.30.4": false} {
		needs := Needs(version(t, "1.28.10"), version(t, to))
		if got := slices.Contains(needs, snapshot.RemoteSecrets.Resource); got != want {
			t.Errorf("to %s: got %t", to, got)
		}
	}
}
