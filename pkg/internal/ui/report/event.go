package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// countInterval is the least time between two counts of one object.
const countInterval = 2 * time.Second

type shownCount struct {
	at   time.Time
	text string
}

// Event prints one timestamped line of progress, or at a terminal updates the live table. It is a progress.Func.
func (p *Printer) Event(e progress.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.errOut.terminal {
		defer p.refresh()
		if p.live.absorb(e) {
			return
		}
		if e.Kind == progress.Stage {
			p.settle()
		}
		p.erase()
	}
	now := p.now()
	stamp := now.Format(time.TimeOnly) + " "
	text := escapeLines(e.Message, strings.Repeat(" ", len(stamp)+len("  failed ")))
	if e.Object != (api.Object{}) {
		text = words.Escape(e.Object.String()) + words.Labelled(": ", text, "")
	}
	label := ""
	switch e.Kind {
	case progress.Info, progress.Soaking:
	case progress.Judged:
		return
	case progress.Stage:
		clear(p.counts)
		if e.Total > 0 {
			text = fmt.Sprintf("[%d/%d] %s", e.Done+1, e.Total, text)
		}
		text = p.errOut.paint(strong, text)
	case progress.Started:
		label = "  start  "
	case progress.Finished:
		label = "  " + p.errOut.paint(good, "done") + "   "
	case progress.Failed:
		label = "  " + p.errOut.paint(bad, "failed") + " "
	case progress.Count:
		text = fmt.Sprintf("  %-6s %s", fmt.Sprintf("%d/%d", e.Done, e.Total), text)
		last, seen := p.counts[e.Object]
		complete := e.Total > 0 && e.Done >= e.Total
		if seen && (text == last.text || !complete && now.Sub(last.at) < countInterval) {
			return
		}
		p.counts[e.Object] = shownCount{at: now, text: text}
	}
	p.eventShown, p.afterGap = true, false
	// In a log, an event stays one line, for grep.
	if p.errOut.terminal && e.Kind != progress.Stage && !strings.Contains(text, "\n") {
		g := p.newPage(p.errOut)
		g.hang(stamp+label, strings.Fields(text))
		p.say(g.text.String())
		return
	}
	p.say(strings.TrimRight(stamp+label+text, " ") + "\n")
}
