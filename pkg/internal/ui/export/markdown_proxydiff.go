package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// A GitHub comment holds 65,536 characters. Each section has its own share, in bytes, so that none crowds out another.
const (
	changesShare = 32_000
	unknownShare = 10_000
	patchesShare = 6_000
	standInShare = 6_000
	longestCode  = 400
)

// ProxyDiffMarkdown is a comment for a pull request.
func ProxyDiffMarkdown(r *api.ProxyDiffReport) string {
	var m markdown
	m.block("# Proxy config: %s to %s%s", code(r.From), code(r.To), words.Labelled(" on ", code(r.Cluster), ""))
	m.block("Verdict: **%s**. %s compared. %s", plain(string(r.Verdict)), words.Plural(r.Compared, "workload"),
		words.ChangeTally(r))
	boundedSection(&m, "Changes", changesShare, words.RiskiestFirst(r.Changes), changeItem,
		func(rest []api.ProxyChange) string { return words.ChangeTally(&api.ProxyDiffReport{Changes: rest}) })
	boundedSection(&m, "Not compared, so not known to be safe", unknownShare,
		words.ByCause(r.Unknown), unknownItem,
		func(rest [][]api.Problem) string {
			return words.Plural(len(slices.Concat(rest...)), words.UnknownNoun(r)) + "."
		})
	boundedSection(&m, "EnvoyFilter patches", patchesShare, differingFirst(r.Patches), patchItem,
		func(rest []api.PatchCheck) string { return fmt.Sprintf("%d of %d patches.", len(rest), len(r.Patches)) })
	if twin := r.Twin; twin != nil {
		m.block("Both sides are twins, of Istio %s and %s.", code(twin.From), code(twin.To))
		boundedSection(&m, "Stand-ins", standInShare, twin.StandIns, code,
			func(rest []string) string { return words.Plural(len(rest), "stand-in") + "." })
	}
	if r.Next != "" {
		m.block("**Next:** %s", code(r.Next))
	}
	return m.String()
}

// boundedSection lists the first items that fit in share bytes, and sums up the rest in a sentence.
func boundedSection[T any](m *markdown, title string, share int, items []T, item func(T) string, sum func([]T) string) {
	if len(items) == 0 {
		return
	}
	m.block("## %s\n", title)
	for i, next := range items {
		text := "- " + item(next) + "\n"
		if share -= len(text); share < 0 {
			m.block("**Left out to fit a comment:** %s `-o wide` lists all.", sum(items[i:]))
			return
		}
		m.WriteString(text)
	}
}

// code makes a code span of bounded length. Escapes are not enough in a comment: GitHub finds mentions, links and
// issue numbers in all other text after it is rendered.
func code(text string) string {
	if text = strings.ReplaceAll(words.Escape(text), "`", `\x60`); len(text) > longestCode {
		text = strings.ToValidUTF8(text[:longestCode], "") + "…"
	}
	return words.Labelled("`", text, "`")
}

func subItem(label, text string) string { return words.Labelled("\n  - "+label, text, "") }

func someCoded(objects []api.Object) string {
	var names []string
	for _, object := range objects[:min(len(objects), words.ObjectsNamed)] {
		names = append(names, code(object.String()))
	}
	if len(objects) > words.ObjectsNamed {
		return strings.Join(names, ", ") + " " + words.AndMore(len(objects)-words.ObjectsNamed)
	}
	return strings.Join(names, ", ")
}

func changeItem(c api.ProxyChange) string {
	risk := "**" + words.RiskName(c.Risk) + "**"
	if c.Waived {
		risk = words.RiskName(c.Risk) + ", waived"
	}
	head := risk + " " + code(c.ID) + ": " + code(c.Summary)
	if c.Count > 1 {
		head += fmt.Sprintf(" (x%d)", c.Count)
	}
	label, why := words.CauseOf(c)
	return head + subItem(label, code(why)) + subItem("On: ", someCoded(c.Workloads))
}

func unknownItem(group []api.Problem) string {
	objects := words.ProblemObjects(group)
	return code(group[0].Reason) + subItem("On: ", someCoded(objects)) + subItem("Fix: ", code(group[0].Fix))
}

func differingFirst(patches []api.PatchCheck) []api.PatchCheck {
	same := func(p api.PatchCheck) int {
		if p.Old == p.New {
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(patches), func(a, b api.PatchCheck) int {
		return cmp.Compare(same(a), same(b))
	})
}

func patchItem(p api.PatchCheck) string {
	return fmt.Sprintf("%s, patch %d, applies on old: %s, on new: %s", code(p.Filter.String()), p.Patch,
		code(string(p.Old)), code(string(p.New))) + subItem("Why: ", code(p.Why))
}
