package cmd

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

const externalName = `
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {type: ExternalName, externalName: db.example.com}}
---
{apiVersion: networking.istio.io/v1beta1, kind: DestinationRule, metadata: {name: db},
 spec: {host: db, trafficPolicy: {tls: {mode: SIMPLE}}}}
`

func TestPrecheckWithoutACluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	for _, c := range []struct {
		name, args, says string
		exit             int
		rules, not       []string
	}{
		{name: "the example", args: "--to 1.32.0 --snapshot ../../examples/snapshot", exit: 3,
			not: []string{"not-seen", "label-names-nothing"},
			rules: []string{
				"config-pinned-to-revision", "proxy-image-pinned", "gateway-rbac-filter-renamed", "authz-method-case",
				"app-label-restored",
			}},
		{
			name: "an older Kubernetes", args: "--to 1.32 --kube-version v1.28.3-eks-1 --snapshot " +
				"../../examples/snapshot", exit: 3, rules: []string{"kubernetes-range"},
		},
		{
			name: "manifests alone", args: "--from 1.20 --to 1.21 --kube-version 1.28 --snapshot -", exit: 3,
			rules: []string{"externalname-alias", "files-only"},
		},
		{
			name: "clean manifests", args: "--from 1.31 --to 1.32 --kube-version 1.34 --snapshot -",
			rules: []string{"files-only"}, not: []string{"not-seen"},
		},
		{name: "no version", args: "--to 1.32 --snapshot -", exit: 1, says: "give it with --from"},
		{name: "a downgrade", args: "--from 1.32 --to 1.31 --snapshot -", exit: 1, says: "no upgrade"},
		{name: "two readers of stdin", args: "--to 1.32 --snapshot - -f -", exit: 1, says: "only once"},
		{name: "a version for a cluster", args: "--to 1.32 --kube-version 1.34", exit: 1, says: "goes with --snapshot"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var out, errOut bytes.Buffer
			streams := genericiooptions.IOStreams{In: strings.NewReader(externalName), Out: &out, ErrOut: &errOut}
			if exit := Run(t.Context(), strings.Fields("precheck -o json "+c.args), streams); exit != c.exit ||
				!strings.Contains(out.String()+errOut.String(), c.says) {
				t.Fatalf("exit %d, want %d saying %q:\n%s%s", exit, c.exit, c.says, &out, &errOut)
			}
			if c.exit == api.ExitError {
				return
			}
			var report api.PrecheckReport
			if err := json.Unmarshal(out.Bytes(), &report); err != nil {
				t.Fatal(err)
			}
			for _, rule := range slices.Concat(c.rules, c.not) {
				if found := slices.ContainsFunc(report.Findings,
					func(f api.Finding) bool { return f.Rule == rule }); found != slices.Contains(c.rules, rule) {
					t.Errorf("%s: found = %t in\n%s", rule, found, &out)
				}
			}
		})
	}
}
