package files

import (
	"regexp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

// query finds that of a URL or a path. Rules read none, so it goes whatever its parameters are called.
var query = regexp.MustCompile(`((?:://|^/)[^\s"'?]*\?)[^\s"'=]+=[^\s"']+`)

// scrub blanks whatever may be a credential in free text.
func scrub(text string) string {
	return query.ReplaceAllString(redact.Text(text), "${1}"+snapshot.Redacted)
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
