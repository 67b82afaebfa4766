package twin

import (
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/child"
)

// keptLog holds a panic's message together with its stack.
const keptLog = 256 << 10

// logTail keeps the end of what istiod prints.
type logTail struct{ text []byte }

func (l *logTail) Write(more []byte) (int, error) {
	if l.text = append(l.text, more...); len(l.text) > 2*keptLog {
		l.text = slices.Clone(l.text[len(l.text)-keptLog:])
	}
	return len(more), nil
}

// tellingLines are in order, best first. The twin's refused writes fill the rest of the log.
var tellingLines = []*regexp.Regexp{
	regexp.MustCompile(`(?m)^(panic|fatal error|Error): .*(\n\t?\* .*)*`),
	regexp.MustCompile(`(?i)failed to (read|load|parse|decode|convert)[^\n]*mesh ?config.*(\n\t?\* .*)*`),
	regexp.MustCompile(`(?i)failed to (list|watch).*`),
}

// telling returns, as one line, what best says why istiod failed.
func (l *logTail) telling() string {
	for _, pattern := range tellingLines {
		if found := pattern.Find(l.text); found != nil {
			return strings.Join(strings.Fields(child.Tail(found)), " ")
		}
	}
	return ""
}
