package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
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
	for text, want := range map[string]bool{
		"minor-skip": true, "minor-skip:*/*/*": true, "minor-skip:*/shop/*": false,
	} {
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
	if err != nil || !slices.Equal(waivers.Strings(), []string{"*", "proxy-diff:ab12"}) ||
		!waivers.WaivesChange("ab12") || waivers.WaivesChange("ab1") {
		t.Errorf("got %v, %v", waivers.Strings(), err)
	}
	for _, content := range []string{"minor-skip\nnope\n", "\ntoken: hunter2\n"} {
		if _, err := ParseWaiverFile("w.txt", []byte(content)); err == nil ||
			!strings.HasPrefix(err.Error(), "w.txt: line 2") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestStoredWaiverCoversOnlyWhatWasShown(t *testing.T) {
	const rule, a, b = "config-pinned-to-revision", "AuthorizationPolicy shop/a", "AuthorizationPolicy shop/b"
	type covered = map[string][]api.Object
	objectA := api.Object{Kind: "AuthorizationPolicy", Namespace: "shop", Name: "a"}
	onlyA := covered{rule: {objectA}}
	for name, c := range map[string]struct {
		given, stored []string
		covered       covered
		wantOpen      string
	}{
		"a whole rule":         {nil, []string{rule}, onlyA, b},
		"every rule":           {nil, []string{"*"}, onlyA, b},
		"a namespace":          {nil, []string{rule + ":AuthorizationPolicy/shop/*"}, onlyA, b},
		"any kind":             {nil, []string{rule + ":*/shop/b"}, onlyA, a + ", " + b},
		"one exact object":     {nil, []string{rule + ":AuthorizationPolicy/shop/b"}, onlyA, a},
		"nothing was shown":    {nil, []string{rule}, covered{}, a + ", " + b},
		"shown under another":  {nil, []string{"*"}, covered{"webhook-dead": {objectA}}, a + ", " + b},
		"an older journal":     {nil, []string{rule}, nil, ""},
		"given again":          {[]string{rule}, []string{rule}, onlyA, ""},
		"given, and one other": {[]string{"*:*/*/b"}, []string{rule}, onlyA, ""},
	} {
		in := given(manifests(policy("a", oldRev, "DENY"), policy("b", oldRev, "DENY"))).input(t)
		in.Waivers = parsed(t, c.given...).With(parsed(t, c.stored...), c.covered)
		open := slices.DeleteFunc(findingsOf(Run(in), rule), func(f api.Finding) bool { return f.Waived })
		if got := objectsOf(open...); got != c.wantOpen {
			t.Errorf("%s: %q is open, want %q", name, got, c.wantOpen)
		}
	}
}

func TestStoredWaiverIsNarrowedOnlyInTheObjectsOfFindings(t *testing.T) {
	texts := []string{"minor-skip", "config-pinned-to-revision", precheck.GitOpsOwned, "proxy-diff:ab12"}
	in := scenario{from: "1.28.0", given: func(b builder) { b.Unseen(snapshot.Sidecars.Resource) }}.input(t)
	in.Waivers = parsed(t, texts...)
	want := findingsOf(Run(in), "not-seen")

	in.Waivers = parsed(t, texts[0]).With(parsed(t, texts...), map[string][]api.Object{})
	if got := in.Waivers.Strings(); !slices.Equal(got, texts) {
		t.Errorf("got %v, want %v", got, texts)
	}
	in.Waivers = parsed(t).With(parsed(t, texts...), map[string][]api.Object{})
	report := Run(in)
	if !findingsOf(report, "minor-skip")[0].Waived {
		t.Error("a finding without objects is open")
	}
	if got := findingsOf(report, "not-seen"); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("blind spots: got %+v, want %+v", got, want)
	}
	shop := api.Object{Kind: "Namespace", Name: "shop"}
	if !in.Waivers.Waives(precheck.GitOpsOwned, shop) || !in.Waivers.WaivesChange("ab12") {
		t.Error("Waives or WaivesChange is narrowed")
	}
}

func parsed(t *testing.T, texts ...string) precheck.Waivers {
	t.Helper()
	waivers, err := ParseWaivers(texts)
	if err != nil {
		t.Fatal(err)
	}
	return waivers
}
