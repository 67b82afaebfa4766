package kube

import (
	"bytes"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// The numbers of the fields, from the generated.proto files of k8s.io/api and k8s.io/apimachinery.
const (
	unknownRaw                      = 2
	listMetadata, listItem          = 1, 2
	podMetadata, podSpec, podStatus = 1, 2, 3
	specNodeName                    = 10
	statusPhase, statusCondition    = 1, 2
	statusPodIP, statusPodIPs       = 6, 12
)

var protobufMagic = []byte("k8s\x00")

// podPages decodes only what a snapshot keeps of pods, which are nearly all the bytes of a large cluster.
type podPages struct {
	specs   snapshot.Specs
	scratch []byte
}

func (p *podPages) decode(page []byte) (runtime.Object, error) {
	envelope, isProtobuf := bytes.CutPrefix(page, protobufMagic)
	if !isProtobuf {
		return builtInItems(page)
	}
	list := &metav1.List{}
	return list, eachField(envelope, func(number protowire.Number, _, content []byte) error {
		if number != unknownRaw {
			return nil
		}
		return eachField(content, func(number protowire.Number, _, content []byte) error {
			if number == listMetadata {
				return list.ListMeta.Unmarshal(content)
			} else if number != listItem {
				return nil
			}
			pod := &corev1.Pod{}
			list.Items = append(list.Items, runtime.RawExtension{Object: pod})
			return p.decodePod(content, pod)
		})
	})
}

func (p *podPages) decodePod(encoded []byte, pod *corev1.Pod) error {
	return eachField(encoded, func(number protowire.Number, _, content []byte) (err error) {
		switch number {
		case podMetadata:
			return pod.ObjectMeta.Unmarshal(content)
		case podSpec:
			return p.decodeSpec(content, &pod.Spec)
		case podStatus:
			return eachField(content, func(number protowire.Number, field, _ []byte) error {
				if number == statusPhase || number == statusCondition || number == statusPodIP || number == statusPodIPs {
					return pod.Status.Unmarshal(field)
				}
				return nil
			})
		}
		return nil
	})
}

func (p *podPages) decodeSpec(encoded []byte, spec *corev1.PodSpec) (err error) {
	var node string
	p.scratch = p.scratch[:0]
	if err := eachField(encoded, func(number protowire.Number, field, content []byte) error {
		if number == specNodeName {
			node = string(content)
		} else {
			p.scratch = append(p.scratch, field...)
		}
		return nil
	}); err != nil {
		return err
	}
	*spec, err = p.specs.Decode(p.scratch, func(rest []byte, into *corev1.PodSpec) error { return into.Unmarshal(rest) })
	spec.NodeName = node
	return err
}

var errMalformed = errors.New("malformed protobuf")

// eachField gives each field of a message whole, and its content if it is a message or a string.
func eachField(message []byte, visit func(number protowire.Number, field, content []byte) error) error {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return errMalformed
		}
		var content []byte
		if kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			content, _ = protowire.ConsumeBytes(message[tag:])
		}
		if err := visit(number, message[:length], content); err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}
