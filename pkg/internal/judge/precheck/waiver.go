package precheck

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

const (
	wildcard       = "*"
	proxyDiff      = "proxy-diff"
	maxWaiverBytes = 1 << 20
)

var anyObject = api.Object{Kind: wildcard, Namespace: wildcard, Name: wildcard}

// Waivers are the findings and proxy changes that the user accepts. The zero value waives nothing.
type Waivers struct{ list []waiver }

type waiver struct {
	text, rule string
	object     api.Object
	// covered, unless nil, holds for each rule the only objects of findings that the waiver covers.
	covered map[string][]api.Object
}

func (w waiver) matches(id string, o api.Object) bool {
	return fits(w.rule, id) && fits(w.object.Kind, o.Kind) && fits(w.object.Namespace, o.Namespace) &&
		fits(w.object.Name, o.Name)
}

// ParseWaivers reads RULE, RULE:KIND/NAMESPACE/NAME, in which any part may be *, and proxy-diff:ID.
func (s Set) ParseWaivers(texts []string) (Waivers, error) {
	var waivers Waivers
	for _, text := range texts {
		w, err := s.parseWaiver(strings.TrimSpace(text))
		if err != nil {
			return Waivers{}, err
		}
		if !waivers.has(w.text) {
			waivers.list = append(waivers.list, w)
		}
	}
	return waivers, nil
}

// ParseWaiverFile returns the waivers in a file that has one on each line, and comments after #.
func (s Set) ParseWaiverFile(name string, data []byte) ([]string, error) {
	content, err := decode.Text(name, data, maxWaiverBytes)
	if err != nil {
		return nil, err
	}
	var texts []string
	for i, line := range strings.Split(string(content), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		// Another kind of file may hold credentials, so such a line is not repeated.
		if strings.ContainsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '=' || r == '"' }) {
			return nil, fmt.Errorf("%s: line %d is not a waiver; write one RULE[:KIND/NAMESPACE/NAME] on each line",
				name, i+1)
		}
		if _, err := s.parseWaiver(line); err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", name, i+1, err)
		}
		texts = append(texts, line)
	}
	return texts, nil
}

func (s Set) parseWaiver(text string) (waiver, error) {
	rule, scope, scoped := strings.Cut(text, ":")
	w := waiver{text: text, rule: rule, object: anyObject}
	if rule == proxyDiff {
		if scope == "" || strings.ContainsAny(scope, "* \t") {
			return w,
				fmt.Errorf("waiver %q: name one change, as proxy-diff:ID with the id that proxy-diff prints", text)
		}
		return w, nil
	}
	if ids := s.waivableIDs(); rule != wildcard && !slices.Contains(ids, rule) {
		return w, fmt.Errorf("waiver %q: no rule has that id; %s", text, suggest(rule, ids))
	}
	if !scoped {
		return w, nil
	}
	parts := strings.Split(scope, "/")
	partial := func(part string) bool { return part != wildcard && strings.ContainsAny(part, "* \t") }
	if len(parts) != 3 || parts[0] == "" || parts[2] == "" || slices.ContainsFunc(parts, partial) {
		return w, fmt.Errorf("waiver %q: write %s:KIND/NAMESPACE/NAME; a whole part may be *, "+
			"and a cluster-scoped object has an empty namespace", text, rule)
	}
	w.object = api.Object{Kind: parts[0], Namespace: parts[1], Name: parts[2]}
	return w, nil
}

func (s Set) waivableIDs() []string {
	ids := []string{proxyDiff}
	for _, rule := range slices.Concat(s.sorted(), outsideRules) {
		ids = append(ids, rule.ID)
	}
	return ids
}

func suggest(typed string, ids []string) string {
	typed = strings.ToLower(typed)
	closest := slices.MinFunc(ids, func(a, b string) int { return distance(typed, a) - distance(typed, b) })
	if distance(typed, closest) > len(closest)/3 {
		i := slices.IndexFunc(ids, func(id string) bool { return len(typed) > 3 && strings.Contains(id, typed) })
		if i < 0 {
			return "kubectl meshupgrade rules lists them"
		}
		closest = ids[i]
	}
	return "did you mean " + closest + "?"
}

// distance counts the edits between two words.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// With adds the waivers that an earlier command stored. A waiver covers what was shown when it was given, so in
// findings a stored one that names no single object waives only the objects that covered lists under the rule's id.
// A nil map, from a journal that kept no such list, narrows nothing.
func (w Waivers) With(stored Waivers, covered map[string][]api.Object) Waivers {
	all := Waivers{slices.Clone(w.list)}
	for _, one := range stored.list {
		if slices.Contains([]string{one.object.Kind, one.object.Namespace, one.object.Name}, wildcard) {
			one.covered = covered
		}
		if !all.has(one.text) {
			all.list = append(all.list, one)
		}
	}
	return all
}

func (w Waivers) has(text string) bool {
	return slices.ContainsFunc(w.list, func(one waiver) bool { return one.text == text })
}

// Strings returns the waivers as ParseWaivers reads them, without repeats.
func (w Waivers) Strings() []string {
	var texts []string
	for _, one := range w.list {
		texts = append(texts, one.text)
	}
	return texts
}

// WaivesChange reports whether the proxy change with that id is accepted. No wildcard covers one.
func (w Waivers) WaivesChange(id string) bool {
	return w.has(proxyDiff + ":" + id)
}

// waivesRule holds only for a waiver that covers every object.
func (w Waivers) waivesRule(id string) bool {
	return slices.ContainsFunc(w.list, func(one waiver) bool { return fits(one.rule, id) && one.object == anyObject })
}

// Waives reports whether a rule is waived for an object.
func (w Waivers) Waives(id string, o api.Object) bool {
	return slices.ContainsFunc(w.list, func(one waiver) bool { return one.matches(id, o) })
}

// waivesFound is Waives for the object of a finding, which a stored waiver must have covered.
func (w Waivers) waivesFound(id string, o api.Object) bool {
	return slices.ContainsFunc(w.list, func(one waiver) bool {
		return one.matches(id, o) && (one.covered == nil || slices.Contains(one.covered[id], o))
	})
}

func fits(pattern, text string) bool { return pattern == wildcard || strings.EqualFold(pattern, text) }

// apply marks a finding as waived, or splits it where only some of its objects are.
func (w Waivers) apply(f api.Finding) []api.Finding {
	open, waived := f, f
	open.Objects, waived.Objects, waived.Waived = []api.Object{}, []api.Object{}, true
	for _, object := range f.Objects {
		if w.waivesFound(f.Rule, object) {
			waived.Objects = append(waived.Objects, object)
		} else {
			open.Objects = append(open.Objects, object)
		}
	}
	switch {
	case len(open.Objects) > 0 && len(waived.Objects) > 0:
		return []api.Finding{open, waived}
	case len(waived.Objects) > 0 || len(f.Objects) == 0 && w.waivesRule(f.Rule):
		return []api.Finding{waived}
	default:
		return []api.Finding{open}
	}
}
