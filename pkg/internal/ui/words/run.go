package words

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func ObjectsOf(steps []api.Step) (objects []api.Object) {
	for _, step := range steps {
		if step.Object != nil {
			objects = append(objects, *step.Object)
		}
	}
	return objects
}

// Totals gives "2 waves, 7 workloads, 10 pods, 1 gateway; at least 3m0s".
func Totals(t api.Totals) string {
	return fmt.Sprintf("%s, %s, %s, %s; at least %s", Plural(t.Waves, "wave"), Plural(t.Workloads, "workload"),
		Plural(t.Pods, "pod"), Plural(t.Gateways, "gateway"), time.Duration(t.LeastSeconds)*time.Second)
}

// AlikeRuns joins steps that differ only in their object.
// They must be neighbours, so that the order shown is the order run.
func AlikeRuns(steps []api.Step) [][]api.Step {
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

// DescribeUpgrade gives "Istio 1.31.0 -> 1.32.0, revision 1-31-0 -> 1-32-0", leaving out what is not known.
func DescribeUpgrade(u api.Upgrade) string {
	var parts []string
	for _, side := range [][3]string{{"Istio", u.From, u.To}, {"revision", u.FromRevision, u.ToRevision}} {
		if side[1] != "" || side[2] != "" {
			parts = append(parts, side[0]+Labelled(" ", side[1], "")+Labelled(" -> ", side[2], ""))
		}
	}
	return strings.Join(parts, ", ")
}

func PodLines(pod *api.FailingPod) (lines []string) {
	for i, part := range [][]string{pod.Events, pod.Log, pod.Unseen} {
		for _, line := range part {
			lines = append(lines, []string{"event: ", "log: ", "could not see "}[i]+line)
		}
	}
	if lines == nil {
		return []string{"It has no events, and its proxy has logged nothing."}
	}
	return lines
}

func OutcomeWords(outcome api.Outcome) string {
	if outcome == api.OutcomeNeedsPerson {
		return "needs a person"
	}
	return strings.ReplaceAll(string(outcome), "-", " ")
}

func SourceName(change api.SourceChange) string {
	if change.Object.Name == "" {
		return change.Object.Kind
	}
	return change.Object.String()
}

// DescribeSource gives a line for each field. After a checkout, each says where it is.
func DescribeSource(change api.SourceChange, checkedOut bool) (lines []string) {
	switch change.Action {
	case api.SourceAdd:
		lines = append(lines, "add a copy of it, with:")
	case api.SourceRemove:
		lines = append(lines, "remove it")
	}
	shown := func(value json.RawMessage) string {
		var text string
		if json.Unmarshal(value, &text) == nil {
			return text
		}
		return cmp.Or(string(value), "unset")
	}
	for _, field := range change.Fields {
		key := field.Key
		switch {
		case key == "version" && change.Chart == "":
			key = "version of istioctl, and of any pinned image"
		case key == "version":
			key = "chart version"
		}
		line := key + ": " + shown(field.Old) + " -> " + shown(field.New)
		if field.Hidden {
			line = key + ": as in helm get values"
		}
		if checkedOut {
			line += " (" + cmp.Or(field.File, "left to you") + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

// ByCause gathers the problems that have the same reason and fix.
func ByCause(problems []api.Problem) [][]api.Problem {
	return GroupBy(problems, func(p api.Problem) [2]string { return [2]string{p.Reason, p.Fix} })
}

// ProblemObjects skips the problems that name none.
func ProblemObjects(problems []api.Problem) (objects []api.Object) {
	for _, problem := range problems {
		if problem.Object != (api.Object{}) {
			objects = append(objects, problem.Object)
		}
	}
	return objects
}
