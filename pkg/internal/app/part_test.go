package app

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

var (
	shopItself = api.Object{Kind: "Namespace", Name: "shop"}
	shopWeb    = api.Object{Kind: "Deployment", Namespace: "shop", Name: "web"}
	namesake   = api.Object{Kind: "Deployment", Namespace: "warehouse", Name: "shop"}
)

func TestNarrowPrecheck(t *testing.T) {
	finding := func(severity api.Severity, objects ...api.Object) api.Finding {
		return api.Finding{Severity: severity, Objects: objects}
	}
	waived := finding(api.SeverityBlocker, namesake)
	waived.Waived = true
	got := &api.PrecheckReport{Verdict: api.VerdictBlocked, Findings: []api.Finding{
		finding(api.SeverityBlocker, namesake), finding(api.SeverityUnknown),
		finding(api.SeverityWarning, shopWeb, namesake), finding(api.SeverityWarning, shopItself),
		finding(api.SeverityNote), waived,
	}}
	want := &api.PrecheckReport{
		Verdict: api.VerdictBlocked,
		Findings: []api.Finding{
			finding(api.SeverityUnknown), finding(api.SeverityWarning, shopWeb),
			finding(api.SeverityWarning, shopItself),
		},
		Part: &api.PrecheckPart{Namespace: "shop", OtherBlockers: 1, OtherWarnings: 1, OtherNotes: 1, OtherWaived: 1},
	}
	if NarrowPrecheck(got, "shop"); !cmp.Equal(want, got) {
		t.Error(cmp.Diff(want, got))
	}
}

func TestNarrowStatus(t *testing.T) {
	shop := api.NamespaceStatus{Name: "shop", Proxies: map[string]int{"old": 2}}
	got := &api.StatusReport{
		Namespaces: []api.NamespaceStatus{shop, {Name: "warehouse", Proxies: map[string]int{"old": 3, "new": 1}}},
		Gateways:   []api.GatewayStatus{{Object: namesake}},
		Wave:       &api.WaveStatus{Workloads: []api.WaveWorkload{{Object: namesake}, {Object: shopWeb}}},
		Sources:    api.Sources{SourceChanges: []api.SourceChange{{Object: shopItself}, {Object: namesake}}},
	}
	want := &api.StatusReport{
		Namespaces: []api.NamespaceStatus{shop}, Gateways: []api.GatewayStatus{},
		Wave:    &api.WaveStatus{Workloads: []api.WaveWorkload{{Object: shopWeb}}},
		Sources: api.Sources{SourceChanges: []api.SourceChange{{Object: shopItself}}},
		Part: &api.StatusPart{
			Namespace: "shop", OtherNamespaces: 1, OtherProxies: 4, OtherGateways: 1, OtherWaveWorkloads: 1,
			OtherSourceChanges: 1,
		},
	}
	if NarrowStatus(got, "shop"); !cmp.Equal(want, got) {
		t.Error(cmp.Diff(want, got))
	}
}
