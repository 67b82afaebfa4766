package record

import (
	"cmp"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// mark is the content of step.UndoAnnotation.
type mark struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Version is the new revision's, which may be gone too.
	Version string `json:"version,omitempty"`
	// Was is empty on an object that the upgrade created.
	Was []markedField `json:"was,omitempty"`
}

type markedField struct {
	Path  step.Path  `json:"path"`
	Value step.Value `json:"value"`
}

// Mark returns the annotation for an object with this undo and this content. It is empty once all is as it was.
func (r *Record) Mark(edited Edited, content map[string]any) string {
	m, changed := mark{From: r.FromRevision, To: r.ToRevision, Version: r.To}, false
	for _, field := range edited.Fields {
		m.Was = append(m.Was, markedField{field.Path, field.Original})
		changed = changed || field.Path.Get(content) != field.Original
	}
	if !changed {
		return ""
	}
	return string(step.ValueOf(m))
}

// CreatedMark returns the annotation for an object that did not exist before.
func (r *Record) CreatedMark() string {
	return string(step.ValueOf(mark{From: r.FromRevision, To: r.ToRevision, Version: r.To}))
}

// Marked returns the objects that carry the annotation.
func Marked(s *snapshot.Snapshot) (refs []step.Ref) {
	for _, r := range snapshot.MeshResources() {
		for _, object := range s.Objects(r) {
			// istiod copies a Gateway's annotations to what it deploys.
			if object.GetAnnotations()[step.UndoAnnotation] != "" && !copied(object) {
				refs = append(refs, step.RefIn(r, object))
			}
		}
	}
	return refs
}

func copied(object metav1.Object) bool {
	_, isPod := object.(*corev1.Pod)
	return isPod || object.GetLabels()["gateway.istio.io/managed"] != ""
}

// Rebuild works out the record of an upgrade whose journal is lost, or returns nil if no object tells of one.
// Nothing proves that the plugin installed the new revision, or that any workload has passed its gates.
func Rebuild(m *mesh.Mesh) *Record {
	var r *Record
	for _, ref := range Marked(m.Snapshot) {
		object := m.Snapshot.Find(snapshot.Lookup(ref.Group, ref.Kind), ref.Namespace, ref.Name)
		var found mark
		if json.Unmarshal([]byte(object.GetAnnotations()[step.UndoAnnotation]), &found) != nil {
			continue
		}
		if r = cmp.Or(r, between(m, found)); r == nil || found.From != r.FromRevision || found.To != r.ToRevision {
			continue
		}
		edit, content := step.Edit{Ref: ref}, step.ContentOf(object)
		for _, was := range found.Was {
			if routes(was.Path) {
				edit.Fields = append(edit.Fields, step.Field{
					Path: was.Path, Before: was.Value, After: r.written(was, content),
				})
			}
		}
		if len(found.Was) > 0 {
			r.Remember(edit)
		} else if ref.Kind == snapshot.MutatingWebhooks.Kind && object.GetLabels()[mesh.TagLabel] != "" {
			r.Created = append(r.Created, ref)
		}
	}
	var moved step.Wave
	for _, w := range m.Workloads {
		if r != nil && w.Runs(r.ToRevision) && w.Judgeable() {
			moved.Namespaces = With(moved.Namespaces, w.Ref.Namespace)
			moved.Members = append(moved.Members, step.Member{Object: w.Ref})
		}
	}
	if len(moved.Members) > 0 {
		r.Wave = &moved
	}
	return r
}

// written returns what the plugin gave a field: its present value, unless that is a label that it never writes.
// The way back then reports someone else's change, and does not overwrite it.
func (r *Record) written(was markedField, content map[string]any) step.Value {
	now := was.Path.Get(content)
	if was.Path[len(was.Path)-1] != mesh.RevisionLabel || now == "" || now == was.Value {
		return now
	}
	for _, name := range []string{mesh.CanaryTag, mesh.HoldTag, r.FromRevision} {
		if now == step.ValueOf(name) {
			return now
		}
	}
	return step.ValueOf(r.ToRevision)
}

// routes keeps an annotation, which more people can write than the journal, to the fields that the plugin edits.
func routes(path step.Path) bool {
	if len(path) < 2 {
		return false
	}
	last := path[len(path)-1]
	return path[0] == "webhooks" || path.String() == "spec.selector" || path[len(path)-2] == "labels" &&
		(last == mesh.RevisionLabel || last == mesh.InjectionLabel || strings.HasSuffix(last, ".io/version"))
}

func between(m *mesh.Mesh, found mark) *Record {
	from, to := m.Revision(found.From), m.Revision(found.To)
	version, _ := release.Parse(found.Version) // An unknown one is refused below.
	if to != nil && to.Version.Known() {
		version = to.Version
	}
	if from == nil || found.From == found.To || len(validation.IsDNS1123Label(found.To)) > 0 || !version.Known() {
		return nil
	}
	return &Record{
		Upgrade: api.Upgrade{
			From: from.Version.String(), To: version.String(), FromRevision: from.Name, ToRevision: found.To,
		},
		Phase: api.PhasePromoting, Adopted: true, Recovered: true,
	}
}
