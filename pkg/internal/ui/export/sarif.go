package export

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name  string      `json:"name"`
			Rules []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Invocations []sarifInvocation `json:"invocations"`
	Results     []sarifResult     `json:"results"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifRule struct {
	ID    string    `json:"id"`
	Short sarifText `json:"shortDescription"`
	Help  sarifText `json:"help"`
}

type sarifInvocation struct {
	Successful    bool          `json:"executionSuccessful"`
	Notifications []sarifResult `json:"toolExecutionNotifications,omitempty"`
}

// sarifResult is also a notification, which has no rule.
type sarifResult struct {
	Rule         string             `json:"ruleId,omitempty"`
	Level        string             `json:"level"`
	Message      sarifText          `json:"message"`
	Locations    []sarifLocation    `json:"locations,omitempty"`
	Suppressions []sarifSuppression `json:"suppressions,omitempty"`
}

type sarifSuppression struct {
	Kind string `json:"kind"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

// PrecheckSARIF gives one result for each object of a finding, in version 2.1.0 of the format.
func PrecheckSARIF(r *api.PrecheckReport) (string, error) {
	run := sarifRun{Results: []sarifResult{}, Invocations: []sarifInvocation{sarifInvocationOf(r.Files)}}
	driver := &run.Tool.Driver
	driver.Name, driver.Rules = "kubectl-meshupgrade", []sarifRule{}
	// Code scanning refuses a result without a place.
	var fallback api.Object
	if r.Files != nil {
		if fallback.File = r.Files.First; len(r.Files.Installs) > 0 {
			fallback = r.Files.Installs[0].Object
		}
	}
	for _, f := range words.WorstFirst(r.Findings) {
		if !slices.ContainsFunc(driver.Rules, func(rule sarifRule) bool { return rule.ID == f.Rule }) {
			driver.Rules = append(driver.Rules, sarifRule{
				ID: f.Rule, Short: sarifText{f.Rule}, Help: sarifText{"Run: kubectl meshupgrade rules " + f.Rule},
			})
		}
		objects := f.Objects
		if len(objects) == 0 {
			objects = []api.Object{{}}
		}
		for _, object := range objects {
			result := sarifResult{Rule: f.Rule, Level: sarifLevel(f), Locations: sarifPlace(object.File, object.Line)}
			if object.File == "" {
				result.Locations = sarifPlace(fallback.File, fallback.Line)
			}
			name := api.Object{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}.String()
			name = strings.TrimSpace(name) + words.Labelled(", as ", object.BuiltBy, " builds it")
			result.Message = sarifMessage(words.Labelled("", name, ": ") + f.Summary + " Fix: " + f.Fix)
			if f.Waived {
				result.Suppressions = []sarifSuppression{{Kind: "external"}}
			}
			run.Results = append(run.Results, result)
		}
	}
	return words.SafeJSON(sarifLog{
		Schema:  "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
		Version: "2.1.0", Runs: []sarifRun{run},
	})
}

func sarifInvocationOf(f *api.Files) sarifInvocation {
	invocation := sarifInvocation{Successful: true}
	if f == nil {
		return invocation
	}
	texts := []string{words.FilesSummary(f)}
	for _, list := range words.FileLists(f) {
		texts = append(texts, list.Text(false))
	}
	for _, text := range texts {
		invocation.Notifications = append(invocation.Notifications,
			sarifResult{Level: "note", Message: sarifMessage(text)})
	}
	return invocation
}

func sarifLevel(f api.Finding) string {
	switch cmp.Or(f.CouldBe, f.Severity) {
	case api.SeverityNote:
		return "note"
	case api.SeverityWarning:
		return "warning"
	default:
		return "error"
	}
}

// sarifMarks keeps text from being taken for SARIF's links and placeholders.
var sarifMarks = strings.NewReplacer("[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func sarifMessage(text string) sarifText { return sarifText{sarifMarks.Replace(words.Escape(text))} }

var windowsDrive = regexp.MustCompile(`^[A-Za-z]:/`)

func sarifPlace(file string, line int) []sarifLocation {
	if file == "" {
		return nil
	}
	address := url.URL{Path: file}
	if path.IsAbs(file) || windowsDrive.MatchString(file) {
		address = url.URL{Scheme: "file", Path: path.Join("/", file)}
	}
	var place sarifLocation
	place.Physical.Artifact.URI, place.Physical.Region.StartLine = address.String(), max(line, 1)
	return []sarifLocation{place}
}
