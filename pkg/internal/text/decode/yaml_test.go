package decode

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestYAMLGuard(t *testing.T) {
	for name, c := range map[string]struct {
		documents []string
		want      string
	}{
		"at the depth limit":   {[]string{"a: [[[x]]]"}, ""},
		"too deep":             {[]string{"\na: [[[[x]]]]"}, "line 2: nested deeper than the limit of 5 levels"},
		"too deep by an alias": {[]string{"a: &a [[[x]]]\nb: [*a]"}, "line 2: nested deeper"},
		"contains itself":      {[]string{"a: &a [*a]"}, "line 1: nested deeper"},
		"merges itself":        {[]string{"a: &a {<<: *a}"}, "line 1: nested deeper"},
		"at the alias limit":   {[]string{"a: &a [1, 2, 3, 4]\nb: [*a, *a]"}, ""},
		"too many values":      {[]string{"a: &a [1, 2, 3, 4]\nb: [*a, *a]\nc: *a"}, "line 3: aliases stand for more"},
		"a long text":          {[]string{"a: &a " + strings.Repeat("x", 1000) + "\nb: *a"}, "line 2: aliases"},
		"documents add up":     {[]string{"[&a [1, 2, 3, 4], *a, *a]", "[&b x, *b]"}, "limit of 10 values"},
	} {
		guard := YAMLGuard{MaxDepth: 5, MaxAliased: 10}
		got := ""
		for _, text := range c.documents {
			var document yaml.Node
			if err := yaml.Unmarshal([]byte(text), &document); err != nil {
				t.Fatal(err)
			}
			if err := guard.Check(document.Content[0]); err != nil {
				got = err.Error()
			}
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestYAMLErrorNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\na: hunter2\n```\n": "line 1: not valid YAML: this is a Markdown code fence",
		"a:\n  b: 1\n\tc: hunter2\n": "line 3: not valid YAML: it is indented with a tab",
		"a:\u00a0hunter2\nb: 2\n":    "line 1: not valid YAML: it holds a no-break space",
		"a: 1\nb: hunter2: c\n":      "line 2: not valid YAML: mapping values are not allowed",
		"@hunter2":                   "not valid YAML: found character that cannot start any token; fix",
		"a: *hunter2":                "not valid YAML; quote any value that starts with *",
	} {
		got := YAMLError([]byte(text), yaml.Unmarshal([]byte(text), &yaml.Node{}), "fix").Error()
		if !strings.HasPrefix(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
