package overlay

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func files(texts ...string) (list []File) {
	for i, text := range texts {
		list = append(list, File{fmt.Sprintf("f%d.yaml", i+1), []byte(text)})
	}
	return list
}

func parsed(t *testing.T, text string) *Overlay {
	t.Helper()
	o, err := Parse(files(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestParse(t *testing.T) {
	const gateways = "spec: {components: {ingressGateways: [{name: a}, {name: b}]}}"
	for name, c := range map[string]struct {
		files, sets []string
		want        string
	}{
		"later wins": {[]string{"a: {b: 1, c: 1}", "a: {c: 2, d: null}"}, nil, "a: {b: 1, c: 2, d: null}"},
		"lists replace": {
			[]string{gateways, "spec: {components: {ingressGateways: [{name: c}]}}"}, nil,
			"spec: {components: {ingressGateways: [{name: c}]}}",
		},
		"empty spec": {[]string{"spec: {hub: h}", "---\nkind: IstioOperator\nspec:\n---\n"}, nil, "spec: {hub: h}"},
		"anchors":    {[]string{"a: &x {b: on}\r\nc: {<<: *x, d: 1}"}, nil, "{a: {b: true}, c: {b: true, d: 1}}"},
		"operator sets": {
			nil, []string{"tag=1.30", `values.a\.b=1.5`, "values.c=k=v", "values.d=true"},
			"spec: {tag: '1.30', values: {a.b: 1.5, c: k=v, d: true}}",
		},
		"Helm sets": {
			nil, []string{"pilot.a=1.5", "pilot.b=007", "pilot.c=3", "meshConfig.d=null"},
			"{pilot: {a: '1.5', b: '007', c: 3}, meshConfig: {d: null}}",
		},
		"sets into lists": {[]string{gateways}, []string{
			"components.ingressGateways[0].enabled=false", "components.ingressGateways.[name:b].label.x=z",
			"components.ingressGateways[2].name=c",
		},
			"spec: {components: {ingressGateways: [{name: a, enabled: false}, {name: b, label: {x: z}}, {name: c}]}}"},
	} {
		if got, err := Parse(files(c.files...), c.sets); err != nil || !got.Equal(parsed(t, c.want)) {
			t.Errorf("%s: %v\n%s", name, err, got.YAML())
		}
	}
}

func TestParseRefusesWithoutRepeatingValues(t *testing.T) {
	bomb := "a0: &a0 [hunter2, hunter2]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for _, c := range []struct {
		files, sets []string
		want        string
	}{
		{[]string{"# nothing\n"}, nil, "f1.yaml: is empty"},
		{[]string{"a: 1\nb: hunter2: c\n"}, nil, "f1.yaml: line 2: not valid YAML"},
		{[]string{"a: *hunter2"}, nil, "not valid YAML"},
		{[]string{"a: !!int hunter2"}, nil, "no JSON form"},
		{[]string{"hunter2"}, nil, "line 1: not a map"},
		{[]string{"kind: hunter2"}, nil, "kind is not IstioOperator"},
		{[]string{"spec: hunter2"}, nil, "spec is not a map"},
		{[]string{"a: 1\n---\nb: 2"}, nil, "line 2: a second document"},
		{[]string{"---\n---\nb: 2"}, nil, "starts with an empty document"},
		{[]string{"a:\n  b: hunter2\n  b: 2"}, nil, `line 3: key "b" is already set on line 2`},
		{[]string{bomb}, nil, "aliases stand for more"},
		{[]string{"a: &a [*a]"}, nil, "contains itself"},
		{[]string{"spec: {}", "a: 1"}, nil, "f1.yaml holds an IstioOperator but f2.yaml holds Helm values"},
		{nil, []string{"a=1", "hunter2"}, "--set number 2: write it as KEY=VALUE"},
		{nil, []string{"a..b=hunter2"}, "not a path"},
		{nil, []string{"spec.hub=hunter2"}, "below spec"},
		{nil, []string{"hub=h", "global.a=hunter2"}, "write values.global.a"},
		{nil, []string{"global.a=1", "values.a=hunter2"}, "overlay is Helm values"},
		{nil, []string{"a[999999999]=hunter2"}, "use 0 to 0"},
		{nil, []string{"a=hunter2", "a.b=1"}, "not a map"},
		{nil, []string{"a[name:x].b=hunter2"}, "no item"},
	} {
		if _, err := Parse(files(c.files...), c.sets); err == nil || !strings.Contains(err.Error(), c.want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestNil(t *testing.T) {
	none, err := Parse(nil, nil)
	_, found := none.Get("a")
	if err != nil || found || none.IsOperator() || none.YAML() != nil || none.Values() != nil || !none.Equal(nil) ||
		none.Equal(parsed(t, "{}")) || none.With(nil, "a") != nil {
		t.Error("a nil overlay must be empty")
	}
	if !none.With("h", "spec", "hub").Equal(parsed(t, "spec: {hub: h}")) {
		t.Error("With must begin an IstioOperator")
	}
}

func TestAnOverlayNeverChanges(t *testing.T) {
	o := parsed(t, "a: {b: 1, c: 2}")
	changed := o.With(nil, "a", "b").With([]string{"x"}, "a", "c", "d").With(nil, "no", "such")
	inner, _ := o.Get("a")
	clear(inner.(map[string]any))
	if !changed.Equal(parsed(t, "a: {c: {d: [x]}}")) || !o.Equal(parsed(t, "a: {b: 1, c: 2}")) {
		t.Errorf("got %s from %s", changed.YAML(), o.YAML())
	}
}

func TestValues(t *testing.T) {
	got := parsed(t, `spec: {hub: h, tag: t, compatibilityVersion: "1.30", meshConfig: {a: 1, b: 1},
  values: {global: {tag: u}, meshConfig: {b: 2}, pilot: {env: {A: x, B: x}}},
  components: {pilot: {k8s: {env: [{name: B, value: z}]}}}}`).Values()
	if !got.Equal(
		parsed(t,
			`{global: {hub: h, tag: u}, compatibilityVersion: "1.30", meshConfig: {a: 1, b: 2},
			pilot: {env: {A: x, B: z}}}`)) {
		t.Errorf("got %s", got.YAML())
	}
}

func TestYAMLRoundTrips(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	text := rapid.OneOf(rapid.String(),
		rapid.SampledFrom([]string{"on", "y", "1.30", "null", "~", "0x1f", "1e3", "2026-01-01", "a\r\nb\n", "1:30"}))
	value := rapid.OneOf(text.AsAny(), rapid.Int64().AsAny(), rapid.Float64Range(-1e9, 1e9).AsAny(),
		rapid.Bool().AsAny(), rapid.SliceOfN(text, 0, 3).AsAny())
	rapid.Check(t, func(t *rapid.T) {
		var o *Overlay
		for range rapid.IntRange(1, 5).Draw(t, "settings") {
			o = o.With(value.Draw(t, "value"),
				append([]string{"spec"}, rapid.SliceOfN(text, 1, 3).Draw(t, "path")...)...)
		}
		if again, err := Parse([]File{{"f", o.YAML()}}, nil); err != nil || !again.Equal(o) {
			t.Fatalf("%v\n%s\n%s", err, o.YAML(), again.YAML())
		}
	})
}
