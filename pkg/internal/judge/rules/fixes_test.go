package rules

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// A fix may name a later minor as a limit, as where a fault ends, or as a target that one upgrade can reach.
var laterMinor = regexp.MustCompile(`(?i)(up to |to |until |in |fix this; |Gateway API |Kubernetes )?\b1\.(\d\d)\b`)

// wantFollowable is asked of every case of every rule. A jump of several hops has no one target to hold a fix to.
func wantFollowable(t *testing.T, report *api.PrecheckReport, fix string) {
	t.Helper()
	from, _ := release.Parse(report.From)
	to, _ := release.Parse(report.To)
	if fault := cannotFollow(release.Embedded(), fix, from, to); fault != "" && len(report.Route) == 0 {
		t.Errorf("from %s to %s, %q offers %s", from, to, fix, fault)
	}
}

func TestAdvisoriesCanBeFollowedOnTheTarget(t *testing.T) {
	in := scenario{}.input(t)
	for _, rule := range all() {
		for minor := rule.Minor; rule.Advisory && minor < rule.Minor+precheck.MaxHop; minor++ {
			in.FromVersion = release.Version{Major: 1, Minor: rule.Minor - 1}
			in.To = release.Version{Major: 1, Minor: minor}
			wantFollowable(t, precheck.Set{rule}.Run(in), rule.Fix)
		}
	}
}

func TestDormantRoutesAreCandidatesWhereNoFlagIsSeen(t *testing.T) {
	in := scenario{from: "1.30.0", to: "1.31.0", given: edgeTCPRoute}.input(t)
	in.FromVersion = in.From.Version
	for _, unseen := range []bool{false, true} {
		if unseen {
			in.From = nil
		}
		if found := findingsOf(Run(in), "gwapi-tcproute-v1"); len(found) != 1 || found[0].Candidate != unseen {
			t.Errorf("istiod unseen: %t, got %+v", unseen, found)
		}
	}
}

func cannotFollow(catalog release.Catalog, fix string, from, to release.Version) string {
	for _, match := range laterMinor.FindAllStringSubmatch(fix, -1) {
		minor, _ := strconv.Atoi(match[2])
		switch lead := strings.ToLower(match[1]); {
		case minor <= to.Minor:
		case lead == "" || lead == "to " && minor-from.Minor > precheck.MaxHop:
			return "1." + match[2]
		}
	}
	for _, facts := range catalog.Crossed(catalog.Oldest(), to) {
		for flag := range facts.DeletedFlags {
			if strings.Contains(fix, flag+"=") {
				return flag
			}
		}
	}
	return ""
}
