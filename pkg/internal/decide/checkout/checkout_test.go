package checkout

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// vocabulary has the changes that the cases in testdata name.
const vocabulary = `
namespace: {kind: Namespace, name: shop, fields: [{path: [metadata, labels, istio.io/rev], before: old, after: new}]}
swap: {kind: Namespace, name: shop, fields: [
  {path: [metadata, labels, istio-injection], before: enabled}, {path: [metadata, labels, istio.io/rev], after: new}]}
label: {kind: Namespace, name: shop, fields: [{path: [metadata, labels, istio.io/rev], after: new}]}
web: {kind: Deployment, namespace: shop, name: web, fields: [
  {path: [spec, template, metadata, labels, istio.io/rev], before: old, after: new}]}
cron: {kind: CronJob, namespace: shop, name: report, fields: [
  {path: [spec, jobTemplate, spec, template, metadata, labels, istio.io/rev], before: old, after: new}]}
edge: {kind: Gateway, namespace: shop, name: edge, fields: [
  {path: [metadata, labels, istio.io/rev], before: old, after: new}]}
gateway: {kind: Release, action: edit, namespace: edge, name: ingress, chart: gateway, fields: [
  &version {path: [version], before: 1.31.0, after: 1.32.1},
  &revision {path: [values, revision], before: old, after: new}]}
first-gateway: {kind: Release, action: edit, namespace: edge, name: ingress, chart: gateway, fields: [
  *version, &first {path: [values, revision], after: new}]}
base: {kind: Release, action: edit, namespace: istio-system, name: istio-base, chart: base, fields: [
  *version, {path: [values, defaultRevision], before: old, after: new}]}
cni: {kind: Release, action: edit, namespace: istio-system, name: istio-cni, chart: cni, fields: [*version]}
awaited-cni: {kind: Release, action: edit, name: istio-cni, chart: cni, awaited: true, fields: [*version]}
hidden: {kind: Release, action: edit, name: istio-cni, chart: cni, fields: [{path: [values, token], hidden: true}]}
unknown: {kind: Release, action: edit, name: ingress, chart: gateway, fields: [{path: [values, a, b], after: 3}]}
istiod: {kind: Release, action: edit, namespace: istio-system, name: istiod-old, chart: istiod, fields: [
  &name {path: [name], before: istiod-old, after: istiod-new}, *version, *revision]}
pinned-istiod: {kind: Release, action: edit, namespace: istio-system, name: istiod-old, chart: istiod, fields: [
  *name, *version, *revision, {path: [values, global, tag], before: 1.31.0, after: 1.32.1}]}
first-istiod: {kind: Release, action: edit, namespace: istio-system, name: istiod, chart: istiod, fields: [
  {path: [name], before: istiod, after: istiod-new}, *version, *first,
  {path: [values, revisionTags], after: [default]}]}
add: {kind: Release, action: add, namespace: istio-system, name: istiod-new, chart: istiod, installs: old, fields: [
  *name, *version, *revision, &untag {path: [values, revisionTags], before: [prod, default], after: []}]}
remove-old: {kind: Release, action: remove, namespace: istio-system, name: istiod-old, chart: istiod, installs: old}
remove-new: {kind: Release, action: remove, namespace: istio-system, name: istiod-new, chart: istiod, installs: new}
untag: {kind: Release, action: edit, namespace: istio-system, name: a, chart: istiod, installs: old, fields: [*untag]}
tag: {kind: Release, action: edit, namespace: istio-system, name: b, chart: istiod, installs: new, fields: [
  {path: [values, revisionTags], before: [], after: [prod, default]}]}
untag-prod: {kind: Release, action: edit, name: a, chart: istiod, installs: old, fields: [
  {path: [values, revisionTags], before: [prod, default], after: [default]}]}
operator: {kind: IstioOperator, name: a, fields: [{path: [spec, revision], before: old, after: new}, *version]}
first-operator: {kind: IstioOperator, name: a, fields: [{path: [spec, revision], after: new}, *version,
  {path: [spec, values, revisionTags], after: [default]}]}
`

func changesNamed(t failer, names ...string) (changes []source.Change) {
	var all map[string]source.Change
	must(t, yaml.Unmarshal([]byte(vocabulary), &all))
	for _, name := range names {
		if all[name].Kind == "" {
			t.Fatalf("no change is called %s", name)
		}
		changes = append(changes, all[name])
	}
	return changes
}

func reversed(t failer, changes []source.Change) (back []source.Change) {
	for _, c := range slices.Backward(changes) {
		if c.Action == api.SourceAdd {
			c = changesNamed(t, "remove-new")[0]
		}
		back = append(back, c.Reversed())
	}
	return back
}

func texts(files map[string][]byte) map[string]string {
	all := map[string]string{}
	for name, content := range files {
		if content != nil {
			all[name] = string(content)
		}
	}
	return all
}

// edited also checks that a second run finds nothing to do.
func edited(t failer, files map[string][]byte, changes []source.Change, live settings.Releases) (
	map[string][]byte, Result,
) {
	t.Helper()
	result, after := Edit(files, changes, live), maps.Clone(files)
	maps.Copy(after, result.Files)
	maps.DeleteFunc(after, func(_ string, content []byte) bool { return content == nil })
	if again := Edit(after, changes, live); len(again.Files) > 0 || len(again.Problems) != len(result.Problems) {
		t.Fatalf("a second run gave %q and %v after %v", again.Files, again.Problems, result.Problems)
	}
	return after, result
}

