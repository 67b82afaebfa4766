package regressions

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
)

// selector picks the objects of some kinds that pass every test.
type selector struct {
	Kind  string `json:"kind"`
	Where tests  `json:"where"`

	subjects []subject
}

func (s *selector) resolve() error {
	for name := range strings.FieldsSeq(s.Kind) {
		found, err := subjectNamed(name)
		if err != nil {
			return err
		}
		s.subjects = append(s.subjects, found)
	}
	if s.subjects == nil {
		return errors.New("a selector has no kind; give it one")
	}
	return nil
}

func (s *selector) pick(c *precheck.Check) (picked []api.Object) {
	for _, subject := range s.subjects {
		for _, d := range subject.list(c) {
			if s.Where.hold(d) {
				picked = append(picked, d.Ref)
			}
		}
	}
	return picked
}

// test holds if some value at its place meets all that it asks, or with Not if none does.
type test struct {
	Field      string         `json:"field"`
	Label      string         `json:"label"`
	Annotation string         `json:"annotation"`
	First      bool           `json:"first"`
	Is         []string       `json:"is"`
	IsNot      []string       `json:"isNot"`
	Matches    *regexp.Regexp `json:"matches"`
	Where      tests          `json:"where"`
	AnyOf      []test         `json:"anyOf"`
	Not        bool           `json:"not"`
}

type tests []test

func (all tests) hold(d precheck.Document) bool {
	return !slices.ContainsFunc(all, func(t test) bool {
		values := at(d, t.path())
		if t.First {
			values = values[:min(1, len(values))]
		}
		return slices.ContainsFunc(values, t.meets) == t.Not
	})
}

func (t test) path() []string {
	switch {
	case t.Label != "":
		return []string{"metadata", "labels", t.Label}
	case t.Annotation != "":
		return []string{"metadata", "annotations", t.Annotation}
	}
	return strings.FieldsFunc(t.Field, func(r rune) bool { return r == '.' })
}

func (t test) meets(value precheck.Document) bool {
	if t.AnyOf != nil && !slices.ContainsFunc(t.AnyOf, func(one test) bool { return tests{one}.hold(value) }) {
		return false
	}
	if t.Is == nil && t.IsNot == nil && t.Matches == nil {
		return t.Where.hold(value)
	}
	text := fmt.Sprint(value.Root)
	equals := func(want string) bool {
		return strings.EqualFold(text, strings.ReplaceAll(want, "$namespace", value.Ref.Namespace))
	}
	return (t.Is == nil || slices.ContainsFunc(t.Is, equals)) && !slices.ContainsFunc(t.IsNot, equals) &&
		(t.Matches == nil || t.Matches.MatchString(text)) && t.Where.hold(value)
}

// at is Document.Find with wildcards: * is any key, and ** any number of keys.
func at(d precheck.Document, path []string) (found []precheck.Document) {
	wild := slices.IndexFunc(path, func(key string) bool { return key == "*" || key == "**" })
	if wild < 0 {
		for _, node := range precheck.Find(d.Root, path) {
			found = append(found, precheck.Document{Ref: d.Ref, Root: node})
		}
		return found
	}
	for _, parent := range at(d, path[:wild]) {
		rest := path[wild+1:]
		if path[wild] == "**" {
			found, rest = append(found, at(parent, rest)...), path[wild:]
		}
		children, _ := parent.Root.(map[string]any)
		for _, child := range children {
			found = append(found, at(precheck.Document{Ref: d.Ref, Root: child}, rest)...)
		}
	}
	return found
}
