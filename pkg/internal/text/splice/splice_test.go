package splice

import (
	"errors"
	"strconv"
	"strings"
	"testing"
)

// find takes keys and indexes between slashes, and "|" for the YAML in a string.
func find(f *File, path string) Node {
	n := f.Root()
	for key := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if i, err := strconv.Atoi(key); err == nil {
			n = n.Item(i)
		} else if key == "|" {
			n = n.Inner()
		} else {
			n = n.At(key)
		}
	}
	return n
}

func set(value any) func(Node) error { return func(n Node) error { return n.Set(value) } }

func duplicate(n Node) error {
	_, err := n.Copy()
	return err
}

func second(edit func(Node) error) func(Node) error {
	return func(n Node) error { return edit(n.File.Documents()[1]) }
}

func TestEdits(t *testing.T) {
	x, del := set("x"), Node.Delete
	for _, c := range []struct {
		name, before, path string
		edit               func(Node) error
		after              string
		undo               func(Node) error
	}{
		{"plain", "a:   b  # c\n", "a", x, "a:   x  # c\n", set("b")},
		{"single quotes", "a: 'it''s'", "a", x, "a: 'x'", set("it's")},
		{"double quotes", `a: "b\"c" # "d"`, "a", x, `a: "x" # "d"`, set(`b"c`)},
		{"would be a number", "a: b\n", "a", set("1.32"), "a: \"1.32\"\n", nil},
		{"would be a switch to Helm", "a: b\n", "a", set("on"), "a: \"on\"\n", nil},
		{"wide runes and a mark", "\uFEFF{é日本: 😀, a: b}", "a", x, "\uFEFF{é日本: 😀, a: x}", set("b")},
		{"line separator", "c: \"1\u20282\"\na: b\n", "a", x, "c: \"1\u20282\"\na: x\n", set("b")},
		{"unused anchor and tag", "a: &n !!str b\n", "a", x, "a: &n !!str x\n", set("b")},
		{"null", "a: # c\nb: 1\n", "a", x, "a: x # c\nb: 1\n", nil},
		{"parents", "a:\r\n    b: 1 # c\r\n# end\r\n", "a/d/e", x,
			"a:\r\n    b: 1 # c\r\n    d:\r\n        e: x\r\n# end\r\n", del},
		{"below null", "a:\nb: 1\n", "a/c", x, "a:\n  c: x\nb: 1\n", nil},
		{"after a block string", "a: |\n  b\n\n  # c\n", "d", x, "a: |\n  b\n\n  # c\nd: x\n", del},
		{"empty file", "", "a/b", x, "a:\n  b: x\n", del},
		{"only comments", "# c\n", "a", x, "# c\na: x\n", del},
		{"only a marker", "---\n", "a", x, "---\na: x\n", del},
		{"no final newline", "a: b", "c", x, "a: b\nc: x", del},
		{"empty flow", "a: {} # c\n", "a/b/c", x, "a: {b: {c: x}} # c\n", del},
		{"flow", "a: { b: 1, }\n", "a/c", x, "a: { b: 1, c: x, }\n", del},
		{"JSON", "{\n\t\"a\": 1\n}\n", "b/c", x, "{\n\t\"a\": 1,\n\t\"b\": {\"c\": \"x\"}\n}\n", del},
		{"beside a merge", "a: &n {b: 1}\nc:\n  <<: *n\n", "c/d", x, "a: &n {b: 1}\nc:\n  <<: *n\n  d: x\n", del},
		{"in a string", "a: |-\r\n   b: 'c'\r\n\r\n   d: 1\r\ne: 2", "a/|/b", x,
			"a: |-\r\n   b: 'x'\r\n\r\n   d: 1\r\ne: 2", set("c")},
		{"into a string", "a: | # c\n  b: 1\nd: 2\n", "a/|/e", x, "a: | # c\n  b: 1\n  e: x\nd: 2\n", del},
		{"into an empty string", "a: |\nd: 2\n", "a/|/e", x, "a: |\n  e: x\nd: 2\n", del},
		{"in a quoted string", `a: "b: c\n"`, "a/|/b", x, `a: "b: x\n"`, set("c")},
		{"key on a dash's line", "- a: 1\n  b: 2\n", "0/a", del, "- b: 2\n", nil},
		{"first in flow", "{a: 1, b: 2}", "a", del, "{b: 2}", nil},
		{"parent with a comment", "a: # c\n  b: 1\n", "a/b", del, "a: {} # c\n", nil},
		{"rename", "'a': 1 # c\nb: 2", "a", func(n Node) error { return n.Rename("x") }, "'x': 1 # c\nb: 2", nil},
		{"append", "a:\n- 'b'\nc: 1\n", "a/1", x, "a:\n- 'b'\n- 'x'\nc: 1\n", del},
		{"insert", "a:\n  - b\n", "a", func(n Node) error { return n.Insert(0, "x") }, "a:\n  - x\n  - b\n", nil},
		{"insert in flow", `["b"] #`, "", func(n Node) error { return n.Insert(0, "x") }, `["x", "b"] #`, nil},
		{"new list", "a: 1\n", "b/0/c", x, "a: 1\nb:\n  - c: x\n", del},
		{"copy a document", "# c\na: 1\n---\nb: 2", "", duplicate, "# c\na: 1\n---\n# c\na: 1\n---\nb: 2", second(del)},
		{"copy the last document", "---\r\na: 1", "", duplicate, "---\r\na: 1\r\n---\r\na: 1", second(del)},
		{"first document", "a: 1\n---\nb: 2\n", "", del, "b: 2\n", nil},
		{"copy an item", "# c\n- a: 1\n- b\n", "0", duplicate, "# c\n- a: 1\n# c\n- a: 1\n- b\n", del},
	} {
		t.Run(c.name, func(t *testing.T) {
			f, err := Parse("f", []byte(c.before))
			if err != nil {
				t.Fatal(err)
			}
			if err := c.edit(find(f, c.path)); err != nil || string(f.Bytes()) != c.after {
				t.Fatalf("got %q, %v; want %q", f.Bytes(), err, c.after)
			}
			if c.undo == nil {
				return
			}
			if err := c.undo(find(f, c.path)); err != nil || string(f.Bytes()) != c.before {
				t.Errorf("undone: got %q, %v; want %q", f.Bytes(), err, c.before)
			}
		})
	}
}

