package report

import "strings"

// Width is that of standard output.
func (p *Printer) Width() int { return p.out.width }

// Wrapped fills each paragraph of a text to a width.
func Wrapped(width int, text string) string {
	paragraphs := strings.Split(text, "\n\n")
	for i, paragraph := range paragraphs {
		paragraphs[i] = Hanging(width, "", paragraph)
	}
	return strings.Join(paragraphs, "\n\n")
}

// Hanging fills a text after a label.
func Hanging(width int, label, text string) string {
	g := &page{stream: stream{width: width}}
	g.hang(label, strings.Fields(text))
	return strings.TrimSuffix(g.text.String(), "\n")
}

// Example fits the comments and commands of an example to a width, so that a shell still reads the same.
func Example(width int, example string) string {
	var lines []string
	for line := range strings.SplitSeq(example, "\n") {
		comment, isComment := strings.CutPrefix(line, "  # ")
		switch {
		case len(line) <= width:
			lines = append(lines, line)
		case isComment:
			for _, part := range fill(strings.Fields(comment), width-len("  # ")) {
				lines = append(lines, "  # "+part)
			}
		default:
			// A flag stays with its value.
			pieces := strings.Split(strings.NewReplacer(" -", "\n-", " >", "\n>").Replace(line[2:]), "\n")
			lines = append(lines, "  "+strings.Join(fill(pieces, width-len(`     \`)), " \\\n    "))
		}
	}
	return strings.Join(lines, "\n")
}
