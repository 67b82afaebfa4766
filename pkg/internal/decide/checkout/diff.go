package checkout

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

// opening is a key whose value is on the lines below it.
var opening = regexp.MustCompile(`^([ -]*)["']?([\w.-]+)["']?:\s*([|>][\d+-]*\s*)?(#.*\s*)?$`)

// Diff is a unified diff of the files in after, where nil stands for a deleted one. It is redacted, so it is for
// reading and not for patch.
func Diff(before, after map[string][]byte) string {
	var all strings.Builder
	for _, name := range slices.Sorted(maps.Keys(after)) {
		old, now, label := shown(before[name]), shown(after[name]), "b/"+name
		if after[name] == nil {
			label = "/dev/null"
		}
		// The only error is for edits that do not fit the text, and these were made from it.
		diff, _ := udiff.ToUnified("a/"+name, label, old, udiff.Lines(old, now), 1)
		all.WriteString(diff)
	}
	return all.String()
}

// shown redacts a whole file, since a line may be a credential only by those above it. It keeps the line numbers.
func shown(content []byte) string {
	var text strings.Builder
	secretBelow := -1
	for line := range strings.Lines(strings.ReplaceAll(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n", "\n")) {
		indent := len(line) - len(strings.TrimLeft(line, " -"))
		if strings.TrimSpace(line) != "" && secretBelow >= 0 && indent > secretBelow {
			line = line[:indent] + "redacted\n"
		} else if key := opening.FindStringSubmatch(line); key != nil && redact.Name(key[2]) {
			secretBelow = indent
		} else if strings.TrimSpace(line) != "" {
			secretBelow = -1
		}
		text.WriteString(line)
	}
	return redact.Replace(text.String(), func(credential string) string {
		return "redacted" + strings.Repeat("\n", strings.Count(credential, "\n"))
	})
}
