package report

import (
	"strings"

	"github.com/fatih/color"
	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// Colour only repeats what the words say.
const (
	good    = color.FgGreen
	caution = color.FgYellow
	bad     = color.FgRed
	quiet   = color.Faint
	strong  = color.Bold
)

// paint takes text that is already escaped.
func (s stream) paint(tone color.Attribute, text string) string {
	if !s.color || text == "" {
		return text
	}
	c := color.New(tone)
	c.EnableColor()
	return c.Sprint(text)
}

// escapeLines keeps the lines of text such as an installer's output, indented so that none can pass for ours.
func escapeLines(text, indent string) string {
	lines := splitLines(text)
	for i, line := range lines {
		lines[i] = words.Escape(line)
	}
	return strings.Join(lines, "\n"+indent)
}

func splitLines(text string) []string {
	text = strings.NewReplacer("\r\n", "\n", "\t", "  ").Replace(strings.TrimSpace(text))
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// fill joins words into lines of at most width columns. A longer word is only broken at a space of its own,
// so a name can be copied.
func fill(list []string, width int) []string {
	var lines []string
	used := 0
	for _, word := range list {
		switch size := twwidth.Width(word); {
		case len(lines) > 0 && used+1+size <= width:
			lines[len(lines)-1] += " " + word
			used += 1 + size
		case size > width && len(strings.Fields(word)) > 1:
			lines = append(lines, fill(strings.Fields(word), width)...)
			used = twwidth.Width(lines[len(lines)-1])
		default:
			lines, used = append(lines, word), size
		}
	}
	return lines
}

// wordsOf escapes text and splits it for fill.
func wordsOf(text string) []string { return strings.Fields(words.Escape(text)) }

// objectWords lists objects for fill, naming the kind once for each run of that kind.
func objectWords(objects []api.Object) []string {
	list := make([]string, len(objects))
	for i, object := range objects {
		name := object.String()
		if i > 0 && objects[i-1].Kind == object.Kind {
			name = strings.TrimPrefix(name, object.Kind+" ")
		}
		list[i] = words.Escape(name)
		if i < len(objects)-1 {
			list[i] += ","
		}
	}
	return list
}
