package precheck

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestWaiversSplitFindings(t *testing.T) {
	const rule, a, b = "config-pinned-to-revision", "AuthorizationPolicy shop/a", "AuthorizationPolicy shop/b"
	open, all := "blocked [false "+a+", "+b+"]", "pass [true "+a+", "+b+"]"
	for text, want := range map[string]string{
		rule:                                 all,
		"*":                                  all,
		rule + ":*/shop/*":                   all,
		rule + ":authorizationpolicy/shop/a": "blocked [false " + b + " true " + a + "]",
		"*:*/*/b":                            "blocked [false " + a + " true " + b + "]",
		rule + ":*//a":                       open,
		rule + ":Sidecar/*/*":                open,
		"webhook-dead":                       open,
	} {
		in := given(manifests(policy("a", oldRev, "DENY"), policy("b", oldRev, "DENY"))).input(t)
		var err error
		if in.Waivers, err = ParseWaivers([]string{text}); err != nil {
			t.Fatal(err)
		}
		report := Run(in)
		var parts []any
		for _, f := range findingsOf(report, rule) {
			parts = append(parts, f.Waived, objectsOf(f))
		}
		if got := fmt.Sprint(report.Verdict, " ", parts); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestOnlyAWholeRuleWaiverCoversAFindingWithoutObjects(t *testing.T) {
	for text, want := range map[string]bool{"minor-skip": true, "minor-skip:*/*/*": true, "minor-skip:*/shop/*": false} {
		in := scenario{from: "1.28.0"}.input(t)
		in.Waivers, _ = ParseWaivers([]string{text})
		if got := findingsOf(Run(in), "minor-skip")[0].Waived; got != want {
			t.Errorf("%s: waived is %t", text, got)
		}
	}
}

func TestBadWaivers(t *testing.T) {
	for text, want := range map[string]string{
		"webhok-dead":           "did you mean webhook-dead?",
		"envoyfilter":           "did you mean envoyfilter-",
		"":                      "rules lists them",
		"webhook-dead:":         "KIND/NAMESPACE/NAME",
		"webhook-dead:Pod/a":    "KIND/NAMESPACE/NAME",
		"webhook-dead:Pod/a/b*": "a whole part",
		"proxy-diff":            "proxy-diff:ID",
		"proxy-diff:*":          "proxy-diff:ID",
	} {
		if _, err := ParseWaivers([]string{text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestWaiverFile(t *testing.T) {
	texts, err := ParseWaiverFile("w.txt", []byte("\uFEFF# why\r\n*\r\n\r\n proxy-diff:ab12 # seen\r\n*\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	waivers, err := ParseWaivers(texts)
	if err != nil || !slices.Equal(waivers.Strings(), []string{"*", "proxy-diff:ab12"}) || !waivers.WaivesChange("ab12") || waivers.WaivesChange("ab1") {
		t.Errorf("got %v, %v", waivers.Strings(), err)
	}
	for _, content := range []string{"minor-skip\nnope\n", "\ntoken: hunter2\n"} {
		if _, err := ParseWaiverFile("w.txt", []byte(content)); err == nil || !strings.HasPrefix(err.Error(), "w.txt: line 2") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", content, err)
		}
	}
}
