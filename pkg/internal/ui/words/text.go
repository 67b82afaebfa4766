// Package words holds the phrases, the escaping and the orderings that the terminal and the exported documents share.
package words

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// visible is false for controls, line separators, bidi overrides and other characters without a glyph.
func visible(r rune) bool { return unicode.IsGraphic(r) }

// Escape makes text one line that a terminal only displays.
func Escape(text string) string {
	var b strings.Builder
	for _, r := range text {
		if visible(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Cell escapes a value, and marks an empty one so that columns stay countable.
func Cell(text string) string {
	if strings.TrimSpace(text) == "" {
		return "-"
	}
	return Escape(text)
}

func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func AndMore(n int) string { return "and " + strconv.Itoa(n) + " more" }

// Labelled gives prefix+value+suffix, or nothing for an empty value.
func Labelled(prefix, value, suffix string) string {
	if value == "" {
		return ""
	}
	return prefix + value + suffix
}

func Capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func UTC(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateTime)
}

// ObjectsNamed is how many objects a finding names without -o wide.
const ObjectsNamed = 12

func ObjectList(objects []api.Object) string {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.String()
	}
	return strings.Join(names, ", ")
}

func FirstObject(objects []api.Object) string {
	switch len(objects) {
	case 0:
		return Cell("")
	case 1:
		return Cell(objects[0].String())
	default:
		return Cell(objects[0].String() + " " + AndMore(len(objects)-1))
	}
}

// GroupBy gathers the items that share a key, in order of first appearance.
func GroupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if i, seen := index[k]; seen {
			groups[i] = append(groups[i], item)
		} else {
			index[k] = len(groups)
			groups = append(groups, []T{item})
		}
	}
	return groups
}

// SafeJSON gives a document that is harmless at a terminal and still decodes to the same values.
func SafeJSON(document any) (string, error) {
	var raw, safe strings.Builder
	encoder := json.NewEncoder(&raw)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return "", err
	}
	for _, r := range raw.String() {
		if NeedsDocumentEscape(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String(), nil
}

// NeedsDocumentEscape keeps to the range in which JSON and YAML share an escape; every control is in it.
func NeedsDocumentEscape(r rune) bool { return r != '\n' && r <= 0xffff && !visible(r) }
