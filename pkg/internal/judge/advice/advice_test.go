package advice

import (
	"fmt"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const december = "2026-12-27"

func version(t *testing.T, text string) release.Version {
	t.Helper()
	v, err := release.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func give(t *testing.T, today, running, kube string) api.Advice {
	t.Helper()
	return Give(meshtest.Support(t, today), []release.Version{version(t, running)}, kube)
}

func TestWhereToGo(t *testing.T) {
	for _, c := range []struct{ today, running, kube, route, atLeast, says string }{
		{december, "1.31.0", "v1.34.1", "1.32.0", "1.31.4", "first release"},
		{december, "1.31.4", "v1.34.1", "1.32.0", "", ""},
		{december, "1.30.8", "v1.34.1", "1.32.0", "1.31.4", ""},
		{"2026-12-01", "1.30.2", "v1.34.1", "1.32.0", "1.30.8", ""},
		{december, "1.31.0", "v1.32.0", "1.31.4", "", "1.32.0 needs Kubernetes 1.33"},
		{december, "1.31.4", "v1.32.0", "", "", "1.32.0 needs Kubernetes 1.33"},
		{december, "1.27.1", "v1.30.0", "(1.31) 1.29.10 (1.32) 1.31.4", "", "not this cluster's 1.30"},
		{december, "1.27.1", "", "1.29.10 1.31.4 1.32.0", "1.31.4", "Kubernetes 1.33 to 1.37"},
		{december, "1.32.0", "v1.34.1", "", "", ""},
		{december, "1.32.7", "v1.34.1", "", "", "newer than the facts"},
		{december, "1.99.0", "v1.34.1", "", "", "newer than the facts"},
		{december, "1.31.4-vendor.1", "v1.34.1", "1.32.0", "", "A vendor's build"},
		{"2030-01-01", "1.31.4", "v1.34.1", "1.32.0", "", "--catalog FILE"},
	} {
		advice := give(t, c.today, c.running, c.kube)
		var route []string
		for _, hop := range advice.Route {
			if hop.Kubernetes != "" {
				route = append(route, "("+hop.Kubernetes+")")
			}
			route = append(route, hop.To)
		}
		atLeast := ""
		if advice.SmallestStep != nil {
			atLeast = advice.SmallestStep.Version
		}
		said := fmt.Sprint(advice.Running, advice.Recommended, advice.Notes)
		if strings.Join(route, " ") != c.route || atLeast != c.atLeast || !strings.Contains(said, c.says) {
			t.Errorf("%+v: got route %q, at least %q, and %s", c, route, atLeast, said)
		}
	}
}

func TestHowTheRunningVersionStands(t *testing.T) {
	for running, want := range map[string]string{
		"1.31.4":  "supported, 0 behind, named by [], unassessed 0",
		"1.31.2":  "supported, 2 behind, named by [008:1.31.3 009:1.31.4], unassessed 0",
		"1.30.8":  "ended, 0 behind, named by [], unassessed 0",
		"1.29.10": "ended, 0 behind, named by [], unassessed 1",
		"1.28.8":  "ended, 2 behind, named by [005:1.28.9 006:], unassessed 3",
		"1.40.0":  "unknown, 0 behind, named by [], unassessed 0",
	} {
		r := give(t, december, running, "").Running[0]
		var named []string
		for _, b := range r.Bulletins {
			named = append(named, strings.TrimPrefix(b.ID, "ISTIO-SECURITY-2026-")+":"+b.FixedIn)
		}
		got := fmt.Sprintf("%s, %d behind, named by %v, unassessed %d", r.Support, r.PatchesBehind, named,
			len(r.Unassessed))
		if got != want {
			t.Errorf("%s: got %s, want %s", running, got, want)
		}
		if clean := strings.Contains(r.Summary, "No known bulletin"); clean != (running == "1.31.4") {
			t.Errorf("%s: %s", running, r.Summary)
		}
	}
}

func TestEveryRouteCanBeWalkedAndGivesUpNoFix(t *testing.T) {
	facts := meshtest.Support(t, december)
	for _, minor := range facts.Minors {
		for patch := range minor.Latest.Patch + 1 {
			for kube := 28; kube <= 38; kube++ {
				at := release.Version{Major: 1, Minor: minor.Latest.Minor, Patch: patch}
				advice := Give(facts, []release.Version{at}, fmt.Sprintf("v1.%d.0", kube))
				for _, hop := range advice.Route {
					to := version(t, hop.To)
					if hop.From != at.String() || to.Compare(at) <= 0 || to.Minor-at.Minor > precheck.MaxHop ||
						len(facts.Reopened(at, to)) > 0 {
						t.Errorf("on 1.%d, at %s: %+v", kube, at, hop)
					}
					at = to
				}
				if end := describe(facts, at); end.Support != api.Supported || len(end.Bulletins) > 0 {
					t.Errorf("on 1.%d, %+v ends at %s", kube, advice.Route, end.Summary)
				}
			}
		}
	}
}

func TestTheNamedOrBusiestRevisionLeads(t *testing.T) {
	revisions := []api.RevisionStatus{
		{Name: "a", Version: "1.27.3", Proxies: 1}, {Name: "b", Version: "1.30.1", Proxies: 9},
		{Name: "gone", Proxies: 20}, {Name: "c", Version: "1.30.1"},
	}
	for from, want := range map[string]string{"": "[1.30.1 1.27.3]", "a": "[1.27.3 1.30.1]"} {
		if got := fmt.Sprint(Running(revisions, from)); got != want {
			t.Errorf("from %q: got %s, want %s", from, got, want)
		}
	}
}
