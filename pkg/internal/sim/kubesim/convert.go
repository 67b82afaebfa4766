package kubesim

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// shallow returns a copy whose own fields can be set. It shares the maps and lists.
func shallow[T metav1.Object](object T) T {
	clone := reflect.New(reflect.TypeOf(object).Elem())
	clone.Elem().Set(reflect.ValueOf(object).Elem())
	return clone.Interface().(T)
}

func contentOf(object metav1.Object) map[string]any { return step.ContentOf(object) }

// typed returns content as a snapshot holds it, without its kind.
func typed(ref step.Ref, content map[string]any) metav1.Object {
	object := step.Convert(content, snapshot.Lookup(ref.Group, ref.Kind).New())
	object.(schema.ObjectKind).SetGroupVersionKind(schema.GroupVersionKind{})
	return object
}

// merge lays wanted over live, and drops what was wanted earlier and is no longer. A list is replaced whole.
func merge(live, earlier, wanted map[string]any) map[string]any {
	for key := range earlier {
		if _, stays := wanted[key]; !stays {
			delete(live, key)
		}
	}
	for key, value := range wanted {
		inLive, both := live[key].(map[string]any)
		inEarlier, _ := earlier[key].(map[string]any)
		if inWanted, isMap := value.(map[string]any); isMap && both {
			merge(inLive, inEarlier, inWanted)
		} else {
			live[key] = value
		}
	}
	return live
}
