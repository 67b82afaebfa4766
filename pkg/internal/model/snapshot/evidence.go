package snapshot

import "regexp"

// Redacted stands in a saved snapshot for a value that was left out.
const Redacted = "redacted"

var evidence = regexp.MustCompile(`:15014/debug|quitquitquit|--request-timeout=[0-9a-z.]+`)

// Evidence returns the parts of an application's env value, command or argument that rules look for.
// A saved snapshot keeps these, and nothing else of them.
func Evidence(text string) []string { return evidence.FindAllString(text, -1) }
