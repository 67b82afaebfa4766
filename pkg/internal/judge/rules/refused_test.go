package rules

import (
	"errors"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
)

func TestWhatTheTargetRefuses(t *testing.T) {
	said := &precheck.Validation{Refusals: []precheck.Refusal{
		{Object: api.Object{Kind: "VirtualService", Namespace: "shop", Name: "x"}, Reasons: []string{"too odd"}},
	}}
	for _, c := range []struct {
		name, from, match string
		validation        *precheck.Validation
		want              api.Severity
	}{
		{"no table knows it", "1.22.8", methodHeader.good, said, warning},
		{"a table has told of it", "1.22.8", methodHeader.bad, said, ""},
		{"the running version refuses it too", "1.23.0", methodHeader.bad, said, note},
		{"accepted", "1.22.8", methodHeader.good, &precheck.Validation{}, ""},
	} {
		in := scenario{from: c.from, to: "1.23.6", given: methodHeader.with(c.match)}.input(t)
		in.Validation = c.validation
		switch found := findingsOf(Run(in), "target-refuses"); {
		case c.want == "" && len(found) == 0:
		case len(found) != 1 || found[0].Severity != c.want || !strings.Contains(found[0].Summary, "too odd") ||
			objectsOf(found...) != "VirtualService shop/x":
			t.Errorf("%s: want %q, got %+v", c.name, c.want, found)
		}
	}
}

func TestTheTargetsValidationOnlyPassesIfItRan(t *testing.T) {
	in := scenario{}.input(t)
	without := Run(in).RulesPassed
	if in.Validation = (&precheck.Validation{}); Run(in).RulesPassed != without+1 {
		t.Errorf("%d rules pass without it, and %d with it", without, Run(in).RulesPassed)
	}
	in.Validation.Err = errors.New("helm broke")
	report := Run(in)
	if found := findingsOf(report, "not-seen"); len(found) != 1 || !strings.Contains(found[0].Summary, "helm broke") ||
		report.RulesPassed != without {
		t.Errorf("after a failure: %+v", report)
	}
}

func TestARefusedVariableIsOnlyANoteInManifests(t *testing.T) {
	const variable = "${IP} is not a valid IP"
	for _, c := range []struct {
		manifests bool
		reasons   []string
		want      api.Severity
	}{
		{true, []string{variable}, note},
		{true, []string{variable, "too odd"}, warning},
		{false, []string{variable}, warning},
	} {
		in := scenario{}.input(t)
		in.Mesh.Snapshot.Manifests = c.manifests
		in.Validation = &precheck.Validation{Refusals: []precheck.Refusal{
			{Object: api.Object{Kind: "ServiceEntry", Namespace: "shop", Name: "x"}, Reasons: c.reasons},
		}}
		if found := findingsOf(Run(in), "target-refuses"); len(found) != 1 || found[0].Severity != c.want {
			t.Errorf("%+v: got %+v", c, found)
		}
	}
}
