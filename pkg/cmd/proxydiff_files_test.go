package cmd

import (
	"os"
	"strings"
	"testing"
)

func TestProxyDiffOfAPartAndAWhole(t *testing.T) {
	const (
		db    = `{"name":"db","altStatName":"10.0.0.1"}`
		admin = `{"@type":"type.googleapis.com/envoy.admin.v3.`
		whole = `{"configs":[` +
			admin + `BootstrapConfigDump","bootstrap":{"node":{"id":"sidecar~10.0.0.1~web-1.shop~shop"}}},` +
			admin + `ClustersConfigDump","dynamic_active_clusters":[{"cluster":` + db + `}]},` +
			admin + `ListenersConfigDump","dynamic_listeners":[{"active_state":{"listener":{"name":"in"}}}]}]}`
	)
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"whole": whole, "same": "[" + db + "]", "lost": `[{"name":"other","type":"EDS"}]`,
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for part, want := range map[string]int{"same": 0, "lost": 3} {
		for _, format := range []string{"table", "markdown"} {
			exit, out, errOut := runPlugin(t, "proxy-diff", "--files", "whole", part, "--fail-on", "low", "-o", format)
			if exit != want || !strings.Contains(strings.Join(strings.Fields(out), " "), "holds that kind: listener.") {
				t.Errorf("%s: exit %d, want %d:\n%s%s", part, exit, want, out, errOut)
			}
		}
	}
}
