package targets

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/advice"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// LacksPatch reports whether --to named only a minor, and no upgrade under way supplies the patch.
func (t Target) LacksPatch(w observe.World) bool {
	if !t.To.AnyPatch {
		return false
	}
	current := w.Current()
	return !current.Active() || !t.Continues(current)
}

// PatchQuestions ask which patch is at hand. Charts count only where they were named, and would be installed.
func (t Target) PatchQuestions(m *mesh.Mesh) observe.Questions {
	source := t.source(m)
	helm := t.Charts != "" && source != nil && source.Installer == mesh.InstallerHelm
	return observe.Questions{Version: true, To: t.To, Helm: helm, Charts: t.Charts}
}

// WithPatch completes the version, given the answer to PatchQuestions or none.
func (t Target) WithPatch(m *mesh.Mesh, facts observe.Facts) Target {
	exact, why := facts.Version, "the version of "+facts.VersionOf
	// The istioctl at hand is often the one that installed what runs.
	source := t.source(m)
	if !exact.Known() || source != nil && t.Revision == "" && exact.Compare(source.Version) <= 0 {
		exact, why = advice.Patch(t.Support, t.To, m.Revisions, source, t.Revision)
	}
	t.To, t.Resolved = exact, fmt.Sprintf("--to %s means %s, %s.", t.To.AsGiven(), exact, why)
	return t
}

// source is nil where the flags leave it open, which Resolve reports once the target is known.
func (t Target) source(m *mesh.Mesh) *mesh.Revision {
	source, _ := m.Source(t.FromRevision, t.From, t.Revision)
	return source
}
