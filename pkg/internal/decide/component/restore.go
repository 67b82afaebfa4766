package component

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// ownManagers write a gateway's objects on behalf of the upgrade, or of Kubernetes itself.
var ownManagers = []string{"istio-operator", step.FieldManager, "kube-controller-manager"}

// WithOthersChanges returns a saved object with the fields that other managers hold in the live one, and names those
// managers. An image is the one thing that cannot be kept, as it is what the rollback is about.
func WithOthersChanges(
	saved, live *unstructured.Unstructured,
) (merged *unstructured.Unstructured, kept, lost []string) {
	merged = saved.DeepCopy()
	managers := merged.GetManagedFields()
	for _, entry := range live.GetManagedFields() {
		var fields fieldpath.Set
		if slices.Contains(ownManagers, entry.Manager) || entry.Subresource != "" || entry.FieldsV1 == nil ||
			fields.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
			continue
		}
		for path := range fields.Leaves().All() {
			now := valueAt(live.Object, path)
			switch {
			case now == nil || step.ValueOf(now) == step.ValueOf(valueAt(merged.Object, path)):
			case path[len(path)-1].String() == ".image":
				lost = record.With(lost, "its image, by "+entry.Manager)
			default:
				put(merged.Object, path, now)
				kept = record.With(kept, entry.Manager)
			}
		}
		if slices.Contains(kept, entry.Manager) {
			managers = append(slices.DeleteFunc(managers, func(earlier metav1.ManagedFieldsEntry) bool {
				return earlier.Manager == entry.Manager && earlier.Operation == entry.Operation
			}), entry)
			merged.SetManagedFields(managers)
		}
	}
	return merged, kept, lost
}

// indexIn finds the item of a list that a path's element means, or returns -1.
func indexIn(list []any, element fieldpath.PathElement) int {
	return slices.IndexFunc(list, func(item any) bool {
		if element.Key == nil {
			return element.Value != nil && value.Equals(*element.Value, value.NewValueInterface(item))
		}
		fields, _ := item.(map[string]any)
		return !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
			return !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
		})
	})
}

func valueAt(node any, path fieldpath.Path) any {
	for _, element := range path {
		fields, _ := node.(map[string]any)
		list, _ := node.([]any)
		if element.FieldName != nil {
			node = fields[*element.FieldName]
		} else if i := indexIn(list, element); i >= 0 {
			node = list[i]
		} else {
			return nil
		}
	}
	return node
}

// put returns node with content at the path, making what leads there.
func put(node any, path fieldpath.Path, content any) any {
	if len(path) == 0 {
		return content
	}
	if name := path[0].FieldName; name != nil {
		fields, _ := node.(map[string]any)
		if fields == nil {
			fields = map[string]any{}
		}
		fields[*name] = put(fields[*name], path[1:], content)
		return fields
	}
	list, _ := node.([]any)
	i := indexIn(list, path[0])
	if i < 0 {
		item := map[string]any{}
		for _, key := range ptr.Deref(path[0].Key, nil) {
			item[key.Name] = key.Value.Unstructured()
		}
		i, list = len(list), append(list, item)
	}
	list[i] = put(list[i], path[1:], content)
	return list
}
