package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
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
	title := "Plan" + labelled(" for ", command, "") + labelled(" on ", r.Cluster, "")
	if r.DryRun {
		title += " (dry run)"
	}
	g.heading(title)
	if r.Plan == nil {
		return
	}
	g.paragraph("", totals(r.Plan.Totals))
	g.paragraph("Upgrade: ", describeUpgrade(r.Upgrade))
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
			actionWidth = max(actionWidth, len(escape(step.Action)))
		}
	}
	for i, stage := range r.Plan.Stages {
		g.gap()
		g.heading(fmt.Sprintf("%d. %s", i+1, stage.Title))
		for _, run := range alikeRuns(stage.Steps) {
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
	for _, group := range groupBy(warned, func(s api.Step) string { return s.Warning }) {
		g.paragraph(g.paint(caution, "Warning:")+" ", group[0].Warning)
		g.someObjects("  On: ", objectsOf(group))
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

func objectsOf(steps []api.Step) (objects []api.Object) {
	for _, step := range steps {
		if step.Object != nil {
			objects = append(objects, *step.Object)
		}
	}
	return objects
}

// totals gives "2 waves, 7 workloads, 10 pods, 1 gateway; at least 3m0s".
func totals(t api.Totals) string {
	return fmt.Sprintf("%s, %s, %s, %s; at least %s", plural(t.Waves, "wave"), plural(t.Workloads, "workload"),
		plural(t.Pods, "pod"), plural(t.Gateways, "gateway"), time.Duration(t.LeastSeconds)*time.Second)
}

// countsByKind gives "2 ConfigMap, 1 Service".
func countsByKind(objects []api.Object) string {
	var counts []string
	for _, ofKind := range groupBy(objects, func(o api.Object) string { return o.Kind }) {
		counts = append(counts, strconv.Itoa(len(ofKind))+" "+ofKind[0].Kind)
	}
	return strings.Join(counts, ", ")
}

// alikeRuns joins steps that differ only in their object.
// They must be neighbours, so that the order shown is the order run.
func alikeRuns(steps []api.Step) [][]api.Step {
	var runs [][]api.Step
	for i, step := range steps {
		if i > 0 && alike(steps[i-1], step) {
			runs[len(runs)-1] = append(runs[len(runs)-1], step)
		} else {
			runs = append(runs, []api.Step{step})
		}
	}
	return runs
}

func alike(a, b api.Step) bool {
	return a.Object != nil && b.Object != nil && len(a.Objects)+len(b.Objects) == 0 &&
		a.Action == b.Action && a.Description == b.Description && a.Warning == b.Warning && a.Deferred == b.Deferred
}

// steps draws one run of alike steps.
func (g *page) steps(run []api.Step, actionWidth int) {
	step := run[0]
	label := fmt.Sprintf("   %-*s  ", actionWidth, escape(step.Action))
	indent := strings.Repeat(" ", 3+actionWidth+2)
	text := wordsOf(step.Description)
	var listed []api.Object
	subject := ""
	switch {
	case len(run) > 1:
		listed, subject = objectsOf(run), plural(len(run), "object")
	case step.Object != nil:
		subject = escape(step.Object.String())
	}
	switch {
	case len(text) == 0:
		text = []string{cell(subject)}
	case subject != "":
		text = slices.Insert(text, 0, subject+":")
	}
	g.hang(label, text)
	g.hang(indent+"  ", objectWords(listed))
	if !g.wide && len(step.Objects) > 0 {
		g.paragraph(indent+"  ", countsByKind(step.Objects)+" (-o wide names them)")
		return
	}
	for _, ofKind := range groupBy(step.Objects, func(o api.Object) string { return o.Kind }) {
		for i, line := range fill(objectWords(ofKind), max(g.width-len(indent)-4, narrowestText)) {
			g.line(indent + strings.Repeat("  ", 1+min(i, 1)) + line)
		}
	}
}

// describeUpgrade gives "Istio 1.31.0 -> 1.32.0, revision 1-31-0 -> 1-32-0", leaving out what is not known.
func describeUpgrade(u api.Upgrade) string {
	var parts []string
	for _, side := range [][3]string{{"Istio", u.From, u.To}, {"revision", u.FromRevision, u.ToRevision}} {
		if side[1] != "" || side[2] != "" {
			parts = append(parts, side[0]+labelled(" ", side[1], "")+labelled(" -> ", side[2], ""))
		}
	}
	return strings.Join(parts, ", ")
}
