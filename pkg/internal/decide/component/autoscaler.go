package component

import (
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// SmallerAutoscaler warns where the new istiod could not grow as far as the old one, or is "".
func SmallerAutoscaler(u api.Upgrade, installed, rendered []*unstructured.Unstructured) string {
	ceiling := func(objects []*unstructured.Unstructured, revision string) int32 {
		for _, o := range objects {
			if o.GetKind() == snapshot.Autoscalers.Kind && o.GetName() == mesh.Suffixed("istiod", revision) {
				return step.Convert(o, &autoscalingv2.HorizontalPodAutoscaler{}).Spec.MaxReplicas
			}
		}
		return 0
	}
	before, after := ceiling(installed, u.FromRevision), ceiling(rendered, u.ToRevision)
	if after == 0 || after >= before {
		return ""
	}
	return fmt.Sprintf("istiod's autoscaler goes from maxReplicas %d to %d; "+
		"to keep it, pass --set components.pilot.k8s.hpaSpec.maxReplicas=%[1]d", before, after)
}
