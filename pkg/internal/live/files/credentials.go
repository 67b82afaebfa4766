package files

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

// query finds that of a URL or a path. Rules read none, so it goes whatever its parameters are called.
var query = regexp.MustCompile(`((?:://|^/)[^\s"'?]*\?)[^\s"'=]+=[^\s"']+`)

// freeText blanks whatever may be a credential.
func (r *redactor) freeText(text string) string {
	return query.ReplaceAllStringFunc(redact.Replace(text, r.standIn), func(found string) string {
		start, parameters, _ := strings.Cut(found, "?")
		return start + "?" + r.standIn(parameters)
	})
}

// standIn is the same for equal values and for no others, so that a twin keeps two matches apart.
// It also reads as base64, for a field of bytes.
func (r *redactor) standIn(value string) string {
	if value == snapshot.Redacted {
		return value
	}
	number := strconv.Itoa(r.numberOf(value))
	return snapshot.Redacted + "-" + strings.Repeat("0", 3-len(number)%4) + number
}

func (r *redactor) numberOf(value string) int {
	if r.numbers[value] == 0 {
		r.numbers[value] = len(r.numbers) + 1
	}
	return r.numbers[value]
}

// inOrder makes the stand-ins the same each time.
func inOrder(object map[string]any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for _, key := range slices.Sorted(maps.Keys(object)) {
			if !yield(key, object[key]) {
				return
			}
		}
	}
}

func (r *redactor) blankHeaders(headers map[string]any) {
	for name := range inOrder(headers) {
		if !redact.RoutingHeader(name) {
			r.blankFields(headers, name)
		}
	}
}

func (r *redactor) blankFields(object map[string]any, names ...string) {
	for _, name := range names {
		if value, set := object[name]; set {
			object[name] = r.blank(value)
		}
	}
}

// blank replaces every text and number. Keys, switches and the matches for nothing and for anything stay.
func (r *redactor) blank(node any) any {
	switch value := node.(type) {
	case json.Number, float64:
		return float64(r.numberOf(fmt.Sprint(value)))
	case string:
		if name := filterName.FindString(value); name != "" {
			return name
		} else if value != "" && value != "*" {
			return r.standIn(value)
		}
	case []any:
		for i := range value {
			value[i] = r.blank(value[i])
		}
	case map[string]any:
		for key := range inOrder(value) {
			value[key] = r.blank(value[key])
		}
	}
	return node
}

// memoized spares the patterns the names and texts that every pod repeats.
func memoized[T any](compute func(string) T) func(string) T {
	known := map[string]T{}
	return func(text string) T {
		result, found := known[text]
		if !found {
			result = compute(text)
			known[text] = result
		}
		return result
	}
}
