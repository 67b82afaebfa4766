package report

import (
	"cmp"
	"regexp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/export"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// Result prints how a writing command ended. A dry run's plan is included unless Plan has shown it.
func (p *Printer) Result(r *api.RunReport) error {
	if p.format == Markdown {
		return p.print(export.RunMarkdown(r))
	}
	return p.result(r, func(g *page) {
		if r.DryRun && r.Plan != nil && !p.planShown {
			g.plan(r)
		}
		// Set the result apart from the progress lines above it.
		if p.eventShown {
			g.line("")
		}
		g.runResult(r, "")
		next := r.Next
		if stoppedByPrecheck(r) {
			next = cmp.Or(next, r.Precheck.Next)
		}
		if stoppedByProxyDiff(r) {
			next = cmp.Or(next, r.ProxyDiff.Next)
		}
		g.next(next)
	})
}

// runResult takes the words that follow the outcome's own, if any.
func (g *page) runResult(r *api.RunReport, where string) {
	if stoppedByPrecheck(r) {
		g.precheck(r.Precheck)
		g.gap()
	}
	if stoppedByProxyDiff(r) {
		g.gap()
		g.proxyDiff(r.ProxyDiff, false)
		g.gap()
	}
	g.problems("Problems:", r.Problems)
	g.failingPod(r.FailingPod)
	g.sources(r.Sources)
	g.outcome(r, where)
}

func stoppedByPrecheck(r *api.RunReport) bool {
	stopped := r.Outcome == api.OutcomeBlocked || r.Outcome == api.OutcomeNeedsPerson
	return stopped && r.Precheck != nil &&
		(r.Precheck.Verdict == api.VerdictBlocked || r.Precheck.Verdict == api.VerdictUnknown)
}

// clusterCommand begins a suggested command, which must act on the same clusters when it is pasted.
var clusterCommand = regexp.MustCompile(`kubectl meshupgrade (canary|promote|rollback|finalize|status|proxy-diff)`)

func withClusterFlags(text, flags string) string {
	return clusterCommand.ReplaceAllStringFunc(text, func(command string) string { return command + flags })
}

// problems names every object, once for each cause: each is somebody's work.
func (g *page) problems(title string, problems []api.Problem) {
	if len(problems) == 0 {
		return
	}
	g.gap()
	g.heading(title)
	for _, group := range words.ByCause(problems) {
		g.hang("  ", objectWords(words.ProblemObjects(group)))
		g.paragraph("    ", group[0].Reason)
		g.paragraph("    Fix: ", withClusterFlags(group[0].Fix, g.clusterFlags))
		g.gap()
	}
}

// failingPod leaves lines unwrapped, as a log has them.
func (g *page) failingPod(pod *api.FailingPod) {
	if pod == nil {
		return
	}
	g.gap()
	g.heading(pod.String() + ", when its wave failed:")
	for _, line := range words.PodLines(pod) {
		g.line("  " + words.Escape(line))
	}
	g.gap()
}

// outcome prints the summary after the word that -o json gives for it.
func (g *page) outcome(r *api.RunReport, where string) {
	tone := bad
	if r.Outcome.ExitCode() == api.ExitOK {
		tone = good
	}
	word := words.Capitalized(words.Cell(words.OutcomeWords(r.Outcome))) + words.Escape(where)
	lines := splitLines(r.Summary)
	if len(lines) == 0 {
		g.line(g.paint(tone, word+"."))
		return
	}
	g.paragraph(g.paint(tone, word+":")+" ", lines[0])
	for _, line := range lines[1:] {
		g.paragraph("  ", line)
	}
}
