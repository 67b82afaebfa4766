package export

import (
	"encoding/xml"
	"regexp"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

const markupInAName = "x|y\n# <img src=x> [a](b) `c` *d* @team ]]> &amp; \x1b[31m"

func precheckWithMarkup() *api.PrecheckReport {
	object := []api.Object{{Kind: "EnvoyFilter", Namespace: "shop", Name: markupInAName}}
	findings := []api.Finding{
		{Rule: "a", Severity: api.SeverityBlocker, Summary: markupInAName, Fix: markupInAName, Objects: object},
		{Rule: "b", Severity: api.SeverityWarning, Summary: "s", Fix: "f"},
		{Rule: "c", Severity: api.SeverityBlocker, Summary: "s", Fix: "f", Waived: true},
		{Rule: "d", Severity: api.SeverityUnknown, CouldBe: api.SeverityWarning, Summary: "s", Fix: "f"},
	}
	return &api.PrecheckReport{
		From: "1.31.0", To: "1.32.0", Cluster: markupInAName, Verdict: api.VerdictBlocked, Findings: findings,
	}
}

func TestMarkdownKeepsClusterTextAsText(t *testing.T) {
	out := PrecheckMarkdown(precheckWithMarkup())
	unescaped := regexp.MustCompile(`\\.`).ReplaceAllString(out, "")
	for _, mark := range []string{"<", "[", "`", "*d*", "@", "\x1b", "&amp;", "x|y", "\n# <"} {
		if strings.Contains(unescaped, mark) {
			t.Errorf("%q is live markup in:\n%s", mark, out)
		}
	}
	if !strings.Contains(out, "| blocker (waived) | c |") {
		t.Errorf("the waived finding is missing from:\n%s", out)
	}
}

func TestJUnitFailsWhereTheExitCodeDoes(t *testing.T) {
	for failOn, want := range map[api.Severity][2]int{api.SeverityBlocker: {1, 0}, api.SeverityWarning: {2, 1}} {
		out, err := PrecheckJUnit(precheckWithMarkup(), failOn)
		if err != nil {
			t.Fatal(err)
		}
		var document struct {
			Suite junitSuite `xml:"testsuite"`
		}
		if err := xml.Unmarshal([]byte(out), &document); err != nil {
			t.Fatalf("%v in:\n%s", err, out)
		}
		suite := document.Suite
		got := [2]int{suite.Failures, suite.Errors}
		if got != want || suite.Skipped != 1 || suite.Tests != len(suite.Cases) {
			t.Errorf("--fail-on %s: failures and errors are %v, want %v, in:\n%s", failOn, got, want, out)
		}
		if got := suite.Cases[0].Failure.Message; got != words.Escape(markupInAName) {
			t.Errorf("the message reads back as %q", got)
		}
	}
}
