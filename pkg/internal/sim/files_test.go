package sim

import (
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// files are those of a team that makes every change that it is told of. They hold only what has been mentioned.
type files map[fileField]struct{ first, now step.Value }

type fileField struct {
	api.Object
	key string
}

func (a *attempt) editFiles() {
	for _, change := range a.report.SourceChanges {
		if !change.Awaited && !a.intent.DryRun {
			// This takes back a commit that has not synced.
			a.commits = slices.DeleteFunc(a.commits, func(commit api.Problem) bool {
				return commit.Object == change.Object
			})
		}
		for _, field := range change.Fields {
			place := fileField{change.Object, field.Key}
			held, mentioned := a.files[place]
			if !mentioned {
				held.first = step.Value(field.Old)
			}
			if held.now = step.Value(field.New); !a.intent.DryRun {
				a.files[place] = held
			}
			a.require(!strings.Contains(string(field.New), "meshupgrade"), "files", "%v is to name the plugin's tag",
				place)
		}
	}
}

// filesDescribeTheMesh checks, at either end of an upgrade, that a deploy from the files would change nothing.
func (t *trial) filesDescribeTheMesh() {
	holds := func(object api.Object, key string, first, now step.Value) {
		inFile := first
		if held, mentioned := t.files[fileField{object, key}]; mentioned {
			inFile = held.now
		}
		if inFile == step.ValueOf(mesh.Default) && object.Kind == source.ReleaseKind {
			inFile = ""
		}
		t.require(inFile == now, "files", "%s of %s is %s, and %s in the files", key, object, now.Shown(),
			inFile.Shown())
	}
	labels, template := step.Path{"metadata", "labels"}, step.Path{"spec", "template", "metadata", "labels"}
	for r, path := range map[*snapshot.Resource]step.Path{
		snapshot.Namespaces.Resource: labels, snapshot.KubeGateways.Resource: labels,
		snapshot.Deployments.Resource: template, snapshot.StatefulSets.Resource: template,
		snapshot.DaemonSets.Resource: template,
	} {
		for _, first := range t.start.Objects(r) {
			now, namespace := t.Snapshot().Find(r, first.GetNamespace(), first.GetName()), first.GetNamespace()
			byIstiod := first.GetLabels()["gateway.istio.io/managed"] != ""
			if now == nil || byIstiod || namespace == meshtest.IstioNamespace ||
				t.touched.HasAny(namespace, first.GetName()) {
				continue
			}
			for _, label := range []string{mesh.RevisionLabel, mesh.InjectionLabel} {
				path := append(slices.Clip(path), label)
				holds(r.Ref(first), path.String(), path.Get(step.ContentOf(first)), path.Get(step.ContentOf(now)))
			}
		}
	}
	revision := func(name string) step.Value {
		if name == "" || name == mesh.Default {
			return ""
		}
		return step.ValueOf(name)
	}
	firstVersion, running := step.ValueOf(t.old().String()), t.From
	if t.phase() == api.PhaseFinalized {
		running = target
	}
	if !t.Helm {
		operator := api.Object{Kind: "IstioOperator", Namespace: meshtest.IstioNamespace}
		holds(operator, "spec.revision", revision(t.From), revision(running))
	}
	for _, r := range t.Releases() {
		switch object := r.Ref(); r.Chart {
		case "base":
			holds(object, "values.defaultRevision", revision(t.From), revision(r.DefaultRevision()))
			holds(object, "version", firstVersion, step.ValueOf(r.Version.String()))
		case "istiod":
			object = releaseOf("istiod").Ref()
			holds(object, "name", step.ValueOf(object.Name), step.ValueOf(r.Name))
			holds(object, "values.revision", revision(t.From), revision(r.Values.Text("revision")))
			fallthrough
		default:
			holds(object, "version", firstVersion, step.ValueOf(r.Version.String()))
		}
	}
}