// TestCases reads archives in which "-- case NAME --" begins a case. In the files that follow it, a line that starts
// with < is there only before the edit, and one with > only after it.
func TestCases(t *testing.T) {
	archives, err := filepath.Glob("testdata/*.txtar")
	must(t, err)
	for _, name := range archives {
		archive, err := os.ReadFile(name)
		must(t, err)
		for _, text := range strings.Split("\n"+string(archive), "\n-- case ")[1:] {
			title, body, _ := strings.Cut(strings.TrimSuffix(text, "\n"), " --\n")
			parts := strings.Split(body, "\n-- ")
			t.Run(title, func(t *testing.T) { runCase(t, []byte(parts[0]), parts[1:]) })
		}
	}
}

func runCase(t *testing.T, header []byte, files []string) {
	var c struct {
		Changes, Problems []string
		Placed            [][]string
		// Live has the values of releases, by namespace/name/chart.
		Live    map[string]json.RawMessage
		OneWay  bool
		Deleted string
	}
	must(t, yaml.UnmarshalStrict(header, &c))
	var live settings.Releases
	for key, values := range c.Live {
		parts := strings.Split(key, "/")
		parsed, err := overlay.OfRelease(values)
		must(t, err)
		live = append(live, &settings.Release{
			ReleaseName: mesh.ReleaseName{Namespace: parts[0], Name: parts[1]}, Chart: parts[2], Values: parsed,
		})
	}
	before, want := map[string][]byte{}, map[string]string{}
	for _, file := range files {
		name, text, _ := strings.Cut(file+"\n", " --\n")
		before[name], want[name] = []byte{}, ""
		for line := range strings.Lines(text) {
			if line[0] != '>' {
				before[name] = append(before[name], strings.TrimPrefix(line, "<")...)
			}
			if line[0] != '<' {
				want[name] += strings.TrimPrefix(line, ">")
			}
		}
	}
	delete(want, c.Deleted)
	changes := changesNamed(t, c.Changes...)
	after, result := edited(t, before, changes, live)
	if diff := cmp.Diff(want, texts(after)); diff != "" || len(result.Problems) != len(c.Problems) {
		t.Fatalf("problems: %v\n%s", result.Problems, diff)
	}
	for i, problem := range result.Problems {
		if !strings.Contains(problem.Reason, c.Problems[i]) || problem.Fix == "" {
			t.Errorf("got %v, want %q and a fix", problem, c.Problems[i])
		}
	}
	if diff := cmp.Diff(c.Placed, result.Placed); c.Placed != nil && diff != "" {
		t.Error(diff)
	}
	if !c.OneWay && c.Problems == nil {
		back, result := edited(t, after, reversed(t, changes), live)
		if diff := cmp.Diff(texts(before), texts(back)); diff != "" || result.Problems != nil {
			t.Errorf("reversed: %v\n%s", result.Problems, diff)
		}
	}
}

func TestUTF16IsNamedAndLeftAlone(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(
		[]byte("kind: Namespace\nmetadata:\n  name: shop\n  labels: {istio.io/rev: old}\n"))
	must(t, err)
	result := Edit(map[string][]byte{"ns.yaml": wide}, changesNamed(t, "namespace"), nil)
	if len(result.Files) > 0 || len(result.Problems) != 1 || !strings.Contains(result.Problems[0].Reason, "ns.yaml:4") {
		t.Errorf("got %+v", result)
	}
}

func TestDiff(t *testing.T) {
	const secrets = "password: hunter2\r\nenv:\r\n- name: API_TOKEN\r\n  value: hunter3\r\nsecret: |\r\n  hunter4\r\n"
	got := Diff(
		map[string][]byte{"a": []byte(secrets + "rev: old\r\nb: 1\r\n"), "b": []byte("x: 1\n"), "c": []byte("x: 1\n")},
		map[string][]byte{"a": []byte(secrets + "rev: new\r\nb: 1\r\n" + secrets), "b": nil},
	)
	want := `--- a/a
+++ b/a
@@ -6,3 +6,9 @@
   redacted
-rev: old
+rev: new
 b: 1
+password: redacted
+env:
+- name: API_TOKEN
+  value: redacted
+secret: |
+  redacted
--- a/b
+++ /dev/null
@@ -1 +0,0 @@
-x: 1
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDiffShowsTheEditAndNoCredential(t *testing.T) {
	for _, neighbour := range []string{
		"headers: [{name: x-team, value: SEKRET47}]",
		"env: {OTEL_EXPORTER_OTLP_HEADERS: x-team=SEKRET44, HOOK: 'https://hooks.example/T0/SEKRET45'}",
		"parameters: [{value: SEKRET6, name: env.API_TOKEN}]",
		`items: [{"kind": "Secret", "data": {"a": "SEKRET11"}}]`,
		`values: "env: {A: SEKRET12}"`,
	} {
		file := func(revision string) map[string][]byte {
			return map[string][]byte{"a": []byte("{" + neighbour + ", revision: " + revision + "}\n")}
		}
		if got := Diff(file("1-31-0"), file("1-32-0")); strings.Contains(got, "SEKRET") ||
			!strings.Contains(got, "1-32-0") {
			t.Errorf("beside %s:\n%s", neighbour, got)
		}
	}
}
