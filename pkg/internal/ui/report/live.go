package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

const (
	liveRows  = 10
	barLength = 20
	redrawGap = 100 * time.Millisecond
)

// live is what a terminal shows below the scrolling lines, and draws again as it changes.
type live struct {
	rows []waveRow
	// bar is the last count that is not about one workload.
	bar progress.Event
	// doing is the step under way, if it is not about one workload.
	doing string
	// lines is how many are on the screen, and drawn when they were put there.
	lines int
	drawn time.Time
	tick  *time.Timer
}

// waveRow is one workload of a wave.
type waveRow struct {
	object       api.Object
	moved, total int
	gate         string
	// until is when its present wait ends, or zero.
	until time.Time
}

// The states in the gate column.
const (
	gateWaiting = "waiting for pods"
	gateReady   = "ready"
	gateSoaking = "soaking"
	gatePassed  = "passed"
	gateFailed  = "failed"
)

// absorb takes an event into the table, and reports whether that says all of it.
func (l *live) absorb(e progress.Event) bool {
	i := slices.IndexFunc(l.rows, func(r waveRow) bool { return r.object == e.Object })
	switch {
	case e.Kind == progress.Count && e.Object == (api.Object{}):
		l.bar = e
	case e.Kind == progress.Started && !e.Until.IsZero():
		l.rows = append(l.rows, waveRow{object: e.Object, total: e.Total, gate: gateWaiting, until: e.Until})
	case e.Kind == progress.Soaking || e.Kind == progress.Judged:
		l.judge(e)
	case e.Kind == progress.Started:
		l.doing = e.Message
	case e.Kind == progress.Finished && e.Object == (api.Object{}):
		l.doing = ""
		return false
	case i < 0:
		return false
	case e.Kind == progress.Count:
		l.rows[i].moved, l.rows[i].total, l.rows[i].until = e.Done, e.Total, cmp.Or(e.Until, l.rows[i].until)
	case e.Kind == progress.Finished:
		l.rows[i].moved, l.rows[i].gate, l.rows[i].until = l.rows[i].total, gateReady, time.Time{}
	default:
		l.rows[i].gate, l.rows[i].until = gateFailed, time.Time{}
		return false
	}
	return true
}

func (l *live) judge(e progress.Event) {
	for i, row := range l.rows {
		switch {
		case row.gate == gateFailed || row.gate == gateWaiting:
		case e.Kind == progress.Soaking:
			l.rows[i].gate, l.rows[i].until = gateSoaking, e.Until
		default:
			l.rows[i].gate, l.rows[i].until = e.Message, time.Time{}
		}
	}
}

// waveTable shows the rows that need watching first, and counts those that do not fit.
func (g *page) waveTable(rows []waveRow, now time.Time) {
	urgency := func(r waveRow) int { return slices.Index([]string{gateWaiting, gateFailed}, r.gate) }
	rows = slices.SortedStableFunc(slices.Values(rows), func(a, b waveRow) int { return urgency(b) - urgency(a) })
	var cells [][]string
	for i, r := range rows {
		if i == liveRows && !g.wide {
			cells = append(cells, []string{words.AndMore(len(rows) - i), "", "", ""})
			break
		}
		left, gate := "-", words.Cell(r.gate)
		if !r.until.IsZero() {
			left = max(0, r.until.Sub(now)).Round(time.Second).String()
		}
		switch r.gate {
		case gateFailed:
			gate = g.paint(bad, gate)
		case gatePassed:
			gate = g.paint(good, gate)
		}
		cells = append(cells, []string{g.workloadCell(r.object), fmt.Sprintf("%d/%d", r.moved, r.total), gate, left})
	}
	g.table([]string{"WORKLOAD", "PODS MOVED", "GATE", "TIME LEFT"}, cells)
}

// workloadCell gives up the kind, and then the end of the name, to leave room for the other columns.
func (g *page) workloadCell(object api.Object) string {
	room := max(g.width-len("  PODS MOVED  "+gateWaiting+"  TIME LEFT"), narrowestText)
	text := words.Cell(object.String())
	if g.wide || twwidth.Width(text) <= room {
		return text
	}
	if text = words.Cell(object.Namespace + "/" + object.Name); twwidth.Width(text) > room {
		text = twwidth.Truncate(text, room, "...")
	}
	return text
}

func (g *page) bar(e progress.Event) {
	if e.Total > 0 && e.Done < e.Total {
		filled := barLength * e.Done / e.Total
		g.line(fmt.Sprintf("[%s%s] %d/%d %s", strings.Repeat("#", filled), strings.Repeat(".", barLength-filled),
			e.Done, e.Total, words.Escape(e.Message)))
	}
}

// The methods below are called with the printer's lock held.

func (p *Printer) erase() {
	if p.live.lines > 0 {
		p.say(fmt.Sprintf("\x1b[%dA\r\x1b[J", p.live.lines))
	}
	p.live.lines = 0
}

func (p *Printer) redraw() {
	g := &page{stream: p.errOut}
	g.waveTable(p.live.rows, p.now())
	g.paragraph("Now: ", p.live.doing)
	g.bar(p.live.bar)
	text := strings.Replace(g.text.String(), "\n\n", "\n", 1)
	p.erase()
	for line := range strings.Lines(text) {
		// A line that the terminal wraps takes several rows, all of which erase must go up.
		p.live.lines += max(1, (twwidth.Width(strings.TrimSuffix(line, "\n"))+p.errOut.width-1)/p.errOut.width)
	}
	p.say(text)
	p.live.drawn = p.now()
}

// refresh draws at a pace that a terminal can follow, and keeps the clocks running.
func (p *Printer) refresh() {
	if p.live.lines == 0 || p.now().Sub(p.live.drawn) >= redrawGap {
		p.redraw()
	}
	if p.live.tick == nil && p.live.lines > 0 {
		p.live.tick = time.AfterFunc(time.Second/2, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.live.tick = nil
			p.refresh()
		})
	}
}

// settle leaves the table on the screen in its last state, so that other output can follow.
func (p *Printer) settle() {
	if p.live.lines > 0 || len(p.live.rows) > 0 {
		for i := range p.live.rows {
			p.live.rows[i].until = time.Time{}
		}
		p.live.bar, p.live.doing = progress.Event{}, ""
		p.redraw()
	}
	p.live = live{tick: p.live.tick}
}
