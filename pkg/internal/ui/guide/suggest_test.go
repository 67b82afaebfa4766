package guide

import (
	"slices"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func TestSafestNamespace(t *testing.T) {
	for _, c := range []struct {
		name    string
		proxies map[string]int
		want    string
	}{
		{"the smallest", map[string]int{"shop": 9, "mail": 2, "idle": 0}, "mail"},
		{"not production, however large", map[string]int{"mail": 1, "shop-staging": 30}, "shop-staging"},
		{"a word that only contains dev", map[string]int{"devices": 5, "mail": 2}, "mail"},
		{"never one with a gateway", map[string]int{"edge-test": 1, "shop": 9}, "shop"},
		{"only gateways", map[string]int{"edge-test": 1}, ""},
	} {
		status := &api.StatusReport{
			Upgrade:  api.Upgrade{FromRevision: "old"},
			Gateways: []api.GatewayStatus{{Object: api.Object{Namespace: "edge-test"}}},
		}
		for name, count := range c.proxies {
			status.Namespaces = append(status.Namespaces,
				api.NamespaceStatus{Name: name, Proxies: map[string]int{"old": count}})
		}
		if got, _ := safestNamespace(status); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestVersionsWithinReach(t *testing.T) {
	status := &api.StatusReport{Kubernetes: "1.32", Revisions: []api.RevisionStatus{
		{Name: "a", Version: "1.27.3", Proxies: 1}, {Name: "b", Version: "1.30.1", Proxies: 9},
		{Name: "c", Version: "1.32.0"},
	}}
	for revision, want := range map[string][]string{"": {"1.31", "1.32 unsupported"}, "a": {"1.28", "1.29"}, "c": nil} {
		var got []string
		_, choices := versionsFor(status, revision)
		for _, choice := range choices {
			if !choice.supported {
				choice.version += " unsupported"
			}
			got = append(got, choice.version)
		}
		if !slices.Equal(got, want) {
			t.Errorf("from %q: got %q, want %q", revision, got, want)
		}
	}
}
