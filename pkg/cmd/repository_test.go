package cmd

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

const (
	shop = `apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {istio-injection: enabled}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: example.test/web:1}]}
`
	// The object begins on line 2.
	pinnedFilter = `# Larger buffers.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: buffers, namespace: shop}
spec:
  configPatches:
  - applyTo: CLUSTER
    match: {context: SIDECAR_OUTBOUND, proxy: {proxyVersion: '^1\.31.*'}}
    patch: {operation: MERGE, value: {per_connection_buffer_limit_bytes: 4096}}
`
	renderedIstiod = `apiVersion: apps/v1
kind: Deployment
metadata: {name: istiod, namespace: istio-system, labels: {app: istiod, istio.io/rev: default}}
spec:
  template:
    metadata: {labels: {app: istiod}}
    spec: {containers: [{name: discovery, image: example.test/pilot:1.31.4}]}
`
	istiodService = `{apiVersion: v1, kind: Service, metadata: {name: istiod, namespace: istio-system},
 spec: {selector: {app: istiod}, ports: [{port: 443}]}}`
	validator = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
 metadata: {name: istiod-default-validator, labels: {app: istiod}},
 webhooks: [{name: validation.istio.io, clientConfig: {service: {name: istiod, namespace: istio-system}}}]}`
	testPod = `{apiVersion: v1, kind: Pod, metadata: {name: t, uid: "1"}, spec: {containers: [{name: t, image: t}]}}`

	operatorHead = "apiVersion: install.istio.io/v1alpha1\nkind: IstioOperator\nmetadata: {name: mesh}\n"
	helmRelease  = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: istiod, namespace: istio-system}
spec:
  chart: {spec: {chart: istiod, version: 1.31.4}}
`
	application = `apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: istiod}
spec:
  destination: {namespace: istio-system}
  source:
    chart: istiod
    targetRevision: 1.31.4
`
	scalePatch = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}"

	badMesh, goodMesh = "{meshConfig: {connectTimeout: soon}}", "{meshConfig: {connectTimeout: 5s}}"

	pinned = "envoyfilter-version-pinned EnvoyFilter shop/buffers "
	from   = "--from 1.31.4 "
)

var freeFilter = strings.Replace(pinnedFilter, `, proxy: {proxyVersion: '^1\.31.*'}`, "", 1)

type tree map[string]string

// precheckIn runs in a new folder that holds the files.
func precheckIn(t *testing.T, files tree, args string) (exit int, out, errOut string) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "none")
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if !strings.Contains(args, "--snapshot") {
		args += " --snapshot ."
	}
	var stdout, stderr bytes.Buffer
	exit = Run(t.Context(), strings.Fields("precheck --to 1.32.0 --kube-version 1.34 "+args),
		genericiooptions.IOStreams{In: &bytes.Buffer{}, Out: &stdout, ErrOut: &stderr})
	return exit, stdout.String(), stderr.String()
}

type repositoryCase struct {
	name  string
	files tree
	args  string
	exit  int
	// found are all blockers and unknowns, and skipped all that was skipped.
	found, skipped []string
	says           string
}

func (c repositoryCase) run(t *testing.T) {
	exit, out, errOut := precheckIn(t, c.files, "-o json "+c.args)
	if exit != c.exit || !strings.Contains(out+errOut, c.says) || strings.Contains(out+errOut, "hunter2") {
		t.Fatalf("exit %d, want %d saying %q:\n%s%s", exit, c.exit, c.says, out, errOut)
	}
	var report api.PrecheckReport
	if err := json.Unmarshal([]byte(out), &report); err != nil && exit != api.ExitError {
		t.Fatal(err)
	}
	var found, skipped []string
	for _, f := range report.Findings {
		for _, object := range f.Objects {
			if !f.Waived && (f.Severity == api.SeverityBlocker || f.Severity == api.SeverityUnknown) {
				found = append(found, f.Rule+" "+object.String())
			}
		}
	}
	if report.Files != nil {
		for _, file := range report.Files.Skipped {
			skipped = append(skipped, fmt.Sprint(file.Path, " ", file.Reason))
		}
	}
	if !slices.Equal(found, c.found) || !slices.Equal(skipped, c.skipped) {
		t.Errorf("found %q, want %q\nskipped %q, want %q\n%s", found, c.found, skipped, c.skipped, out)
	}
}

