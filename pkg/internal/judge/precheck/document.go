package precheck

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Document is configuration without a fixed schema, and the object that holds it. It keeps the keys
// that a typed parse would drop, which are the ones that rules look for.
type Document struct {
	Ref  api.Object
	Root any
}

// Find returns every value at a dotted path, in either spelling of each key. It passes through lists,
// and leaves out nulls and empty lists.
func (d Document) Find(path string) []any { return Find(d.Root, strings.Split(path, ".")) }

// Text returns the first value at a dotted path, as text.
func (d Document) Text(path string) (text string, set bool) {
	if found := d.Find(path); len(found) > 0 {
		return fmt.Sprint(found[0]), true
	}
	return "", false
}

func Find(node any, path []string) []any {
	var found []any
	switch container := node.(type) {
	case nil:
	case []any:
		for _, item := range container {
			found = append(found, Find(item, path)...)
		}
	case map[string]any:
		if len(path) == 0 {
			return []any{node}
		}
		for _, key := range slices.Compact([]string{path[0], SnakeCase(path[0])}) {
			found = append(found, Find(container[key], path[1:])...)
		}
	default:
		if len(path) == 0 {
			return []any{node}
		}
	}
	return found
}

// SnakeCase gives the protobuf spelling of a camelCase key. Names of variables stay as they are.
func SnakeCase(key string) string {
	if key == strings.ToUpper(key) {
		return key
	}
	var snake strings.Builder
	for _, r := range key {
		if 'A' <= r && r <= 'Z' {
			snake.WriteByte('_')
		}
		snake.WriteRune(r)
	}
	return strings.ToLower(snake.String())
}

func SettingIn(d Document, path string) (Setting, bool) {
	value, set := d.Text(path)
	return Setting{d.Ref, value}, set
}

func ParseKey(configMap *corev1.ConfigMap, key string) Document {
	if configMap == nil {
		return Document{}
	}
	return parse(snapshot.ConfigMaps.Ref(configMap), configMap.Data[key])
}

// parse gives a document without a root for text that is not a YAML map.
func parse(ref api.Object, text string) Document {
	var root map[string]any
	if yaml.Unmarshal([]byte(text), &root) != nil {
		return Document{Ref: ref}
	}
	return documentOf(ref, root)
}

func documentOf(ref api.Object, root map[string]any) Document {
	if root == nil {
		return Document{Ref: ref}
	}
	return Document{ref, root}
}
