package snapshot

import (
	"encoding/json"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Source is the spec and status of a Config as they were written. Its Go type drops the fields that no rule reads
// and those of later releases, but a twin needs them all.
type Source struct {
	Spec   json.RawMessage `json:"spec,omitempty"`
	Status json.RawMessage `json:"status,omitempty"`
}

// Sourced is an object that may have kept its Source.
type Sourced interface {
	metav1.Object
	metav1.ObjectMetaAccessor
	GetObjectKind() schema.ObjectKind
	Written() *Source
}

// Written returns the object's source. It is empty for a kind that istiod does not read.
func (c *Config[Spec]) Written() *Source { return &c.source }

// UnmarshalJSON implements json.Unmarshaler.
func (c *Config[Spec]) UnmarshalJSON(text []byte) error {
	parts := struct {
		*metav1.TypeMeta
		Metadata *metav1.ObjectMeta
		Source
	}{TypeMeta: &c.TypeMeta, Metadata: &c.ObjectMeta}
	if err := json.Unmarshal(text, &parts); err != nil || parts.Spec == nil {
		return err
	}
	switch any(&c.Spec).(type) {
	case *networking.ServiceEntry:
		c.source = parts.Source // istiod reads the addresses back from its status.
	case proto.Message, *RouteSpec, *BackendPolicySpec, *InferencePoolSpec, *Unread:
		c.source.Spec = parts.Spec
	}
	return json.Unmarshal(parts.Spec, &c.Spec)
}

// AsWritten returns an object's JSON, with the spec and status of its source if it has kept one.
func AsWritten(object metav1.Object) []byte {
	var whole any = object
	if sourced, ok := object.(Sourced); ok && sourced.Written().Spec != nil {
		whole = struct {
			*metav1.TypeMeta
			Metadata *metav1.ObjectMeta `json:"metadata"`
			*Source
		}{sourced.GetObjectKind().(*metav1.TypeMeta), sourced.GetObjectMeta().(*metav1.ObjectMeta), sourced.Written()}
	}
	text, _ := json.Marshal(whole) // It was decoded from JSON or protobuf.
	return text
}