func runAll(t *testing.T, cases []repositoryCase) {
	for _, c := range cases {
		t.Run(c.name, c.run)
	}
}

func TestCleanManifestsPassWithOneNote(t *testing.T) {
	exit, out, _ := precheckIn(t, tree{"shop.yaml": shop}, from+"-o json")
	var report api.PrecheckReport
	if err := json.Unmarshal([]byte(out), &report); err != nil || exit != 0 || report.Workloads != 1 ||
		strings.Count(out, `"files-only"`) != 1 || strings.Contains(out, "not-seen") {
		t.Errorf("exit %d, %v:\n%s", exit, err, out)
	}
	_, out, _ = precheckIn(t, tree{"shop.yaml": strings.Replace(shop, "enabled", "disabled", 1)}, from)
	if !strings.Contains(out, "0 workloads") {
		t.Errorf("a namespace without injection counts:\n%s", out)
	}
}

func TestWhatIsNoManifest(t *testing.T) {
	litter := func(filter string) tree {
		return tree{
			"chart/Chart.yaml":         "apiVersion: v2\nname: web\nversion: 1.0.0\n",
			"chart/templates/web.yaml": "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ .Values.name }}\n",
			"chart/values.yaml":        "name: web\n",
			"ci/build.yml":             "steps:\n- run: make\n",
			"mesh/buffers.yaml":        filter,
			"mesh/kustomization.yaml":  "resources: [buffers.yaml]\n",
			"mesh/scale.yaml":          scalePatch,
			"package.json":             `{"name": "web"}`,
			".hidden/buffers.yaml":     pinnedFilter,
			"README.md":                "# Shop",
		}
	}
	skipped := []string{
		".hidden not-entered", "chart/Chart.yaml no-manifest", "chart/templates/web.yaml template",
		"chart/values.yaml no-manifest", "ci/build.yml no-manifest", "mesh/scale.yaml patch",
		"package.json no-manifest",
	}
	broken := shop + "  replicas: hunter2: 2\n"
	runAll(t, []repositoryCase{
		{name: "beside a blocker", files: litter(pinnedFilter), args: from, exit: 3, skipped: skipped,
			found: []string{pinned + "(mesh/buffers.yaml:2)"}},
		{name: "beside nothing", files: litter(freeFilter), args: from, skipped: skipped,
			says: "may hide more: 2 in all"},
		{name: "named by itself", files: litter(freeFilter), args: from + "--snapshot chart/values.yaml", exit: 1,
			says: "chart/values.yaml: line 1"},
		{name: "only templates", files: litter(freeFilter), args: from + "--snapshot chart", exit: 1,
			says: "render chart/templates/web.yaml"},
		{name: "a broken manifest", files: tree{"a/shop.yaml": broken, "f.yaml": pinnedFilter}, args: from, exit: 1,
			says: "error: a/shop.yaml: line 13: ", skipped: []string{"a/shop.yaml broken"},
			found: []string{pinned + "(f.yaml:2)", "manifest-broken File shop.yaml (a/shop.yaml:13)"}},
		{name: "a waived one", files: tree{"a/shop.yaml": broken}, skipped: []string{"a/shop.yaml broken"},
			args: from + "--waive manifest-broken:File//shop.yaml"},
	})
}

