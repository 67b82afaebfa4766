package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"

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

// podPageSize is larger than that of other kinds, as a page of pods is decoded while it arrives, and never held whole.
const podPageSize = 1000

// podPages decodes only what a snapshot keeps of pods, which are nearly all the bytes of a large cluster.
type podPages struct {
	specs   snapshot.Specs
	field   bytes.Buffer
	scratch []byte
}

func (p *podPages) decode(body io.Reader) (runtime.Object, error) {
	page := bufio.NewReaderSize(body, 64<<10)
	// An error shows again in the read that follows.
	if magic, _ := page.Peek(len(protobufMagic)); !bytes.Equal(magic, protobufMagic) {
		return whole(builtInItems)(page)
	}
	_, err := page.Discard(len(protobufMagic))
	var list *metav1.List
	err = cmp.Or(err, eachStreamed(page, func(number protowire.Number, raw io.Reader) error {
		if number != unknownRaw {
			return nil
		}
		list = &metav1.List{}
		return eachStreamed(bufio.NewReader(raw), func(number protowire.Number, content io.Reader) error {
			p.field.Reset()
			if _, err := p.field.ReadFrom(content); err != nil || number != listMetadata && number != listItem {
				return err
			} else if number == listMetadata {
				return list.ListMeta.Unmarshal(p.field.Bytes())
			}
			pod := &corev1.Pod{}
			list.Items = append(list.Items, runtime.RawExtension{Object: pod})
			defer snapshot.Trim(pod)
			return p.decodePod(p.field.Bytes(), pod)
		})
	}))
	if list == nil {
		return nil, errMalformed
	}
	return list, err
}

// eachStreamed reads a message whose fields all have a length, as those of a list and its envelope do.
func eachStreamed(message *bufio.Reader, visit func(protowire.Number, io.Reader) error) error {
	for {
		tag, err := binary.ReadUvarint(message)
		if errors.Is(err, io.EOF) {
			return nil
		}
		length, lengthErr := binary.ReadUvarint(message)
		number, kind := protowire.DecodeTag(tag)
		if err != nil || lengthErr != nil || kind != protowire.BytesType || length > math.MaxInt32 {
			return errMalformed
		}
		content := &io.LimitedReader{R: message, N: int64(length)}
		if err := visit(number, content); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, content); err != nil || content.N > 0 {
			return errMalformed
		}
	}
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
				if number == statusPhase || number == statusCondition || number == statusPodIP ||
					number == statusPodIPs {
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
	*spec, err = p.specs.Decode(
		p.scratch,
		func(rest []byte, into *corev1.PodSpec) error { return into.Unmarshal(rest) },
	)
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
