package fleet_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/fleet"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestWorst(t *testing.T) {
	for _, c := range []struct {
		codes []int
		want  int
	}{
		{[]int{0, 0}, 0}, {[]int{0, 5}, 1}, {[]int{5, 3}, 1}, {[]int{4, 3}, 0}, {[]int{4, 1, 5}, 1},
		{[]int{1, 130}, 1}, {[]int{0, 3, 3}, 1},
	} {
		var results []api.ClusterResult
		for i, code := range c.codes {
			results = append(results, api.ClusterResult{Context: fmt.Sprint(i), ExitCode: code})
		}
		if got := fleet.Worst(results).Context; got != fmt.Sprint(c.want) {
			t.Errorf("of %v, got number %s, want %d", c.codes, got, c.want)
		}
	}
}

func TestAReportNamesTheMeshesAndWhatIsUnknown(t *testing.T) {
	report := fleet.NewReport("status", given(t, intentOf("canary"), "r A x P B y:unreachable"))
	var got []string
	for _, span := range report.Meshes {
		got = append(got, fmt.Sprint(span.Topology, " ", span.Contexts, span.NotGiven))
	}
	if want := "primary-remote [r P] [s], multi-primary [A B] []"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if fleet.Conclude(report, ""); report.Clusters[5].State != api.ClusterUnknown || report.ExitCode == api.ExitOK {
		t.Errorf("an unreachable cluster is %+v, and the exit code %d", report.Clusters[5], report.ExitCode)
	}
}

func TestHindmost(t *testing.T) {
	for _, c := range []struct {
		phases string
		want   int
		next   string
	}{
		{"promoted canary", 1, ""},
		{"promoting promoting", 0, ""},
		{"installing rolling-back", 1, ""},
		{"finalized promoted", 1, ""},
		{"finalizing promoted", 1, ""},
		{"finalized none", 1, ""},
		{"promoted none", 1, "canary"},
		{"canary rolled-back", 1, "rollback"},
	} {
		var statuses []*api.StatusReport
		for i, phase := range strings.Fields(c.phases) {
			s := &api.StatusReport{Cluster: fmt.Sprint(i), Phase: api.Phase(phase)}
			if s.Revisions = []api.RevisionStatus{{Version: meshtest.OldVersion}}; s.Phase != api.PhaseNone {
				s.Upgrade = underWay
			}
			if s.Phase == api.PhaseFinalized {
				s.Revisions[0].Version = meshtest.NewVersion
			}
			statuses = append(statuses, s)
		}
		if got := fleet.Hindmost(statuses); got.Cluster != fmt.Sprint(c.want) || !strings.Contains(got.Next, c.next) {
			t.Errorf("of %s, got number %s with %q, want %d with %q", c.phases, got.Cluster, got.Next, c.want, c.next)
		}
	}
}
