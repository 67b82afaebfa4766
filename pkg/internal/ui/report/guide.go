package report

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// Explain tells the operator what a step does, and the single command that would do the same. Any part may be empty.
func (p *Printer) Explain(title, text, command string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	_ = p.show(p.errOut, func(g *page) { // Like say.
		if title+text != "" {
			g.line("")
		}
		g.heading(title)
		g.paragraph("", text)
		if command != "" {
			g.line(g.paint(quiet, "  $ kubectl meshupgrade "+words.Escape(command+g.clusterFlags)))
			g.line("")
		}
	})
}

// Remind repeats, before a question, what the precheck has found.
func (p *Printer) Remind(r *api.PrecheckReport) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.show(p.errOut, func(g *page) { g.closingTally(r) }) // Like say.
}

// Item prints one choice of a list.
func (p *Printer) Item(name, remark string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	_ = p.show(p.errOut, func(g *page) {
		g.paragraph("  "+g.paint(strong, words.Escape(name))+"  ",
			remark)
	}) // Like say.
}

// Wide returns a printer on the same streams that summarises nothing.
func (p *Printer) Wide() *Printer {
	return &Printer{
		out: p.out, errOut: p.errOut, format: Wide, clusterFlags: p.clusterFlags, now: p.now,
		counts: map[api.Object]shownCount{},
	}
}

// Details prints in full all that a run has found and planned.
func (p *Printer) Details(r *api.RunReport) error {
	return p.Wide().result(r, func(g *page) {
		if r.Precheck != nil {
			g.precheck(r.Precheck)
		}
		if r.ProxyDiff != nil {
			g.gap()
			g.proxyDiff(r.ProxyDiff, false)
		}
		if r.Plan != nil {
			g.gap()
			g.plan(r)
		}
	})
}
