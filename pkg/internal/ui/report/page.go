package report

import (
	"errors"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

const (
	columnGap = "  "
	// narrowestText is the width below which wrapping reads worse than overflowing.
	narrowestText = 16
)

// page collects one screen, so that it is written at once.
// Methods that take a single text escape it; line, table and those that take words do not.
type page struct {
	stream
	wide         bool
	clusterFlags string
	text         strings.Builder
	err          error
}

func (g *page) line(escaped string) { g.text.WriteString(strings.TrimRight(escaped, " ") + "\n") }

// gap separates two blocks by one empty line.
func (g *page) gap() {
	if g.text.Len() > 0 && !strings.HasSuffix(g.text.String(), "\n\n") {
		g.line("")
	}
}

// hang wraps words after a label, and aligns later lines with the first.
func (g *page) hang(label string, list []string) {
	indent := twwidth.Width(label)
	for _, line := range fill(list, max(g.width-indent, narrowestText)) {
		g.line(label + line)
		label = strings.Repeat(" ", indent)
	}
}

func (g *page) paragraph(label, text string) { g.hang(label, wordsOf(text)) }

func (g *page) heading(text string) {
	for _, line := range fill(wordsOf(text), g.width) {
		g.line(g.paint(strong, line))
	}
}

// next is never wrapped: it ends in a command to copy.
func (g *page) next(text string) {
	if text != "" {
		g.line(g.paint(strong, "Next:") + " " + words.Escape(pastable(text, g.clusterFlags)))
	}
}

func pastable(next, clusterFlags string) string {
	if strings.Contains(next, "kubectl meshupgrade ") {
		return next + clusterFlags
	}
	return next
}

// someObjects lists the first few objects, or all with -o wide.
func (g *page) someObjects(label string, objects []api.Object) {
	if g.wide || len(objects) <= words.ObjectsNamed {
		g.hang(label, objectWords(objects))
		return
	}
	more := words.AndMore(len(objects) - words.ObjectsNamed)
	g.hang(label, append(objectWords(objects[:words.ObjectsNamed]), more, "(-o wide lists all)"))
}

// table draws a block of rows without borders, or nothing if there are none.
// The last column wraps, except with -o wide, where a row is a line for grep.
func (g *page) table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	if !g.wide {
		g.wrapLastColumn(header, rows)
	}
	var drawn strings.Builder
	t := tablewriter.NewTable(&drawn,
		tablewriter.WithRenderer(renderer.NewBlueprint(tw.Rendition{
			Borders:  tw.BorderNone,
			Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone},
		})),
		tablewriter.WithPadding(tw.Padding{Right: columnGap, Overwrite: true}),
		tablewriter.WithHeaderAlignment(tw.AlignLeft),
		tablewriter.WithRowAlignment(tw.AlignLeft),
		tablewriter.WithHeaderAutoFormat(tw.Off),
		tablewriter.WithHeaderAutoWrap(tw.WrapNone),
		tablewriter.WithRowAutoWrap(tw.WrapNone),
	)
	t.Header(header)
	g.err = errors.Join(g.err, t.Bulk(rows), t.Render())
	g.gap()
	for line := range strings.Lines(drawn.String()) {
		g.line(strings.TrimSuffix(line, "\n"))
	}
	g.gap()
}

func (g *page) wrapLastColumn(header []string, rows [][]string) {
	last := len(header) - 1
	room := g.width
	for column := range last {
		widest := len(header[column])
		for _, row := range rows {
			widest = max(widest, twwidth.Width(row[column]))
		}
		room -= widest + len(columnGap)
	}
	for _, row := range rows {
		row[last] = strings.Join(fill(strings.Fields(row[last]), max(room, narrowestText)), "\n")
	}
}