func TestRefusedEditsChangeNothing(t *testing.T) {
	const anchored = "a: &n\n  b: 1\nc: *n\nd:\n  <<: *n\n"
	for _, c := range []struct {
		text, path string
		want       error
	}{
		{anchored, "a/b", ErrShared},
		{anchored, "a/new", ErrShared},
		{anchored, "c/b", ErrShared},
		{anchored, "d/b", ErrShared},
		{"a: &n 1\nb: *n\n", "b", ErrShared},
		{"a: text\n", "a/b", ErrLayout},
		{"a: [1]\n", "a/b", ErrLayout},
		{"a: |+\n  b\n\nc: 1\n", "a/|/b/c", ErrLayout},
		{"a: |\n  {{ b\n", "a/|/c", ErrLayout},
	} {
		f, err := Parse("f", []byte(c.text))
		if err != nil {
			t.Fatal(err)
		}
		if err := find(f, c.path).Set("x"); !errors.Is(err, c.want) || string(f.Bytes()) != c.text {
			t.Errorf("%s in %q: got %q, %v; want %v", c.path, c.text, f.Bytes(), err, c.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"\xff\xfea\x00", "a: 1\na: 2\n", "a: {{ .Values.b }}\n", "a: &n [*n]\n", "a: [\n"} {
		if _, err := Parse("f", []byte(text)); err == nil {
			t.Errorf("%q was read", text)
		}
	}
}

func TestPlaceCountsLinesOfTheWholeFile(t *testing.T) {
	f, err := Parse("f.yaml", []byte("# c\na: |\n  b: 1\n  c: 2\n"))
	if got := find(f, "a/|/c").String(); err != nil || got != "f.yaml:4" {
		t.Errorf("got %s, %v", got, err)
	}
}
