package child

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

const (
	tailLines     = 8
	tailLineRunes = 500
)

var colorCode = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// Tail keeps the end of a program's output as plain text without credentials, from its last error on if it names one.
func Tail(output []byte) string {
	var lines []string
	for line := range strings.Lines(redact.Text(colorCode.ReplaceAllString(string(output), ""))) {
		line = strings.TrimSpace(strings.Map(printable, line))
		if strings.HasPrefix(line, "Error: ") {
			lines, line = nil, strings.TrimPrefix(line, "Error: ")
		}
		if runes := []rune(line); len(runes) > tailLineRunes {
			line = string(runes[:tailLineRunes]) + "..."
		}
		if line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}
