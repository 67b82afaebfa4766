package advice

import (
	"fmt"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

func describe(facts support.Catalog, v release.Version) api.Release {
	r := api.Release{Version: v.AsGiven(), Bulletins: []api.Bulletin{}}
	var sentences []string
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	minor, known := facts.MinorOf(v)
	switch {
	case known:
		r.Support, r.EndOfLife, r.Expected = supportOf(minor, facts), minor.EndOfLife.String(), minor.Expected
		r.LatestPatch = minor.Latest.String()
		say("%s %s.", r.Version, minor.Life(facts.Today))
	case facts.Predates(v):
		r.Support = api.SupportEnded
		say("%s is out of support, and older than the facts reach.", r.Version)
	default:
		r.Support = api.SupportUnknown
		say("%s is newer than the facts.", r.Version)
	}
	if rules, known := release.Embedded().FactsOf(v); known {
		r.Kubernetes = rules.Kubernetes.String()
	}
	switch behind := minor.Latest.Patch - v.Patch; {
	case !known:
	case v.AnyPatch:
		// Only what holds for every patch can be said.
		v = minor.Latest.Version
		say("Its patch was not given, so more bulletins may name it; the latest is %s.", v)
	case behind > 0:
		r.PatchesBehind = behind
		say("It is %s behind %s.", count(behind, "patch", "patches"), minor.Latest)
	case behind < 0:
		say("That patch is newer than the facts.")
	}
	naming := facts.Naming(v)
	for _, b := range naming {
		bulletin := api.Bulletin{ID: b.ID, Published: b.Published.String(), CVSS: b.CVSS, URL: b.URL()}
		if fix := b.FixFor(v); fix.Known() {
			bulletin.FixedIn = fix.String()
		}
		r.Bulletins = append(r.Bulletins, bulletin)
	}
	if len(naming) > 0 {
		say("It is named by %s.", support.List(naming))
	}
	if r.Unassessed = support.IDs(facts.Unassessed(v)); len(r.Unassessed) > 0 {
		say("%s came after its end, and may apply to it.", count(len(r.Unassessed), "bulletin", "bulletins"))
	} else if len(naming) == 0 && known && r.Support != api.SupportEnded && v.Patch <= minor.Latest.Patch {
		say("No known bulletin names it.")
	}
	r.Summary = strings.Join(sentences, " ")
	return r
}

func supportOf(minor support.Minor, facts support.Catalog) api.Support {
	switch {
	case minor.Ended(facts.Today):
		return api.SupportEnded
	case minor.EndsSoon(facts.Today):
		return api.SupportEnding
	}
	return api.Supported
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
