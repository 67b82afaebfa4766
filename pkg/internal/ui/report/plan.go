package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// Plan shows every write of a command before it is confirmed.
// Under json and yaml it goes to stderr, so that stdout stays one document.
func (p *Printer) Plan(r *api.RunReport) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	p.planShown = true
	to := p.out
	if p.printsDocument() || p.format == Markdown {
		to = p.errOut
	}
	return p.show(to, func(g *page) { g.plan(r) })
}

func (g *page) plan(r *api.RunReport) {
	command := strings.ToLower(strings.TrimSuffix(r.Kind, "Report"))
	title := "Plan" + words.Labelled(" for ", command, "") + words.Labelled(" on ", r.Cluster, "")
	if r.DryRun {
		title += " (dry run)"
	}
	g.heading(title)
	if r.Plan == nil {
		return
	}
	g.paragraph("", words.Totals(r.Plan.Totals))
	g.paragraph("Upgrade: ", words.DescribeUpgrade(r.Upgrade))
	g.paragraph("Digest: ", r.PlanDigest)
	label := "Gates: "
	for _, gate := range r.Plan.Gates {
		g.paragraph(label, gate)
		label = strings.Repeat(" ", len(label))
	}
	g.gap()
	for _, note := range r.Plan.Notes {
		g.paragraph("Note: ", note)
	}
	actionWidth := 0
	for _, stage := range r.Plan.Stages {
		for _, step := range stage.Steps {
			actionWidth = max(actionWidth, len(words.Escape(step.Action)))
		}
	}
	for i, stage := range r.Plan.Stages {
		g.gap()
		g.heading(fmt.Sprintf("%d. %s", i+1, stage.Title))
		for _, run := range words.AlikeRuns(stage.Steps) {
			g.steps(run, actionWidth)
		}
	}
	if g.gap(); r.DryRun && slices.ContainsFunc(stepsOf(r.Plan), func(s api.Step) bool { return s.Deferred }) {
		g.paragraph("", deferredChecks)
	}
	// What speaks against a plan comes last, so that it is on the screen with the question.
	g.problems("Stays behind:", r.Plan.LeftBehind)
	if r.Precheck != nil {
		g.briefPrecheck(r.Precheck)
	}
	warned := slices.DeleteFunc(stepsOf(r.Plan), func(s api.Step) bool { return s.Warning == "" })
	for _, group := range words.GroupBy(warned, func(s api.Step) string { return s.Warning }) {
		g.paragraph(g.paint(caution, "Warning:")+" ", group[0].Warning)
		g.someObjects("  On: ", words.ObjectsOf(group))
	}
	g.gap()
}

const deferredChecks = "A dry run makes no check that needs the steps before it: those are deferred to the run."

func stepsOf(plan *api.Plan) (steps []api.Step) {
	for _, stage := range plan.Stages {
		steps = append(steps, stage.Steps...)
	}
	return steps
}

// countsByKind gives "2 ConfigMap, 1 Service".
func countsByKind(objects []api.Object) string {
	var counts []string
	for _, ofKind := range words.GroupBy(objects, func(o api.Object) string { return o.Kind }) {
		counts = append(counts, strconv.Itoa(len(ofKind))+" "+ofKind[0].Kind)
	}
	return strings.Join(counts, ", ")
}

// steps draws one run of alike steps.
func (g *page) steps(run []api.Step, actionWidth int) {
	step := run[0]
	label := fmt.Sprintf("   %-*s  ", actionWidth, words.Escape(step.Action))
	indent := strings.Repeat(" ", 3+actionWidth+2)
	text := wordsOf(step.Description)
	var listed []api.Object
	subject := ""
	switch {
	case len(run) > 1:
		listed, subject = words.ObjectsOf(run), words.Plural(len(run), "object")
	case step.Object != nil:
		subject = words.Escape(step.Object.String())
	}
	switch {
	case len(text) == 0:
		text = []string{words.Cell(subject)}
	case subject != "":
		text = slices.Insert(text, 0, subject+":")
	}
	g.hang(label, text)
	g.hang(indent+"  ", objectWords(listed))
	if !g.wide && len(step.Objects) > 0 {
		g.paragraph(indent+"  ", countsByKind(step.Objects)+" (-o wide names them)")
		return
	}
	for _, ofKind := range words.GroupBy(step.Objects, func(o api.Object) string { return o.Kind }) {
		for i, line := range fill(objectWords(ofKind), max(g.width-len(indent)-4, narrowestText)) {
			g.line(indent + strings.Repeat("  ", 1+min(i, 1)) + line)
		}
	}
}
