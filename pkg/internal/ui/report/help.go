package report

import "strings"

// Width is that of standard output.
func (p *Printer) Width() int { return p.out.width }

// Wrapped fills each paragraph of a text to that width.
func (p *Printer) Wrapped(text string) string {
	paragraphs := strings.Split(text, "\n\n")
	for i, paragraph := range paragraphs {
		paragraphs[i] = p.Hanging("", paragraph)
	}
	return strings.Join(paragraphs, "\n\n")
}

// Hanging fills a text after a label.
func (p *Printer) Hanging(label, text string) string {
	g := p.newPage(p.out)
	g.hang(label, strings.Fields(text))
	return strings.TrimSuffix(g.text.String(), "\n")
}
