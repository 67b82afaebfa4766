package report

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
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

// precheckJUnit has a case for each finding. It fails just where the exit code does: at failOn and above.
func precheckJUnit(r *api.PrecheckReport, failOn api.Severity) (string, error) {
	suite := junitSuite{Name: escape(fmt.Sprintf("meshupgrade precheck %s to %s", r.From, r.To))}
	for _, f := range worstFirst(r.Findings) {
		lines := []string{escape(f.Summary), "Fix: " + escape(f.Fix)}
		for _, object := range f.Objects {
			lines = append(lines, escape(object.String()))
		}
		outcome := &junitOutcome{
			Message: escape(f.Summary), Type: escape(string(f.Severity)), Detail: strings.Join(lines, "\n"),
		}
		test := junitCase{Class: "precheck." + escape(f.Rule), Name: escape(f.Rule)}
		if len(f.Objects) > 0 {
			// CI follows a case by its name, which so must not change with a line number.
			named := slices.Clone(f.Objects)
			test.File, test.Line = escape(named[0].File), named[0].Line
			named[0].File, named[0].BuiltBy = "", ""
			test.Name += ": " + firstObject(named)
		}
		switch {
		case f.Waived:
			test.Skipped, suite.Skipped = &junitOutcome{Message: "waived: " + outcome.Message}, suite.Skipped+1
		case f.Severity == api.SeverityUnknown && rank(f.CouldBe) <= rank(failOn):
			test.Error, suite.Errors = outcome, suite.Errors+1
		case f.Severity != api.SeverityUnknown && rank(f.Severity) <= rank(failOn):
			test.Failure, suite.Failures = outcome, suite.Failures+1
		default:
			test.Output = outcome.Type + ": " + outcome.Detail
		}
		suite.Cases = append(suite.Cases, test)
	}
	if r.Part != nil {
		rest := junitCase{Class: "precheck", Name: "rest of the mesh", Output: escape(precheckRest(r.Part))}
		if restFails(r.Part, failOn) {
			rest.Failure, rest.Output, suite.Failures = &junitOutcome{Message: rest.Output}, "", suite.Failures+1
		}
		suite.Cases = append(suite.Cases, rest)
	}
	passed := plural(r.RulesPassed, "rule") + " passed"
	suite.Cases = append(suite.Cases, junitCase{Class: "precheck", Name: "other rules", Output: passed})
	suite.Tests = len(suite.Cases)
	document, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   junitSuite
	}{Suite: suite}, "", "  ")
	return xml.Header + string(document) + "\n", err
}
