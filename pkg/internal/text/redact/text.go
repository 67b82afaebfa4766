package redact

import (
	"regexp"
	"strings"
)

// forms are the credentials that need no name beside them. Each pattern's one group is the credential.
var forms = []struct {
	// marker spares the pattern nearly all texts.
	marker  string
	pattern *regexp.Regexp
}{
	{"PRIVATE KEY", regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$))`)},
	{"@", regexp.MustCompile(`://([^/\s"]+)@`)},
	{"=", regexp.MustCompile(`(?i)[?&](?:key|sig|[\w-]*signature)=([^\s"'&\[][^\s"'&]*)`)},
	{" ", regexp.MustCompile(`\b(?:[Bb]earer|Basic) +([\w.~+/=-]{6,})`)},
	{"eyJ", regexp.MustCompile(`\b(eyJ[\w-]+\.[\w-]+\.[\w-]*)`)},
	// The private parts of a JSON Web Key.
	{`"kty"`, regexp.MustCompile(`"(?:k|d|p|q|dp|dq|qi)"\s*:\s*"([\w=-]{12,})`)},
}

// Text replaces whatever looks like a credential in free text with the word "redacted".
func Text(text string) string { return Replace(text, func(string) string { return "redacted" }) }

// Replace puts what mask makes of it in the place of each credential in free text.
func Replace(text string, mask func(credential string) string) string {
	// Most texts are plain names.
	if !strings.ContainsAny(text, " :=,") && !strings.Contains(text, "eyJ") {
		return text
	}
	for _, form := range forms {
		if !strings.Contains(text, form.marker) {
			continue
		}
		var found []span
		for _, match := range form.pattern.FindAllStringSubmatchIndex(text, -1) {
			found = append(found, span{match[2], match[3]})
		}
		text = replaceSpans(text, found, mask)
	}
	if !mayHoldName(text) {
		return text
	}
	for _, syntax := range syntaxes {
		text = replaceSpans(text, syntax.credentials(text), mask)
	}
	return text
}

type span struct{ start, end int }

// replaceSpans takes spans that are in order and do not overlap.
func replaceSpans(text string, spans []span, mask func(string) string) string {
	var clean strings.Builder
	done := 0
	for _, s := range spans {
		if value := text[s.start:s.end]; !Harmless(value) {
			clean.WriteString(text[done:s.start] + mask(value))
			done = s.end
		}
	}
	return clean.String() + text[done:]
}
