package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// standInKeys is a key set that parses.
const standInKeys = `{"keys":[{"kty":"oct","k":"AAAA"}]}`

// stored is one of the user's Istio objects.
type stored struct {
	metav1.Object
	kind *snapshot.Resource
	// text is the kind, and then the object as JSON.
	text string
}

func collect(s *snapshot.Snapshot) (all []stored, err error) {
	for _, kind := range snapshot.IstioResources() {
		for _, object := range s.Objects(kind) {
			data, err := json.Marshal(object)
			if err != nil {
				return nil, fmt.Errorf("cannot write %s: %w", kind.Ref(object), err)
			}
			if !precheck.ShippedWithIstio(object) {
				all = append(all, stored{object, kind, kind.Kind + string(data)})
			}
		}
	}
	return all, nil
}

func (o stored) whole() ([]byte, error) { return []byte(o.text[len(o.kind.Kind):]), nil }

func (o stored) redacted() ([]byte, error) { return files.Redacted(o.kind, o.Object) }

func hasPlaceholder(text string) bool { return strings.Contains(text, snapshot.Redacted) }

// prepare keeps what a validator reads, less the parts in which a redacted value would not parse.
func prepare(data []byte, kind *snapshot.Resource, version string) (*unstructured.Unstructured, error) {
	var given unstructured.Unstructured
	if err := json.Unmarshal(data, &given.Object); err != nil {
		return nil, err
	}
	spec, _ := given.Object["spec"].(map[string]any)
	if patches, ok := spec["configPatches"].([]any); ok {
		spec["configPatches"] = slices.DeleteFunc(patches, func(p any) bool { return hasPlaceholder(fmt.Sprint(p)) })
	}
	rules, _ := spec["jwtRules"].([]any)
	for _, item := range rules {
		if rule, _ := item.(map[string]any); hasPlaceholder(fmt.Sprint(rule["jwks"])) {
			rule["jwks"] = standInKeys
		}
	}
	annotations := given.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.Contains(key, "istio.io/") })

	document := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	document.SetAPIVersion(kind.Group + "/" + version)
	document.SetKind(kind.Kind)
	document.SetNamespace(given.GetNamespace())
	document.SetName(given.GetName())
	document.SetLabels(given.GetLabels())
	document.SetAnnotations(annotations)
	return document, nil
}
