package checkout

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

// A drawn document is made of strings, lists, and these.
type (
	entry struct {
		key   string
		value any
	}
	mapping []entry
	// embedded is YAML within a string.
	embedded mapping
)

// stylist writes documents in styles that it draws.
type stylist struct {
	*rapid.T
	unit string
}

func (s stylist) oneOf(options ...string) string {
	return rapid.SampledFrom(options).Draw(s.T, "style")
}

func (s stylist) scalar(text string) string {
	quote := s.oneOf("", "'", `"`)
	return quote + text + quote
}

func (s stylist) lineEnd() string { return s.oneOf("", "", " # é: {", "  ") + "\n" }

func (s stylist) flow(value any) string {
	var parts []string
	pad, comma := s.oneOf("", " "), s.oneOf(", ", ",  ")
	switch value := value.(type) {
	case embedded:
		return `"` + strings.ReplaceAll(s.flow(mapping(value)), `"`, `\"`) + `"`
	case mapping:
		for _, e := range value {
			parts = append(parts, s.scalar(e.key)+": "+s.flow(e.value))
		}
		return "{" + pad + strings.Join(parts, comma) + pad + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, s.flow(item))
		}
		return "[" + pad + strings.Join(parts, comma) + pad + "]"
	}
	return s.scalar(value.(string))
}

// value writes what follows a colon or a dash.
func (s stylist) value(value any, indent string) string {
	if _, isText := value.(string); isText || s.oneOf("block", "block", "block", "flow") == "flow" {
		return " " + s.flow(value) + s.lineEnd()
	}
	switch value := value.(type) {
	case embedded:
		return s.oneOf(" |", " |-") + s.lineEnd() + s.block(mapping(value), indent+s.unit)
	case []any:
		text, indent := s.lineEnd(), indent+s.oneOf("", s.unit)
		for _, item := range value {
			if m, isMapping := item.(mapping); isMapping {
				text += indent + "- " + strings.TrimLeft(s.block(m, indent+"  "), " ")
			} else {
				text += indent + "-" + s.value(item, indent)
			}
		}
		return text
	}
	return s.lineEnd() + s.block(value.(mapping), indent+s.unit)
}

func (s stylist) block(m mapping, indent string) (text string) {
	for i, e := range rapid.Permutation(m).Draw(s.T, "order") {
		if i > 0 {
			text += s.oneOf("", "", "\n", indent+"# note\n")
		}
		text += indent + s.scalar(e.key) + ":" + s.value(e.value, indent)
	}
	return text
}

func (s stylist) file(documents ...mapping) []byte {
	text := s.oneOf("", "---\n", "# head\n", "# head\n---\n")
	for i, document := range documents {
		if i > 0 {
			text += s.oneOf("---\n", "\n--- # next\n", "# tail\n---\n")
		}
		text += s.block(document, "")
	}
	if text += s.oneOf("", "\n", "# end\n"); s.oneOf("newline", "none") == "none" {
		text = strings.TrimRight(text, "\n")
	}
	return []byte(s.oneOf("", "\uFEFF") + strings.ReplaceAll(text, "\n", s.oneOf("\n", "\r\n")))
}

func under(path string, value any) mapping {
	for _, key := range slices.Backward(strings.Fields(path)) {
		value = mapping{{key, value}}
	}
	return value.(mapping)
}

func object(version, kind, name string, spec mapping) mapping {
	return mapping{{"apiVersion", version}, {"kind", kind}, {"metadata", under("name", name)}, {"spec", spec}}
}

func (s stylist) release(name, chart string, values mapping) mapping {
	switch form := s.oneOf("flux", "valuesObject", "values", "kustomize"); form {
	case "flux":
		return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, mapping{
			{"chart", under("spec", mapping{{"chart", chart}, {"version", "1.31.0"}})}, {"values", values},
		})
	case "kustomize":
		return under("helmCharts", []any{
			mapping{{"name", chart}, {"releaseName", name}, {"version", "1.31.0"}, {"valuesInline", values}},
			under("name", "other"),
		})
	default:
		helm := under(form, values)
		if form == "values" {
			helm = under(form, embedded(values))
		}
		return object("argoproj.io/v1alpha1", "Application", name,
			under("source", mapping{{"chart", chart}, {"targetRevision", "1.31.0"}, {"helm", helm}}))
	}
}

func TestAnEditAndItsReverseRestoreEveryByte(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
	}
	namespace := func(labels ...entry) mapping {
		return mapping{{"kind", "Namespace"}, {"metadata", append(under("name", "shop"), labels...)}}
	}
	pin := entry{"global", under("tag", "1.31.0-distroless")}
	tagged := mapping{{"revision", "old"}, {"revisionTags", []any{"prod", "default"}}, pin}
	rapid.Check(t, func(t *rapid.T) {
		s := stylist{t, strings.Repeat(" ", rapid.IntRange(1, 4).Draw(t, "indent"))}
		steps := s.oneOf("swap", "label", "operator", "first-operator", "istiod", "first-istiod", "add",
			"add untag tag", "add tag untag")
		var document mapping
		switch steps {
		case "swap":
			document = namespace(entry{"labels", mapping{{"istio-injection", "enabled"}, {"日本", "a"}}})
		case "label":
			document = namespace()
		case "operator":
			document = object("v1", "IstioOperator", "a", mapping{{"revision", "old"}, {"values", mapping{pin}}})
		case "first-operator":
			document = object("v1", "IstioOperator", "a", under("tag", "1.31.0"))
		case "first-istiod":
			document = s.release("istiod", "istiod", mapping{pin})
		default:
			document = s.release("istiod-old", "istiod", tagged)
		}
		documents, name := []mapping{document}, "kustomization.yaml"
		if document[0].key != "helmCharts" {
			other := under("kind", "ConfigMap")
			from := rapid.IntRange(0, 1).Draw(t, "from")
			documents, name = []mapping{other, document, other}[from:rapid.IntRange(2, 3).Draw(t, "to")], "a.yaml"
		}
		before, changes := map[string][]byte{name: s.file(documents...)}, changesNamed(t, strings.Fields(steps)...)
		t.Logf("%s\n%s", steps, before[name])
		_, err := yaml.YAMLToJSON(before[name])
		must(t, err)
		after, there := edited(t, before, changes, nil)
		back, home := edited(t, after, reversed(t, changes), nil)
		if there.Problems != nil || home.Problems != nil || !strings.Contains(string(after[name]), "new") {
			t.Fatalf("%v, then %v:\n%s", there.Problems, home.Problems, after[name])
		}
		if diff := cmp.Diff(texts(before), texts(back)); diff != "" {
			t.Fatalf("by way of\n%s\n%s", after[name], diff)
		}
	})
}
