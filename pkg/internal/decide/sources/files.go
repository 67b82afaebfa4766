package sources

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
)

// Files is what the team's own files need, for --checkout to make. Changes are in the order of the report's.
type Files struct {
	Changes  []source.Change
	Releases settings.Releases
}

// InputOf gives the sources what they start from.
func InputOf(w observe.World, r *record.Record, waivers []string) Input {
	return Input{
		Mesh: w.Mesh, Record: r, Releases: w.Releases,
		GitOwner: func(ref api.Object, object metav1.Object) string {
			if rules.Waives(waivers, r, precheck.GitOpsOwned, ref) {
				return ""
			}
			return mesh.GitOwner(object)
		},
	}
}

// FilesOf returns what the files need, as the record last noted it.
func FilesOf(w observe.World, r *record.Record, awaits []source.Change) (api.Sources, Files) {
	if r == nil {
		return api.Sources{}, Files{}
	}
	changes := append(inCharts(w.Mesh, r, Unsynced(w.Mesh, r.Sources)), awaits...)
	return Report(w.Mesh, r, changes), Files{changes, w.Releases}
}
