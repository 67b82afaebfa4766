package guide

import (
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

func TestSuggestedMinor(t *testing.T) {
	given := api.Advice{Reachable: []api.Release{{Version: "1.27.9"}, {Version: "1.28.10"}, {Version: "1.29.10"}}}
	if got := suggestedMinor(given); got != "1.27" {
		t.Errorf("without a route: got %s, want the nearest", got)
	}
	given.Route = []api.Hop{{To: "1.29.10"}, {To: "1.31.4"}}
	if got := suggestedMinor(given); got != "1.29" {
		t.Errorf("got %s, want the first hop", got)
	}
}
