package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func utc(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateTime)
}

func waveResult(w api.WaveRecord) string {
	result := cmp.Or(string(w.Result), "unfinished")
	if w.RolledBack {
		result += ", and rolled back"
	}
	return result
}

func waveTraffic(w api.WaveRecord) string {
	var parts []string
	for _, t := range w.Traffic {
		parts = append(parts, fmt.Sprintf("%s: %d errors in %d requests, and %d in %d before",
			t.Reporter, t.Errors, t.Requests, t.ErrorsBefore, t.RequestsBefore))
	}
	return strings.Join(parts, "; ")
}

// lastFailure is the latest wave that a gate stopped.
func (g *page) lastFailure(waves []api.WaveRecord) {
	for _, wave := range slices.Backward(waves) {
		if wave.Result == "" || wave.Result == api.GatePassed {
			continue
		}
		g.gap()
		g.paragraph(g.paint(bad, "Last failure:")+" ", wave.Title+", "+waveResult(wave)+" at "+utc(wave.Ended)+" UTC")
		g.someObjects("  On: ", wave.Members)
		for _, check := range wave.Gates {
			if check.Result != api.GatePassed {
				g.paragraph("  Gate "+escape(check.Gate)+": ", check.Summary)
			}
			for _, problem := range check.Problems {
				g.paragraph("    ", problem.Object.String()+": "+problem.Reason)
			}
		}
		g.paragraph("  Traffic: ", waveTraffic(wave))
		return
	}
}

// broken shows what is wrong with the mesh as it stands.
func (g *page) broken(findings []api.Finding) {
	for _, f := range worstFirst(findings) {
		g.gap()
		g.paragraph(g.paint(bad, "Broken:")+" ", f.Rule)
		g.paragraph("  ", f.Summary)
		g.someObjects("  On: ", f.Objects)
		g.paragraph("  Fix: ", f.Fix)
	}
}

func takeOver(u *api.Upgrade) string {
	if u == nil {
		return ""
	}
	return "Revision " + u.ToRevision + " runs Istio " + u.To + ", and canary would take it over. " +
		"Rollback then leaves it and the CRDs installed, and undoes no tag or label that was moved by hand."
}

// account is every wave, every gate's result, and what none of them saw.
func (m *markdown) account(r *api.StatusReport) {
	markdownSection(m, "Waves", []string{"Wave", "Began (UTC)", "Ended (UTC)", "Result", "Members", "Traffic"}, r.Waves,
		func(w api.WaveRecord) []string {
			return []string{w.Title, utc(w.Began), utc(w.Ended), waveResult(w), objectList(w.Members), waveTraffic(w)}
		})
	var checks []api.GateCheck
	for _, wave := range r.Waves {
		checks = append(checks, wave.Gates...)
	}
	m.gates("Gate results", checks)
	m.problems("Never judged", r.Unjudged)
}
