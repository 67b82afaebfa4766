package regressions

import (
	"strings"
	"testing"
)

func TestABadRowIsRefusedWithItsCause(t *testing.T) {
	const good = `[{id: a, severity: warning, source: s, evidence: e,
broken: [{first: 1.2.0, fixed: 1.2.3}, {first: 1.3.0, fixed: 1.3.1}],
objects: [{kind: Service, where: [{field: spec, matches: x}]}]}]`
	if _, err := parse([]byte(good)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ old, new, want string }{
		{"evidence: e,", "", "a: give broken, source and evidence"},
		{"objects:", "given:", "make it a note"},
		{"fixed: 1.2.3", "fixed: 1.2.0", `"1.2.0" in broken`},
		{"fixed: 1.2.3", "fixed: 1.3.0", "join those that touch"},
		{"first: 1.3.0", `first: "1.3"`, `"1.3" in broken`},
		{"kind: Service", "kind: Servce", "fits 0 kinds"},
		{"kind: Service", "kind: Gateway", "fits 2 kinds"},
		{"kind: Service,", "", "has no kind"},
		{"field:", "feld:", `unknown field "feld"`},
		{"matches: x", "matches: (", "missing closing )"},
	} {
		_, err := parse([]byte(strings.Replace(good, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: got %v, want %q", c.new, err, c.want)
		}
	}
}
