package proxy

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/structpb"
)

// typedStruct is an extension's config as JSON, under either of the wrapper's two names.
type typedStruct interface {
	GetTypeUrl() string
	GetValue() *structpb.Struct
}

// validate applies the constraints of Envoy's protos. The generated methods stop at a typed config, so each of
// those is opened too. One of a type that is not registered passes.
func validate(resource proto.Message) error {
	return protorange.Range(resource.ProtoReflect(), func(path protopath.Values) error {
		last := path.Index(-1)
		if kind := last.Step.Kind(); kind != protopath.RootStep && kind != protopath.AnyExpandStep {
			return nil
		}
		switch message := last.Value.Message().Interface().(type) {
		case typedStruct:
			return validateWrapped(message)
		case interface{ Validate() error }:
			return message.Validate()
		}
		return nil
	})
}

func validateWrapped(wrapper typedStruct) error {
	kind, _ := protoregistry.GlobalTypes.FindMessageByURL(wrapper.GetTypeUrl())
	if kind == nil {
		return nil
	}
	data, err := protojson.Marshal(wrapper.GetValue())
	if err != nil {
		return err
	}
	config := kind.New().Interface()
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true, Resolver: lenientTypes}).Unmarshal(
		data, config); err != nil {
		return err
	}
	return validate(config)
}
