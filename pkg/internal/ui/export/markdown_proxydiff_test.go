package export

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// proxyDiffOf has n entries in each section, with text wherever a cluster or a file could put some.
func proxyDiffOf(text string, n int) *api.ProxyDiffReport {
	object := api.Object{Kind: "Deployment", Namespace: text, Name: text}
	r := &api.ProxyDiffReport{From: text, To: text, Cluster: text, Next: text, Verdict: api.VerdictBlocked}
	for i := range n {
		r.Changes = append(r.Changes, api.ProxyChange{
			ID: strconv.Itoa(i), Risk: api.RiskMedium, Summary: text, Cause: &object, Why: text,
			Workloads: []api.Object{object, object, object, object, object, object},
		})
		r.Unknown = append(r.Unknown, api.Problem{Object: object, Reason: strconv.Itoa(i) + text, Fix: text})
		r.Patches = append(r.Patches, api.PatchCheck{Filter: object, Old: "yes", New: "yes", Why: text})
	}
	r.Twin = &api.Twin{From: text, To: text, StandIns: slices.Repeat([]string{text}, n)}
	r.Changes[n-1].Risk, r.Patches[n-1].New = api.RiskHigh, api.AppliesNo
	return r
}

// outsideCode drops code spans as CommonMark finds them: from a run of backticks to the next one of that length.
func outsideCode(line string) string {
	runs := regexp.MustCompile("`+").FindAllStringIndex(line, -1)
	for i := 1; i < len(runs); i++ {
		if runs[i][1]-runs[i][0] == runs[0][1]-runs[0][0] {
			return line[:runs[0][0]] + outsideCode(line[runs[i][1]:])
		}
	}
	return line
}

func TestACommentKeepsClusterTextInCode(t *testing.T) {
	for _, text := range []string{
		markupInAName + " zz", "`zz", "zz`", "``` zz `` zz", `zz\`, "@zz #1 https://zz.example", "zz\r\n\n- zz\u202e",
		strings.Repeat("zz`", 500),
	} {
		out := ProxyDiffMarkdown(proxyDiffOf(text, 1))
		for line := range strings.Lines(out) {
			if rest := outsideCode(line); strings.Contains(rest, "zz") || strings.ContainsAny(rest, "`<@") ||
				strings.ContainsAny(line, "\x1b\r\u202e") {
				t.Errorf("%.20q is live in %q", text, line)
			}
		}
	}
}

func TestACommentFitsAndCountsWhatIsLeftOut(t *testing.T) {
	const n = 2000
	for _, text := range []string{"web", strings.Repeat("é", 300), strings.Repeat("`", 500)} {
		out := ProxyDiffMarkdown(proxyDiffOf(text, n))
		if len(out) > 65_536 || !utf8.ValidString(out) {
			t.Errorf("%.9q: %d bytes, valid UTF-8: %t", text, len(out), utf8.ValidString(out))
		}
		sections := strings.Split(out, "\n## ")
		rest := func(section int) int { return n - strings.Count(sections[section], "\n- ") }
		for section, wants := range [][]string{
			{"2000 changes: 1 high, 1999 medium. 2000 objects unknown."},
			{"\n\n- **high** `1999`", fmt.Sprintf("comment:** %d changes: %[1]d medium.", rest(1))},
			{"\n- `", fmt.Sprintf("comment:** %d objects.", rest(2))},
			{"on new: `no`", fmt.Sprintf("comment:** %d of 2000 patches.", rest(3))},
			{"\n- `", fmt.Sprintf("comment:** %d stand-ins.", rest(4)), "**Next:**"},
		} {
			for _, want := range wants {
				if !strings.Contains(sections[section], want) {
					t.Errorf("%.9q: section %d lacks %q", text, section, want)
				}
			}
		}
	}
}
