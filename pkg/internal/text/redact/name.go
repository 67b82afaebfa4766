// Package redact says what a credential is: which names stand for one, and how one looks in free text.
package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Names are compared in lower case, and all but shortWords without their separators.
var (
	// words count anywhere in a name.
	words = []string{
		"password", "passwd", "passphrase", "secret", "token", "credential", "authorization", "cookie", "pkcs12",
		"localjwks", "apikey", "accesskey", "privatekey", "licensekey", "signingkey", "sharedkey", "authkey", "hmackey",
		"jsonkey", "ticketkeys",
	}
	// shortWords are part of too many others to count anywhere but at the end. A bare "key" is a map's.
	shortWords = []string{"_key", "_auth", "_dsn", "_pass", "_pwd"}

	// reference ends a name that tells where a credential is or how it is used, or that of a key to look something up.
	reference = regexp.MustCompile(`(` +
		`names?|namespace|refs?|path|file|dir|type|audiences?|policy|provider|pullsecrets?|cookies|toheader|` +
		`ttl|ratio|jitter|interval|expiresin|lifetime|bucket|maxtokens|perfill|endpoint|domain|serviceuri|` +
		`(sdssecret|cookie)configs?|authorization(request|response)|tokenheader|` +
		`(cache|descriptor|disable|enabled|factory|generic|header|labels|metadata|object|runtime|share|string)key` +
		`)$`)

	harmless      = regexp.MustCompile(`^(|(?i:true|false)|[01*]|([0-9.]+(ms|s|m|h))+|\.?/[a-z]+(/[\w.-]+)+|\{\{.*)$`)
	suspect       = regexp.MustCompile(`(?i)key|token|secret|pass|cred|auth|pin`)
	routingHeader = regexp.MustCompile(`(?i)^(request\.headers\[)?(:[a-z]+|host)\]?$`)
)

// Name reports whether a field, header, variable or flag of this name holds a credential.
func Name(key string) bool {
	snake := strings.ReplaceAll(strings.ToLower(key), "-", "_")
	joined := strings.ReplaceAll(snake, "_", "")
	endsIn := func(word string) bool { return strings.HasSuffix(snake, word) || snake != "key" && snake == word[1:] }
	return (containsAny(joined, words) || slices.ContainsFunc(shortWords, endsIn)) && !reference.MatchString(joined)
}

// Suspect is far wider than Name. It is for output that loses nothing by leaving a value out.
func Suspect(name string) bool { return suspect.MatchString(name) }

// mayHoldName is a quick test that spares most texts the search for names.
func mayHoldName(text string) bool {
	lower := strings.ToLower(text)
	for run := range strings.FieldsFuncSeq(lower, endsName) {
		if slices.ContainsFunc(shortWords, func(word string) bool { return strings.HasSuffix(run, word[1:]) }) {
			return true
		}
	}
	return containsAny(separators.Replace(lower), words)
}

var separators = strings.NewReplacer("_", "", "-", "")

func endsName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' && r != '-'
}

// Harmless reports whether a value is no credential under any name: a switch, a duration, a file's path or a
// template's expression.
func Harmless(value string) bool { return harmless.MatchString(value) }

// RoutingHeader reports whether a header says where a request goes. The value of any other may be a credential.
func RoutingHeader(name string) bool { return routingHeader.MatchString(name) }

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
