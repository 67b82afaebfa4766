package report

import (
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Watched prints one reading of status --watch. A terminal is drawn over; anything else gets each reading
// that differs, under its time.
func (p *Printer) Watched(r *api.StatusReport) error {
	return p.watched(r, func(g *page) { g.status(r, p.now()) }, func() error { return p.Status(r) })
}

// WatchedClusters is Watched for several.
func (p *Printer) WatchedClusters(r *api.ClustersReport) error {
	return p.watched(r, func(g *page) { g.clusters(r, p.now(), false) }, func() error { return p.Clusters(r, "") })
}

func (p *Printer) watched(r any, draw func(*page), show func() error) error {
	if p.out.terminal && (p.format == Table || p.format == Wide) {
		g := p.newPage(p.out)
		draw(g)
		g.line(g.paint(quiet, "As of "+p.now().Format(time.TimeOnly)+"; Ctrl-C ends the watch."))
		return p.print("\x1b[H\x1b[J" + g.text.String())
	}
	reading, err := encode(r, JSON)
	if err != nil || reading == p.lastReading {
		return err
	}
	p.lastReading = reading
	heading := map[Format]string{JSON: "", YAML: "---\n"}
	text, document := heading[p.format]
	if !document {
		text = strings.Repeat("-", 8) + " " + p.now().Format(time.TimeOnly) + "\n"
	}
	if err := p.print(text); err != nil {
		return err
	}
	return show()
}

func (g *page) wave(wave *api.WaveStatus, now time.Time) {
	if wave == nil {
		return
	}
	var rows []waveRow
	for _, w := range wave.Workloads {
		row := waveRow{object: w.Object, moved: w.Moved, total: w.Replicas, gate: gateReady}
		switch {
		case w.Failed != "" && !wave.SoakEnds.After(now):
			row.gate = gateFailed + " " + w.Failed
		case w.Moved < w.Replicas:
			row.gate = gateWaiting
		case wave.SoakEnds.After(now):
			row.gate, row.until = gateSoaking, wave.SoakEnds
		}
		rows = append(rows, row)
	}
	g.waveTable(rows, now)
}
