package report

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/fatih/color"
	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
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

// visible is false for controls, line separators, bidi overrides and other characters without a glyph.
func visible(r rune) bool { return unicode.IsGraphic(r) }

// escape makes text one line that a terminal only displays.
func escape(text string) string {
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

// escapeLines keeps the lines of text such as an installer's output, indented so that none can pass for ours.
func escapeLines(text, indent string) string {
	lines := splitLines(text)
	for i, line := range lines {
		lines[i] = escape(line)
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
func wordsOf(text string) []string { return strings.Fields(escape(text)) }

// objectWords lists objects for fill, naming the kind once for each run of that kind.
func objectWords(objects []api.Object) []string {
	list := make([]string, len(objects))
	for i, object := range objects {
		name := object.String()
		if i > 0 && objects[i-1].Kind == object.Kind {
			name = strings.TrimPrefix(name, object.Kind+" ")
		}
		list[i] = escape(name)
		if i < len(objects)-1 {
			list[i] += ","
		}
	}
	return list
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func andMore(n int) string { return "and " + strconv.Itoa(n) + " more" }

// labelled gives prefix+value+suffix, or nothing for an empty value.
func labelled(prefix, value, suffix string) string {
	if value == "" {
		return ""
	}
	return prefix + value + suffix
}
