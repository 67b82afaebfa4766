package files

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// listedPod is a pod as a cluster lists it, without the bulk of its status. Such pods are most of a large file.
type listedPod struct {
	*metav1.TypeMeta `json:",inline"`
	Metadata         *metav1.ObjectMeta `json:"metadata"`
	Spec             placedSpec         `json:"spec"`
	Status           struct {
		Phase      corev1.PodPhase       `json:"phase"`
		PodIP      string                `json:"podIP"`
		PodIPs     []corev1.PodIP        `json:"podIPs"`
		Conditions []corev1.PodCondition `json:"conditions"`
	} `json:"status"`
}

// placedSpec sets the node apart from the rest, which replicas have in common.
type placedSpec struct {
	node string
	rest []byte
}

func (p *placedSpec) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if len(p.rest) > 0 {
		return errors.New(`"spec" is there twice`)
	} else if decoder.PeekKind() != '{' {
		value, err := decoder.ReadValue()
		p.rest = append(p.rest, value...)
		return err
	}
	_, err := decoder.ReadToken()
	for p.rest = append(p.rest, '{'); err == nil && decoder.PeekKind() != '}'; {
		var name, value jsontext.Value
		if name, err = decoder.ReadValue(); err != nil {
			break
		}
		start, isNode := len(p.rest), string(name) == `"nodeName"`
		if start > 1 {
			p.rest = append(p.rest, ',')
		}
		p.rest = append(append(p.rest, name...), ':')
		if value, err = decoder.ReadValue(); err == nil && isNode {
			if p.rest = p.rest[:start]; json.Unmarshal(value, &p.node, lenient) != nil {
				return errors.New("nodeName is not a string")
			}
		} else {
			p.rest = append(p.rest, value...)
		}
	}
	if p.rest = append(p.rest, '}'); err == nil {
		_, err = decoder.ReadToken()
	}
	return err
}

func (s *stream) decodePod(pod *corev1.Pod) (err error) {
	listed := listedPod{TypeMeta: &pod.TypeMeta, Metadata: &pod.ObjectMeta, Spec: placedSpec{rest: s.scratch[:0]}}
	if err := json.UnmarshalDecode(s.decoder, &listed); err != nil {
		return err
	}
	kind := cmp.Or(pod.Kind, snapshot.Pods.Kind)
	if kind != snapshot.Pods.Kind || strings.Contains(pod.APIVersion, "/") {
		return fmt.Errorf("it is a %q of %q in a PodList", kind, pod.APIVersion)
	}
	status := listed.Status
	pod.Status = corev1.PodStatus{
		Phase: status.Phase, PodIP: status.PodIP, PodIPs: status.PodIPs, Conditions: status.Conditions,
	}
	if s.scratch = listed.Spec.rest; len(s.scratch) > 0 {
		pod.Spec, err = s.specs.Decode(s.scratch, func(text []byte, spec *corev1.PodSpec) error {
			if err := json.Unmarshal(text, spec, lenient); err != nil {
				return fmt.Errorf("in its spec: %w", err)
			}
			return nil
		})
	}
	pod.Spec.NodeName = listed.Spec.node
	return err
}
