package cmd

import (
	"strings"
	"testing"
)

func TestVariablesInManifests(t *testing.T) {
	flux := func(value string) string {
		return "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}, " +
			"spec: {postBuild: {substitute: {N: '" + value + "'}}}}"
	}
	const built = "resources: [f.yaml]"
	numbered, found := pinnedFilter+"  priority: ${N}\n", []string{pinned + "(f.yaml:2)"}
	runAll(t, []repositoryCase{
		{name: "a number", files: tree{"f.yaml": numbered, "a.yaml": flux("1")}, args: from, exit: 3, found: found},
		{name: "a number in a build", args: from, exit: 3, found: found,
			files: tree{"f.yaml": numbered, "a.yaml": flux("1"), "kustomization.yaml": built}},
		{name: "a default", files: tree{"f.yaml": pinnedFilter + "  priority: ${N:=1}\n"}, args: from, exit: 3,
			found: found},
		{name: "a default that clusters override", args: from, skipped: []string{"f.yaml template"},
			files: tree{"f.yaml": pinnedFilter + "  priority: ${N:=1}\n", "a.yaml": flux("1"), "b.yaml": flux("2")}},
		{name: "a name in a build", args: from, exit: 3, found: found, files: tree{"a.yaml": flux("buffers"),
			"f.yaml": strings.Replace(pinnedFilter, "buffers,", "'${N}',", 1), "kustomization.yaml": built}},
		{name: "a value that does not fit", args: from, files: tree{"a.yaml": flux("1"),
			"f.yaml": shop + "    # ${N}\n  strategy:\n    type: ${N}\n"}},
	})
}

func TestAVariableIsNoMisspelling(t *testing.T) {
	const policy = "{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: p}, " +
		"spec: {rules: [{to: [{operation: {FIELD: ['VALUE']}}]}]}}"
	for _, c := range []struct{ rule, args, text, bad string }{
		{"virtualservice-stricter", from, "{apiVersion: networking.istio.io/v1, kind: VirtualService, " +
			"metadata: {name: v}, spec: {hosts: [a], gateways: ['VALUE/edge']}}", "a/b"},
		{"authz-method-case", "--from 1.31.0", strings.Replace(policy, "FIELD", "methods", 1), "get"},
		{"validator-stricter", "--from 1.21.6 --to 1.22.8", strings.Replace(policy, "FIELD", "paths", 1), "/{id}"},
	} {
		for _, value := range []string{c.bad, "${name}"} {
			_, out, _ := precheckIn(t, tree{"f.yaml": strings.Replace(c.text, "VALUE", value, 1)}, c.args)
			if strings.Contains(out, c.rule) != (value == c.bad) || !strings.Contains(out, "Judged 1 object") {
				t.Errorf("%s on %s:\n%s", c.rule, value, out)
			}
		}
	}
}

func TestBrokenOrATemplate(t *testing.T) {
	beside := func(text string) tree { return tree{"a.yaml": freeFilter, "f.yaml": text} }
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: p\n"
	template := []string{"f.yaml template"}
	runAll(t, []repositoryCase{
		{name: "a slip beside a $(NAME)", files: beside(pod + "     args:\n    - $(POD)\n"), args: from, exit: 1,
			found: []string{"manifest-broken File f.yaml (f.yaml:7)"}, skipped: []string{"f.yaml broken"}},
		{name: "a variable in a flow list", files: beside(pod + "    args: [${A}]\n"), args: from, skipped: template},
		{name: "one for whole lines", files: beside(pod + "${ENV}\n    image: p\n"), args: from, skipped: template},
		{name: "encrypted", args: from, skipped: template,
			files: beside("apiVersion: ENC[AES256_GCM,data:a]\nkind: ENC[AES256_GCM,data:b]\nsops: {}\n")},
		{name: "the wrong group of Istio's", files: beside(strings.Replace(pinnedFilter, "networking", "security", 1)),
			args: from, exit: 1, says: "check the spelling", skipped: []string{"f.yaml broken"},
			found: []string{"manifest-broken File f.yaml (f.yaml:2)"}},
		{name: "another project's kind", args: from,
			files: beside(strings.Replace(pinnedFilter, "networking.istio.io", "example.test", 1))},
	})
}

