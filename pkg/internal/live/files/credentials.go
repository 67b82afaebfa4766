package files

import (
	"regexp"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const credentialWords = `passw(?:or)?d|passphrase|secret|token|credential|authorization|cookie|(?:api|access|private|license|signing|shared|auth)[-_]?key`

var (
	credentialName = regexp.MustCompile(`(?i)` + credentialWords + `|[-_]key$|(^|[-_])(auth|dsn|pass|pwd)$`)
	// referenceName ends a name that tells where a credential is, or how it is used.
	referenceName = regexp.MustCompile(`(?i)(names?|namespace|refs?|path|file|dir|type|ttl|audiences?|policy|ratio|jitter|provider|pullsecrets?|cookies|toheader)$`)
	// harmless is a switch, a duration, a file's path or a template's expression.
	harmless = regexp.MustCompile(`^(|(?i:true|false)|[01*]|([0-9.]+(ms|s|m|h))+|\.?/[a-z]+(/[\w.-]+)+|\{\{.*)$`)

	// inText finds credentials in free text. Each pattern's two groups are what comes before, and the credential.
	inText = []*regexp.Regexp{
		regexp.MustCompile(`(?s)()(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$))`),
		regexp.MustCompile(`(://)([^/\s"]+:[^/\s"]*|[^/\s":]+)@`),
		regexp.MustCompile(`(?:://|^/)([^\s"'?]*\?)([^\s"'=]+=[^\s"']+)`),
		regexp.MustCompile(`(\b(?:Bearer|Basic) +)([\w.~+/=-]{6,})`),
		regexp.MustCompile(`()(\beyJ[\w-]+\.[\w-]+\.[\w-]*)`),
		regexp.MustCompile(`("(?:k|d|p|q|dp|dq|qi)"\s*:\s*")([\w=-]{12,})`),
		regexp.MustCompile(`(?i)((?:` + credentialWords + `)["']?[ \t]*[:=][ \t]*["']?)([^\s"',;&{}\[\]|>]+)`),
		regexp.MustCompile(`(?i)((?:` + credentialWords + `)["'][ \t]*,[ \t]*["'])([^"'\n]+)`),
		regexp.MustCompile(`(?i)(--[\w-]*(?:` + credentialWords + `) +["']?)([^\s"'-][^\s"']*)`),
		regexp.MustCompile(`(?i)(name: *\S*(?:` + credentialWords + `)["']?\s+value: *["']?)([^\s"'{][^\n"']*)`),
	}
)

// scrub blanks whatever looks like a credential in free text.
func scrub(text string) string {
	for _, pattern := range inText {
		var clean strings.Builder
		done := 0
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			if start, end := match[4], match[5]; !harmless.MatchString(text[start:end]) {
				clean.WriteString(text[done:start] + snapshot.Redacted)
				done = end
			}
		}
		text = clean.String() + text[done:]
	}
	return text
}

func namesCredential(name string) bool {
	return credentialName.MatchString(name) && !referenceName.MatchString(name)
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
