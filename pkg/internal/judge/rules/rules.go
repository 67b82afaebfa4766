// Package rules is the precheck with all its rules bound in. The packages below it hold them, by era.
package rules

import (
	"slices"
	"sync"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules/controlplane"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules/general"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules/multicluster"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules/refused"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules/regressions"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules/unannounced"
	v116 "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules/v116"
	v124 "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules/v124"
	v130 "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules/v130"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// all is made on first use, so that a command which judges nothing does not parse the table of regressions.
var all = sync.OnceValue(func() precheck.Set {
	return slices.Concat(general.Rules, controlplane.Rules, v116.Rules, v124.Rules, v130.Rules,
		unannounced.Rules, multicluster.Rules, regressions.Rules(), refused.Rules)
})

// known also has the rule that neither runs nor passes unless the target's own programs were asked.
var known = sync.OnceValue(func() precheck.Set { return append(slices.Clone(all()), refused.ByTarget) })

// Run applies every rule that the upgrade crosses. It leaves the report's Next to the caller.
func Run(in precheck.Input) *api.PrecheckReport {
	if in.Validation != nil {
		return known().Run(in)
	}
	return all().Run(in)
}

// standing are the rules about a mesh that is broken with no upgrade at all.
var standing precheck.Set = slices.DeleteFunc(slices.Clone(general.Rules), func(r precheck.Rule) bool {
	return !slices.Contains(
		[]string{"webhook-dead", "injectors-overlap", "image-auto-uninjected", "label-names-nothing"}, r.ID)
})

// Broken returns what is wrong with a mesh as it stands. What could not be read is for the caller to say.
func Broken(m *mesh.Mesh) []api.Finding {
	return slices.DeleteFunc(standing.Run(precheck.Input{Mesh: m}).Findings, func(f api.Finding) bool {
		return f.Severity == api.SeverityUnknown || f.Severity == api.SeverityNote
	})
}

// Needs returns the on-demand kinds that the rules of an upgrade read.
func Needs(from, to release.Version) []*snapshot.Resource {
	return all().Needs(release.Embedded(), from, to)
}

// Describe returns every rule, or the one with that id.
func Describe(id string) (*api.RulesReport, error) { return known().Describe(id) }

// ParseWaivers reads RULE, RULE:KIND/NAMESPACE/NAME, in which any part may be *, and proxy-diff:ID.
func ParseWaivers(texts []string) (precheck.Waivers, error) { return known().ParseWaivers(texts) }

// Waives reports whether the given waivers, or those of an upgrade under way, waive a rule for an object.
func Waives(given []string, r *record.Record, rule string, object api.Object) bool {
	if r.Active() {
		given = slices.Concat(r.Waivers, given)
	}
	waivers, err := ParseWaivers(given)
	return err == nil && waivers.Waives(rule, object)
}

// ParseWaiverFile returns the waivers in a file that has one on each line, and comments after #.
func ParseWaiverFile(name string, data []byte) ([]string, error) {
	return known().ParseWaiverFile(name, data)
}
