package record

import (
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

var (
	shop       = step.Ref{Object: api.Object{Kind: "Namespace", Name: "shop"}}
	revision   = step.Path{"metadata", "labels", mesh.RevisionLabel}
	injection  = step.Path{"metadata", "labels", mesh.InjectionLabel}
	theUpgrade = api.Upgrade{
		From: meshtest.OldVersion, To: meshtest.NewVersion, FromRevision: meshtest.Old, ToRevision: meshtest.New,
	}
)

// marked returns a mesh in which the namespace shop and its Deployment have moved, and the former has this mark.
func marked(t *testing.T, mark string) *mesh.Mesh {
	b := meshtest.Shop(t).Revision(meshtest.New, meshtest.NewVersion).Tag(mesh.CanaryTag, meshtest.New)
	b.Namespace("shop", mesh.RevisionLabel+"="+mesh.CanaryTag).Restart("shop", "web")
	meshtest.Edit(b, snapshot.Namespaces, "", "shop", func(n *corev1.Namespace) {
		n.Annotations = map[string]string{step.UndoAnnotation: mark}
	})
	return b.Mesh()
}

func labelled(key, value string) map[string]any {
	return step.ContentOf(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{key: value}}})
}

func TestAMarkGivesTheUndoBack(t *testing.T) {
	borrowed := step.ValueOf(mesh.CanaryTag)
	for _, c := range []struct {
		label, value string
		fields       []step.Field
	}{
		{mesh.RevisionLabel, "stable", []step.Field{{Path: revision, Before: `"stable"`, After: borrowed}}},
		{mesh.InjectionLabel, "enabled", []step.Field{
			{Path: revision, After: borrowed}, {Path: injection, Before: `"enabled"`},
		}},
	} {
		lost := &Record{Upgrade: theUpgrade}
		lost.Remember(step.Edit{Ref: shop, Fields: c.fields})
		r := Rebuild(marked(t, lost.Mark(lost.Edited[0], labelled(mesh.RevisionLabel, mesh.CanaryTag))))
		if r == nil || r.Check() != nil || r.Upgrade != theUpgrade || !reflect.DeepEqual(r.Edited, lost.Edited) {
			t.Fatalf("%s: rebuilt %+v from %+v", c.label, r, lost)
		}
		// Nothing proves who installed the new revision, or that what runs on it has passed.
		if !r.Adopted || len(r.Unjudged()) != 1 || r.Unjudged()[0].Name != "web" {
			t.Errorf("%s: adopted %t, and %+v owe a verdict", c.label, r.Adopted, r.Unjudged())
		}
		if mark := lost.Mark(lost.Edited[0], labelled(c.label, c.value)); mark != "" {
			t.Errorf("%s: with its label back, the mark is %s", c.label, mark)
		}
	}
}

func TestBadMarksTellOfNoUpgrade(t *testing.T) {
	for _, mark := range []string{
		"", "yes", "null", "[]", "{}", `{"from":"1-31-0","to":"1-32`, `{"from":"1-31-0","to":"1-31-0"}`,
		`{"from":"gone","to":"1-32-0"}`, `{"from":"1-31-0","to":"gone"}`, `{"from":"1-31-0","to":"1-32-0","was":"x"}`,
	} {
		if r := Rebuild(marked(t, mark)); r != nil {
			t.Errorf("%s: rebuilt %+v", mark, r)
		}
	}
}

func TestAMarkUndoesOnlyWhatThePluginDoes(t *testing.T) {
	for _, was := range []string{
		`[{"path":[],"value":1}]`,
		`[{"path":["spec","replicas"],"value":0}]`,
		`[{"path":["metadata","labels","pod-security.kubernetes.io/enforce"],"value":"privileged"}]`,
		// This is the mark of an object that the upgrade created, and it creates no namespace.
		`[]`,
	} {
		r := Rebuild(marked(t, `{"from":"1-31-0","to":"1-32-0","was":`+was+`}`))
		if r != nil &&
			(r.Created != nil || slices.ContainsFunc(r.Edited, func(e Edited) bool { return e.Fields != nil })) {
			t.Errorf("%s: would delete %v and write %+v", was, r.Created, r.Edited)
		}
	}
}

func TestADamagedRecordIsRefused(t *testing.T) {
	for name, damage := range map[string]func(*Record){
		"no such phase":      func(r *Record) { r.Phase = "Promoted" },
		"one revision twice": func(r *Record) { r.ToRevision = r.FromRevision },
		"no old revision":    func(r *Record) { r.FromRevision = "" },
		"no version":         func(r *Record) { r.To = "next" },
	} {
		r := &Record{Upgrade: theUpgrade, Phase: api.PhaseCanary}
		whole := r.Check()
		if damage(r); whole != nil || r.Check() == nil {
			t.Errorf("%s: %v before the damage, and %v after it", name, whole, r.Check())
		}
	}
}
