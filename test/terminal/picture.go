package terminal

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/hinshun/vt10x"
)

const (
	cellWidth, cellHeight = 8, 17
	margin                = 14
	// boldMode is vt10x's attribute bit, which it does not export.
	boldMode = 1 << 2
)

var palette = map[vt10x.Color]string{
	vt10x.Red: "#ff7b72", vt10x.Green: "#7ee787", vt10x.Yellow: "#e3b341", vt10x.Cyan: "#79c0ff",
}

// Picture draws the screen as SVG, from the first row that holds from up to the one that holds to.
func (s *Session) Picture(from, to string) []byte {
	rows := s.cells()
	rowOf := func(wanted string) int {
		return slices.IndexFunc(rows, func(row []vt10x.Glyph) bool { return strings.Contains(text(row), wanted) })
	}
	rows = rows[rowOf(from):rowOf(to)]
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" xml:space="preserve" `+
		`font-family="monospace" font-size="13.3">
<rect width="100%%" height="100%%" rx="8" fill="#161b22"/>
`, Columns*cellWidth+2*margin, len(rows)*cellHeight+2*margin)
	for y, row := range rows {
		for x, end := 0, 0; x < Columns; x = end {
			for end < Columns && row[end].FG == row[x].FG && row[end].Mode&boldMode == row[x].Mode&boldMode {
				end++
			}
			run, weight := strings.TrimRight(text(row[x:end]), " "), ""
			if row[x].Mode&boldMode != 0 {
				weight = ` font-weight="bold"`
			}
			color := row[x].FG
			if color.ANSI() {
				color %= vt10x.DarkGrey // Bold makes a colour its bright twin.
			}
			if run != "" {
				svg = fmt.Appendf(svg, "<text x=\"%d\" y=\"%d\" fill=%q%s>%s</text>\n",
					margin+x*cellWidth, margin+(y+1)*cellHeight-4, cmp.Or(palette[color], "#d1d7e0"), weight,
					html.EscapeString(run))
			}
		}
	}
	return append(svg, "</svg>\n"...)
}
