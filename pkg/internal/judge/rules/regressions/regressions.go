// Package regressions makes a rule of each row of regressions.yaml: a fault that only some releases have.
package regressions

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

//go:embed regressions.yaml
var table []byte

// Rules has one rule for each row.
var Rules = sync.OnceValue(func() []precheck.Rule {
	rules, err := parse(table)
	if err != nil {
		panic(err) // The table is part of the build.
	}
	return rules
})

// row is described in docs/adding-a-release.md.
type row struct {
	ID        string            `json:"id"`
	Broken    []api.VersionSpan `json:"broken"`
	Severity  api.Severity      `json:"severity"`
	Candidate bool              `json:"candidate"`
	Source    string            `json:"source"`
	Evidence  string            `json:"evidence"`
	Summary   string            `json:"summary"`
	Fix       string            `json:"fix"`
	Objects   []*selector       `json:"objects"`
	Given     []*selector       `json:"given"`
	Unless    []*selector       `json:"unless"`
}

func parse(text []byte) ([]precheck.Rule, error) {
	var rows []row
	if err := yaml.UnmarshalStrict(text, &rows); err != nil {
		return nil, fmt.Errorf("regressions.yaml: %w", err)
	}
	var rules []precheck.Rule
	for _, r := range rows {
		rule, err := r.rule()
		if err != nil {
			return nil, fmt.Errorf("regressions.yaml: %s: %w", r.ID, err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func (r row) rule() (rule precheck.Rule, err error) {
	rule = precheck.Rule{
		ID: r.ID, Severity: r.Severity, Candidate: r.Candidate, Source: r.Source, Summary: r.Summary, Fix: r.Fix,
		Match: r.match,
	}
	switch {
	case len(r.Broken) == 0 || r.Source == "" || r.Evidence == "":
		return rule, errors.New("give broken, source and evidence")
	case len(r.Objects) == 0 && r.Severity != api.SeverityNote:
		return rule, errors.New("it names no object; add objects, or make it a note")
	}
	for _, s := range slices.Concat(r.Objects, r.Given, r.Unless) {
		if err := s.resolve(); err != nil {
			return rule, err
		}
		for _, subject := range s.subjects {
			rule.Reads = append(rule.Reads, subject.reads...)
		}
	}
	rule.Broken, err = parseSpans(r.Broken)
	return rule, err
}

func parseSpans(texts []api.VersionSpan) (spans []precheck.Span, _ error) {
	var last release.Version
	for _, text := range texts {
		var ends [2]release.Version
		for i, end := range []string{text.First, text.Fixed} {
			version, err := release.Parse(end)
			if err != nil || version.AnyPatch || version.Compare(last) <= 0 {
				return nil, fmt.Errorf("%q in broken is no patch release later than the one before; "+
					"write the spans oldest first, and join those that touch", end)
			}
			ends[i], last = version, version
		}
		spans = append(spans, precheck.Span{First: ends[0], Fixed: ends[1]})
	}
	return spans, nil
}

// match stops at the first thing that rules the fault out, so that what it need not read leaves nothing unknown.
func (r row) match(c *precheck.Check) {
	var objects []api.Object
	for _, s := range r.Objects {
		objects = append(objects, s.pick(c)...)
	}
	picks := func(s *selector) bool { return len(s.pick(c)) > 0 }
	if len(r.Objects) > 0 && len(objects) == 0 ||
		slices.ContainsFunc(r.Given, func(s *selector) bool { return !picks(s) }) ||
		slices.ContainsFunc(r.Unless, picks) {
		return
	}
	c.Found(objects...)
}
