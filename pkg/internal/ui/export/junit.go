package export

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Line    int           `xml:"line,attr,omitempty"`
	Failure *junitOutcome `xml:"failure"`
	Error   *junitOutcome `xml:"error"`
	Skipped *junitOutcome `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitOutcome struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Detail  string `xml:",chardata"`
}

// PrecheckJUnit has a case for each finding. It fails just where the exit code does: at failOn and above.
func PrecheckJUnit(r *api.PrecheckReport, failOn api.Severity) (string, error) {
	suite := junitSuite{Name: words.Escape(fmt.Sprintf("meshupgrade precheck %s to %s", r.From, r.To))}
	for _, f := range words.WorstFirst(r.Findings) {
		lines := []string{words.Escape(f.Summary), "Fix: " + words.Escape(f.Fix)}
		for _, object := range f.Objects {
			lines = append(lines, words.Escape(object.String()))
		}
		outcome := &junitOutcome{
			Message: words.Escape(f.Summary), Type: words.Escape(string(f.Severity)), Detail: strings.Join(lines, "\n"),
		}
		test := junitCase{Class: "precheck." + words.Escape(f.Rule), Name: words.Escape(f.Rule)}
		if len(f.Objects) > 0 {
			// CI follows a case by its name, which so must not change with a line number.
			named := slices.Clone(f.Objects)
			test.File, test.Line = words.Escape(named[0].File), named[0].Line
			named[0].File, named[0].BuiltBy = "", ""
			test.Name += ": " + words.FirstObject(named)
		}
		switch {
		case f.Waived:
			test.Skipped, suite.Skipped = &junitOutcome{Message: "waived: " + outcome.Message}, suite.Skipped+1
		case f.Severity == api.SeverityUnknown && words.SeverityRank(f.CouldBe) <= words.SeverityRank(failOn):
			test.Error, suite.Errors = outcome, suite.Errors+1
		case f.Severity != api.SeverityUnknown && words.SeverityRank(f.Severity) <= words.SeverityRank(failOn):
			test.Failure, suite.Failures = outcome, suite.Failures+1
		default:
			test.Output = outcome.Type + ": " + outcome.Detail
		}
		suite.Cases = append(suite.Cases, test)
	}
	if r.Part != nil {
		rest := junitCase{Class: "precheck", Name: "rest of the mesh", Output: words.Escape(words.PrecheckRest(r.Part))}
		if restFails(r.Part, failOn) {
			rest.Failure, rest.Output, suite.Failures = &junitOutcome{Message: rest.Output}, "", suite.Failures+1
		}
		suite.Cases = append(suite.Cases, rest)
	}
	passed := words.Plural(r.RulesPassed, "rule") + " passed"
	suite.Cases = append(suite.Cases, junitCase{Class: "precheck", Name: "other rules", Output: passed})
	suite.Tests = len(suite.Cases)
	document, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   junitSuite
	}{Suite: suite}, "", "  ")
	return xml.Header + string(document) + "\n", err
}

// restFails reports whether a finding that -n has left out reaches failOn.
func restFails(part *api.PrecheckPart, failOn api.Severity) bool {
	return part.OtherBlockers > 0 || part.OtherWarnings > 0 &&
		words.SeverityRank(api.SeverityWarning) <= words.SeverityRank(failOn) ||
		part.OtherNotes > 0 && words.SeverityRank(api.SeverityNote) <= words.SeverityRank(failOn)
}
