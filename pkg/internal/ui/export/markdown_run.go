package export

import (
	"fmt"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// RunMarkdown is a plan for a change request, or how its run ended. It leaves nothing out.
func RunMarkdown(r *api.RunReport) string {
	var m markdown
	m.block("# %s on %s", plain(strings.TrimSuffix(r.Kind, "Report")), plain(r.Cluster))
	if r.Plan != nil {
		m.block("%s.", words.Totals(r.Plan.Totals))
	}
	m.block("%s.%s", plain(words.DescribeUpgrade(r.Upgrade)), words.Labelled(" Plan digest: ", code(r.PlanDigest), "."))
	m.block("Outcome: **%s**. %s", plain(string(r.Outcome)), plain(r.Summary))
	if r.Precheck != nil {
		m.findings("Precheck", r.Precheck.Findings)
	}
	if r.ProxyDiff != nil {
		boundedSection(&m, "Proxy config", changesShare, words.RiskiestFirst(r.ProxyDiff.Changes), changeItem,
			func(rest []api.ProxyChange) string { return words.Plural(len(rest), "change") + "." })
		m.problems("Not previewed", r.ProxyDiff.Unknown)
	}
	if r.Plan != nil {
		m.plan(r.Plan, r.DryRun)
	}
	m.gates("Gate results", r.Gates)
	m.problems("Problems", r.Problems)
	if r.FailingPod != nil {
		markdownSection(
			&m,
			plain(r.FailingPod.String()),
			[]string{"When its wave failed"},
			words.PodLines(r.FailingPod),
			oneCell,
		)
	}
	markdownSources(&m, r.Sources)
	if r.Next != "" {
		m.block("**Next:** %s", plain(r.Next))
	}
	return m.String()
}

func (m *markdown) plan(plan *api.Plan, dryRun bool) {
	markdownSection(m, "Gates", []string{"After each wave"}, plan.Gates, oneCell)
	markdownSection(m, "Notes", []string{"Note"}, plan.Notes, oneCell)
	for i, stage := range plan.Stages {
		markdownSection(
			m,
			fmt.Sprintf("%d. %s", i+1, plain(stage.Title)),
			[]string{"Action", "Objects", "What", "Warning"},
			words.AlikeRuns(stage.Steps),
			func(run []api.Step) []string {
				what := run[0].Description
				if dryRun && run[0].Deferred {
					what += " (deferred to the run)"
				}
				return []string{
					run[0].Action,
					words.ObjectList(append(words.ObjectsOf(run), run[0].Objects...)),
					what,
					run[0].Warning,
				}
			},
		)
	}
	m.problems("Stays behind", plan.LeftBehind)
}

func (m *markdown) gates(title string, checks []api.GateCheck) {
	markdownSection(m, title, []string{"Wave", "Gate", "Result", "Figures"}, checks, func(c api.GateCheck) []string {
		figures := c.Summary
		for _, problem := range c.Problems {
			figures += "; " + problem.Object.String() + ": " + problem.Reason
		}
		return []string{c.Stage, c.Gate, string(c.Result), figures}
	})
}

func (m *markdown) problems(title string, problems []api.Problem) {
	groups := words.ByCause(problems)
	markdownSection(m, title, []string{"Objects", "Why", "Fix"}, groups, func(group []api.Problem) []string {
		objects := make([]api.Object, len(group))
		for i, problem := range group {
			objects[i] = problem.Object
		}
		return []string{words.ObjectList(objects), group[0].Reason, group[0].Fix}
	})
}

func (m *markdown) findings(title string, findings []api.Finding) {
	markdownSection(m, title, []string{"Severity", "Rule", "Objects", "Effect", "Fix"}, words.WorstFirst(findings),
		func(f api.Finding) []string {
			severity := string(f.Severity)
			if f.Waived {
				severity += " (waived)"
			}
			return []string{severity, f.Rule, words.ObjectList(f.Objects), f.Summary, f.Fix}
		})
}

func markdownSources(m *markdown, s api.Sources) {
	markdownSection(m, "Changes to the files", []string{"Source", "Change"}, s.SourceChanges,
		func(change api.SourceChange) []string {
			return []string{words.SourceName(change),
				strings.Join(words.DescribeSource(change, s.Checkout != nil), "; ")}
		})
	if s.PausePipelines != "" {
		m.block("**Pipelines:** %s", plain(s.PausePipelines))
	}
}