func TestNoCopyIsLostInSilence(t *testing.T) {
	const free = "resources: [../prod]\npatches:\n" +
		"- {target: {kind: EnvoyFilter}, patch: '- {op: remove, path: /spec/configPatches/0/match/proxy}'}"
	under := func(dir, applied string) tree {
		return tree{
			dir + "/prod/f.yaml": pinnedFilter, dir + "/prod/kustomization.yaml": "resources: [f.yaml]",
			dir + "/staging/kustomization.yaml": free,
			"flux.yaml": "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}, " +
				"spec: {path: ./" + dir + "/" + applied + "}}",
		}
	}
	runAll(t, []repositoryCase{
		{name: "in a named file", files: tree{"a.yaml": pinnedFilter + "---\n" + freeFilter}, exit: 3,
			args: from + "--snapshot a.yaml", found: []string{pinned + "(a.yaml:2)"}},
		{name: "equal in two arguments", files: tree{"a.yaml": freeFilter, "b.yaml": freeFilter},
			args: from + "--snapshot a.yaml --snapshot b.yaml"},
		{name: "staging builds on prod", files: under("envs", "staging"), args: from, exit: 3,
			found: []string{pinned + "(envs/prod/f.yaml:2)"}},
		{name: "Flux applies the base", files: under("mesh", "prod"), args: from, exit: 3,
			found: []string{pinned + "(mesh/prod/f.yaml:2)"}},
		{name: "nothing applies the base", files: under("mesh", "staging"), args: from},
	})
}

func TestConfigInAnotherProgramsHands(t *testing.T) {
	const (
		release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web}\nspec:\n  values:\n"
		flux    = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}, " +
			"spec: {patches: [{target: {name: NAME}, patch: '[]'}]}}"
	)
	indented := strings.ReplaceAll("\n"+pinnedFilter, "\n", "\n      ")
	for name, c := range map[string][2]string{
		"values":       {release + "    extra:" + indented, "template"},
		"text":         {release + "    extra: |" + indented, "template"},
		"a reference":  {release + "    to: {apiVersion: networking.istio.io/v1, kind: Gateway, name: a}", ""},
		"a patch":      {strings.Replace(flux, "NAME", "istiod", 1), "patch"},
		"another's":    {strings.Replace(flux, "NAME", "web", 1), ""},
		"the operator": {"{apiVersion: sailoperator.io/v1, kind: Istio, metadata: {name: a}}", "template"},
	} {
		var skipped []string
		if c[1] != "" {
			skipped = []string{"f.yaml " + c[1]}
		}
		runAll(t, []repositoryCase{
			{name: name, files: tree{"f.yaml": c[0]}, args: from, skipped: skipped},
			{name: name + " named", files: tree{"f.yaml": c[0]}, args: from + "--snapshot f.yaml", skipped: skipped},
			{name: name + " built", args: from, skipped: skipped,
				files: tree{"f.yaml": c[0], "kustomization.yaml": "resources: [f.yaml]"}},
		})
	}
	runAll(t, []repositoryCase{{name: "a chart around istiod", args: from, skipped: []string{"Chart.yaml template"},
		files: tree{"Chart.yaml": "apiVersion: v2\ndependencies: [{name: istiod}]", "shop.yaml": shop}}})
}

func TestVariantsNameAnObjectOnce(t *testing.T) {
	const namespace = "{apiVersion: v1, kind: Namespace, " +
		"metadata: {name: shop, labels: {istio.io/dataplane-mode: MODE}}}"
	exit, out, _ := precheckIn(t, tree{
		"ztunnel.yaml": "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: ztunnel, namespace: istio-system}, " +
			"spec: {template: {metadata: {labels: {app: ztunnel}}, " +
			"spec: {containers: [{name: istio-proxy, args: [ztunnel], image: 'example.test/ztunnel:1.30.3'}]}}}}",
		"a/ns.yaml": strings.Replace(namespace, "MODE", "ambient", 1),
		"b/ns.yaml": strings.Replace(namespace, "MODE", "none", 1),
	}, from+"-o json")
	if exit != 3 || strings.Count(out, `"node-agent-skew"`) != 1 {
		t.Errorf("exit %d:\n%s", exit, out)
	}
}

func TestRoutesWithoutTheirCRD(t *testing.T) {
	_, out, _ := precheckIn(t, tree{"f.yaml": "{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, " +
		"metadata: {name: g}, spec: {gatewayClassName: istio, listeners: [{name: t, port: 9, protocol: TCP}]}}\n---\n" +
		"{apiVersion: gateway.networking.k8s.io/v1alpha2, kind: TCPRoute, metadata: {name: r}, " +
		"spec: {parentRefs: [{name: g}]}}"}, "--from 1.30.8 -o json")
	if !strings.Contains(out, "has Gateway API 1.6.0 or later") || strings.Contains(out, "delete those") {
		t.Error(out)
	}
}