func TestObjectsOfOneName(t *testing.T) {
	two := tree{"prod/f.yaml": pinnedFilter, "staging/f.yaml": freeFilter}
	runAll(t, []repositoryCase{
		{name: "the first differs", files: two, args: from, exit: 3, found: []string{pinned + "(prod/f.yaml:2)"}},
		{name: "the last differs", files: tree{"a.yaml": freeFilter, "b.yaml": pinnedFilter}, args: from, exit: 3,
			found: []string{pinned + "(b.yaml:2)"}},
		{name: "within a file", files: tree{"a.yaml": pinnedFilter + "---\n" + freeFilter}, args: from, exit: 3,
			found: []string{pinned + "(a.yaml:2)"}},
		{name: "equal copies", files: tree{"a/f.yaml": pinnedFilter, "b/f.yaml": pinnedFilter}, args: from, exit: 3,
			found: []string{pinned + "(a/f.yaml:2)", pinned + "(b/f.yaml:2)"}, says: `"variants": 1`},
		{name: "a later argument overrides", files: two, args: from + "--snapshot prod --snapshot staging",
			skipped: []string{"prod/f.yaml overridden"}},
	})
}

func TestKustomize(t *testing.T) {
	pin := "resources: [../base]\npatches:\n- target: {kind: EnvoyFilter}\n  patch: '- {op: add, " +
		`path: /spec/configPatches/0/match/proxy, value: {proxyVersion: "^1.31.*"}}'`
	base := func(filter, overlay string) tree {
		return tree{
			"base/kustomization.yaml": "resources: [f.yaml]", "base/f.yaml": filter, "prod/kustomization.yaml": overlay,
		}
	}
	runAll(t, []repositoryCase{
		{name: "a patch adds a blocker", files: base(freeFilter, pin), args: from, exit: 3,
			found: []string{pinned + "(base/f.yaml:2 via prod)"}},
		{name: "two overlays of one base", args: from, exit: 3, found: []string{pinned + "(base/f.yaml:2 via a)"},
			files: tree{"base/kustomization.yaml": "resources: [f.yaml]", "base/f.yaml": freeFilter,
				"a/kustomization.yaml": pin, "b/kustomization.yaml": pin}},
		{name: "a patch removes one", args: from, files: base(pinnedFilter, "resources: [../base]\npatches:\n"+
			"- {target: {kind: EnvoyFilter}, patch: '- {op: remove, path: /spec/configPatches/0/match/proxy}'}")},
		{name: "a patch of what is remote", args: from, exit: 3, skipped: []string{"prod/kustomization.yaml left-out"},
			files: base(pinnedFilter, "resources: [../base, 'http://127.0.0.1:1/web.yaml']\n"+
				"namespace: prod\npatches:\n"+
				"- patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}'\n"+
				"- patch: '{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, "+
				"metadata: {name: buffers, namespace: shop}, spec: {priority: 1}}'"),
			found: []string{"envoyfilter-version-pinned EnvoyFilter prod/buffers (base/f.yaml:2 via prod)"}},
		{name: "a patch of nothing", args: from, skipped: []string{"prod/kustomization.yaml not-built"},
			files: base(freeFilter, "resources: [../base]\npatches:\n"+
				"- patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}'")},
		{name: "a broken kustomization", files: base(freeFilter, "resources:\n\t- ../base"), args: from, exit: 1,
			skipped: []string{"prod/kustomization.yaml broken"}, says: "error: prod/kustomization.yaml: line 2",
			found: []string{"manifest-broken File kustomization.yaml (prod/kustomization.yaml:2)"}},
		{name: "a template of one", files: base(freeFilter, "resources:\n{{- range .Bases }}\n- {{ . }}\n{{- end }}"),
			args: from, skipped: []string{"prod/kustomization.yaml template"}},
		{name: "its only file is broken", files: base(freeFilter+"\tpriority: 1\n", "resources: [../base]"), args: from,
			exit: 1, says: "error: base/f.yaml: line "},
		{name: "a build fails", files: base(pinnedFilter, "resources: [../base, gone.yaml]"), args: from, exit: 3,
			found: []string{pinned + "(base/f.yaml:2)"}, skipped: []string{"prod/kustomization.yaml not-built"},
			says: "gone.yaml does not exist"},
	})
}

func TestKustomizeFetchesAndRunsNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was fetched", r.URL)
	}))
	defer server.Close()
	for _, entry := range []string{
		"bases: [URL/a.yaml]", "components: ['URL/a/b.git//c?ref=hunter2']", "patches: [{path: URL/p.yaml}]",
		"patchesStrategicMerge: [URL/p.yaml]", "configMapGenerator: [{name: c, files: [a=URL/a]}]",
		"transformers: [URL/t.yaml]", "transformers: [fetches.yaml]", "generators: [runs.yaml]",
		"helmCharts: [{name: web, repo: URL}]", "openapi: {path: URL/o.json}",
	} {
		t.Run(entry, func(t *testing.T) {
			exit, out, _ := precheckIn(t, tree{
				"kustomization.yaml": "resources: [f.yaml]\n" + strings.ReplaceAll(entry, "URL", server.URL),
				"f.yaml":             pinnedFilter, "plugin.sh": "#!/bin/sh\ntouch ran\n",
				"fetches.yaml": "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, " +
					"path: '" + server.URL + "'}",
				"runs.yaml": "{apiVersion: example.test/v1, kind: G, metadata: {name: g, annotations: " +
					"{config.kubernetes.io/function: 'exec: {path: ./plugin.sh}'}}}",
			}, from+"-o json")
			if _, err := os.Stat("ran"); err == nil || exit != 3 || !strings.Contains(out, `"left-out"`) ||
				strings.Contains(out, "not-built") || strings.Contains(out, "hunter2") {
				t.Errorf("exit %d, plugin's file: %v\n%s", exit, err, out)
			}
		})
	}
}

func fluxVariable(version string) string {
	return `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: mesh}
spec: {postBuild: {substituteFrom: [{kind: ConfigMap, name: versions}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: versions}, data: {istio: ` + version + "}}"
}

func TestSettingsInTheFiles(t *testing.T) {
	for place, declare := range map[string]func(values string) tree{
		"IstioOperator mesh": func(values string) tree {
			return tree{"istio.yaml": operatorHead + "spec: {tag: 1.31.4, " + values[1:]}
		},
		"HelmRelease istio-system/istiod": func(values string) tree {
			return tree{
				"istio.yaml": helmRelease + "  values: " + values, "kustomization.yaml": "resources: [istio.yaml]",
			}
		},
		"Application istiod": func(values string) tree {
			return tree{"istio.yaml": application + "    helm: {values: '" + values + "'}"}
		},
	} {
		runAll(t, []repositoryCase{
			{name: place + " bad", files: declare(badMesh), exit: 3,
				found: []string{"mesh-value-invalid " + place + " (istio.yaml:1)"}},
			{name: place + " good", files: declare(goodMesh), says: `"from": "1.31.4"`},
			{name: place + " corrected", files: declare(badMesh), args: "--set meshConfig.connectTimeout=5s"},
		})
	}
	at := func(version string) string { return strings.Replace(helmRelease, "1.31.4", version, 1) }
	runAll(t, []repositoryCase{
		{name: "a range within a minor", files: tree{"i.yaml": at("'>=1.31.2 <1.32'")}, says: `"from": "1.31`},
		{name: "a range of two", files: tree{"i.yaml": at("'>=1.30.2 <1.32'")}, exit: 1, says: "give it with --from"},
		{name: "a variable of Flux", files: tree{"i.yaml": at("'${istio}'"), "a/flux.yaml": fluxVariable("1.31.3")},
			says: `"from": "1.31.3"`},
		{name: "one that differs", exit: 1, says: "give it with --from", files: tree{
			"i.yaml": at("'${istio}'"), "a/flux.yaml": fluxVariable("1.31.3"), "b/flux.yaml": fluxVariable("1.30.3"),
		}},
		{name: "a misspelt kind", files: tree{"i.yaml": strings.Replace(helmRelease, "HelmR", "Helmr", 1)}, args: from,
			exit: 1, says: "check the spelling"},
		{name: "one cluster is ahead", files: tree{"prod/i.yaml": helmRelease, "staging/i.yaml": at("1.32.0")},
			says: "already at 1.32.0"},
		{name: "one is too old", files: tree{"prod/i.yaml": helmRelease, "lab/i.yaml": at("1.9.0")}, exit: 5,
			found: []string{"variant-not-judged HelmRelease istio-system/istiod (lab/i.yaml:1)"}},
		{name: "the files hold the target", files: tree{"i.yaml": at("1.32.0")}, exit: 1, says: "give it with --from"},
		{name: "--from outranks them", files: tree{"i.yaml": at("1.32.0")}, args: from},
	})
}

