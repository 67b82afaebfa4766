package mesh

import (
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Digest sums up all that decides what the two istiods send, so that a run can tell whether its last judgement holds.
func (m *Mesh) Digest() string {
	digest := sha256.New()
	note := func(o metav1.Object, version any) {
		fmt.Fprintln(digest, o.GetUID(), o.GetName(), o.GetLabels(), version)
	}
	for _, kind := range snapshot.Usual() {
		config := strings.HasSuffix(kind.Group, ".istio.io") || kind.Group == snapshot.KubeGateways.Group
		for _, object := range m.Snapshot.Objects(kind) {
			// The plugin's own labels on a Gateway change nothing that is sent.
			if kind == snapshot.KubeGateways.Resource {
				fmt.Fprintln(digest, object.GetUID(), object.GetGeneration())
			} else if config {
				note(object, object.GetGeneration())
			}
		}
	}
	for _, revision := range m.Revisions {
		note(revision.Deployment, revision.Deployment.Generation)
		for _, configMap := range []*corev1.ConfigMap{revision.MeshConfigMap, revision.InjectorConfigMap} {
			if configMap != nil {
				note(configMap, configMap.Data)
			}
		}
	}
	return string(digest.Sum(nil))
}
