package report

import (
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// lastFailure is the latest wave that a gate stopped.
func (g *page) lastFailure(waves []api.WaveRecord) {
	for _, wave := range slices.Backward(waves) {
		if wave.Result == "" || wave.Result == api.GatePassed {
			continue
		}
		g.gap()
		g.paragraph(g.paint(bad, "Last failure:")+" ",
			wave.Title+", "+words.WaveResult(wave)+" at "+words.UTC(wave.Ended)+" UTC")
		g.someObjects("  On: ", wave.Members)
		for _, check := range wave.Gates {
			if check.Result != api.GatePassed {
				g.paragraph("  Gate "+words.Escape(check.Gate)+": ", check.Summary)
			}
			for _, problem := range check.Problems {
				g.paragraph("    ", problem.Object.String()+": "+problem.Reason)
			}
		}
		g.paragraph("  Traffic: ", words.WaveTraffic(wave))
		return
	}
}

// broken shows what is wrong with the mesh as it stands.
func (g *page) broken(findings []api.Finding) {
	for _, f := range words.WorstFirst(findings) {
		g.gap()
		g.paragraph(g.paint(bad, "Broken:")+" ", f.Rule)
		g.paragraph("  ", f.Summary)
		g.someObjects("  On: ", f.Objects)
		g.paragraph("  Fix: ", f.Fix)
	}
}