func TestOverlayWithManifests(t *testing.T) {
	with := func(overlay string) tree { return tree{"shop.yaml": shop, "istio.yaml": overlay} }
	args, namespace := from+"--snapshot shop.yaml -f istio.yaml", "kind: Namespace\nmetadata: {name: a}\n---\n"
	invalid := []string{"mesh-value-invalid Overlay 1-32-0 (istio.yaml:1)"}
	runAll(t, []repositoryCase{
		{name: "bad", files: with(operatorHead + "spec: " + badMesh), args: args, exit: 3, found: invalid},
		{name: "good", files: with(operatorHead + "spec: " + goodMesh), args: args},
		{name: "only --set", files: tree{"shop.yaml": shop}, args: from + "--set meshConfig.connectTimeout=soon",
			exit: 3, found: []string{"mesh-value-invalid Overlay 1-32-0"}},
		{name: "beside a Namespace", files: with(namespace + operatorHead + "spec: " + badMesh), args: args, exit: 3,
			found: invalid, says: "leaving out: Namespace on line 1"},
		{name: "two operators", files: with(operatorHead + "---\n" + operatorHead), args: args, exit: 1,
			says: "line 5: a second IstioOperator"},
	})
}

func TestManifestsProveNoAbsence(t *testing.T) {
	rendered := tree{"istiod.yaml": renderedIstiod, "service.yaml": istiodService, "validator.yaml": validator}
	listed := tree{"pods.yaml": "{apiVersion: v1, kind: List, items: [" + testPod + "]}",
		"services.yaml": "{apiVersion: v1, kind: List, items: [" +
			strings.Replace(istiodService, "name: istiod", `uid: "2", name: istiod`, 1) + "]}",
		"istiod.yaml": renderedIstiod + "---\n" + validator}
	rendered["pod.yaml"] = testPod
	runAll(t, []repositoryCase{
		{name: "a test pod", files: rendered},
		{name: "another Service", args: from, files: tree{"validator.yaml": validator,
			"service.yaml": strings.Replace(istiodService, "name: istiod", "name: other", 1)}},
		{name: "a cluster's own lists", files: listed, exit: 3,
			args:  "--snapshot istiod.yaml --snapshot pods.yaml --snapshot services.yaml",
			found: []string{"webhook-dead ValidatingWebhookConfiguration istiod-default-validator (istiod.yaml:9)"}},
	})
}

func TestSARIF(t *testing.T) {
	files := tree{
		"my mesh/f#1.yaml": pinnedFilter, "b/f.yaml": strings.Replace(pinnedFilter, "name: buffers", "name: b", 1),
	}
	exit, out, _ := precheckIn(t, files, from+"-o sarif --waive envoyfilter-version-pinned:EnvoyFilter/shop/b")
	var log struct {
		Version string
		Runs    []struct {
			Results []struct {
				RuleID, Level string
				Suppressions  []struct{ Kind string }
				Locations     []struct {
					PhysicalLocation struct {
						ArtifactLocation struct{ URI string }
						Region           struct{ StartLine int }
					}
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(out), &log); err != nil || exit != 3 || log.Version != "2.1.0" {
		t.Fatalf("exit %d, %v:\n%s", exit, err, out)
	}
	var got []string
	for _, r := range log.Runs[0].Results {
		got = append(got, fmt.Sprint(r))
	}
	for _, want := range []string{
		"{envoyfilter-version-pinned error [] [{{{my%20mesh/f%231.yaml} {2}}}]}",
		"{envoyfilter-version-pinned error [{external}] [{{{b/f.yaml} {2}}}]}",
		"{files-only note [] [{{{b/f.yaml} {1}}}]}",
	} {
		if !slices.Contains(got, want) {
			t.Errorf("%s is not among %q", want, got)
		}
	}
}
