package cmd

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// twoTeams has a blocker for warehouse, and none for shop.
const twoTeams = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: pinned, namespace: warehouse},
 spec: {configPatches: [{applyTo: CLUSTER, match: {proxy: {proxyVersion: '^1\.30.*'}},
                         patch: {operation: MERGE, value: {connect_timeout: 1s}}}]}}
`

const operator = `{apiVersion: install.istio.io/v1alpha1, kind: IstioOperator,
 metadata: {name: mesh, namespace: istio-system}, spec: {tag: %s}}`

func TestVersionsAndPartsWithoutACluster(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	for name, text := range map[string]string{
		"facts.yaml": meshtest.SupportFile, "teams.yaml": twoTeams,
		"shop.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
		"newer.yaml": strings.NewReplacer("latest: 1.31.4", "latest: 1.31.7", "2026-11-13", "2026-12-20").
			Replace(meshtest.SupportFile),
		"repo/prod/istio.yaml": fmt.Sprintf(operator, "1.30.2"), "repo/prod/teams.yaml": twoTeams,
		"repo/test/istio.yaml": fmt.Sprintf(operator, "1.31.0"), "repo/package.json": "{}",
		"older.yaml": strings.ReplaceAll(meshtest.SupportFile, "2026-11-13", "2026-11-10"),
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700),
			os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	const teams = "--to 1.31.4 --snapshot teams.yaml "
	for _, c := range []struct {
		args, today string
		exit        int
		says, not   []string
	}{
		{args: "", says: []string{
			"1.30.8 has been out of support since 2026-12-16", "Go to: 1.32.0", "At least: 1.31.4",
			"No upgrade was checked", "Next: kubectl meshupgrade precheck --to 1.32.0",
		}, not: []string{"days ago"}},
		{args: "-o json", says: []string{`"kind": "AdviceReport"`, `"support": "ended"`, `"factsOld": false`}},
		{args: "-o markdown", says: []string{"- **Go to:** 1.32.0"}},
		{today: "2027-02-01", says: []string{"80 days ago", "--catalog FILE"}},
		{today: "soon", exit: 1, says: []string{"MESHUPGRADE_TODAY"}},
		{args: "--to=", exit: 1, says: []string{"name the version to go to, as in --to 1.32.0"}},
		{args: "--fail-on warning", exit: 1, says: []string{"name the version"}},
		{args: "-o junit", exit: 1, says: []string{"name the version"}},

		{args: "--to 1.31", says: []string{"1.30.8 -> 1.31.4", "--to 1.31 means 1.31.4", "precheck --to 1.31.4"},
			not: []string{"target-"}},
		{args: "--to 1.31 --catalog newer.yaml -o json", says: []string{`"to": "1.31.7"`, "known on 2026-12-20"}},
		{args: "--to 1.31.4", not: []string{"means"}},
		{args: "--to 1.31.0", says: []string{"target-gives-up-fix", "target-has-later-patch"}},
		{args: "--from 1.28.0 --to 1.29", says: []string{"xds-debug-auth", "target-out-of-support"}},
		{args: "--from 1.28.0 --to 1.29.0", not: []string{"xds-debug-auth"}},

		{args: "--catalog older.yaml", says: []string{"older.yaml is of 2026-11-10, and the built-in facts"}},
		{args: "--catalog shop.yaml", exit: 1, says: []string{"not of kind SupportCatalog/v1"}},
		{args: "--catalog missing.yaml", exit: 1, says: []string{"check the path"}},
		{args: "--catalog=", exit: 1, says: []string{"takes the path of a file"}},

		{args: teams + "-n warehouse", exit: 3, says: []string{"warehouse/pinned"}, not: []string{"has 1 blocker"}},
		{args: teams + "-n shop", exit: 3, says: []string{"rest of the mesh has 1 blocker"}, not: []string{"pinned"}},
		{args: teams + "-n shop -o junit", exit: 3, says: []string{`failures="1"`}, not: []string{"pinned"}},
		{args: "--to 1.31.4 -n shop -o junit", says: []string{`failures="0"`, "rest of the mesh"}},
		{args: teams + "-n shpo", exit: 1, says: []string{`nothing of namespace "shpo"`}},

		{args: "--snapshot repo", says: []string{"Running: 1.30.2", "Running: 1.31.0", "precheck --to 1.32.0"}},
		{args: "--snapshot shop.yaml", exit: 1, says: []string{"give it with --from"}},
		{args: "--snapshot repo -o sarif", exit: 1, says: []string{"name the version"}},
		{args: "--snapshot repo --to 1.31 -n warehouse", exit: 3,
			says: []string{"means 1.31.4", "warehouse/pinned (repo/prod/teams.yaml:"}},
		{args: "--snapshot repo --to 1.31 -n shop -o sarif", exit: 3, not: []string{"warehouse/pinned"}},
	} {
		t.Run(c.args+c.today, func(t *testing.T) {
			if t.Setenv(todayVariable, "2026-12-27"); c.today != "" {
				t.Setenv(todayVariable, c.today)
			}
			args := "precheck --catalog facts.yaml --from 1.30.8 --kube-version 1.34 --snapshot shop.yaml " + c.args
			if strings.HasPrefix(c.args, "--snapshot") {
				args = "precheck --catalog facts.yaml " + c.args
			}
			var out bytes.Buffer
			exit := Run(t.Context(), strings.Fields(args), genericiooptions.IOStreams{Out: &out, ErrOut: &out})
			said := strings.Join(strings.Fields(out.String()), " ")
			if exit != c.exit {
				t.Errorf("exit %d, want %d:\n%s", exit, c.exit, &out)
			}
			for _, text := range c.says {
				if !strings.Contains(said, text) {
					t.Errorf("%q is missing from:\n%s", text, &out)
				}
			}
			for _, text := range c.not {
				if strings.Contains(said, text) {
					t.Errorf("%q is in:\n%s", text, &out)
				}
			}
		})
	}
}
