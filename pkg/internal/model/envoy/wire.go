package envoy

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"
)

// fieldsTree gives what protojson would, except that it keeps the types and fields that protojson refuses or drops.
func fieldsTree(m protoreflect.Message, depth int) object {
	tree := object{}
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		tree = wireTree(unknown, depth)
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		name := string(field.Name())
		switch {
		case field.IsMap():
			entries := object{}
			value.Map().Range(func(key protoreflect.MapKey, entry protoreflect.Value) bool {
				entries[key.String()] = valueTree(field.MapValue(), entry, depth+1)
				return true
			})
			tree[name] = entries
		case field.IsList():
			list := make([]any, value.List().Len())
			for i := range list {
				list[i] = valueTree(field, value.List().Get(i), depth+1)
			}
			tree[name] = list
		default:
			tree[name] = valueTree(field, value, depth+1)
		}
		return true
	})
	return tree
}

func valueTree(field protoreflect.FieldDescriptor, value protoreflect.Value, depth int) any {
	switch v := value.Interface().(type) {
	case protoreflect.Message:
		return messageTree(v, depth)
	case []byte:
		return base64.StdEncoding.EncodeToString(v)
	case protoreflect.EnumNumber:
		return float64(v)
	case string, bool:
		return v
	default:
		return normalScalar(value.String(), field)
	}
}

func messageTree(m protoreflect.Message, depth int) any {
	if packed, isAny := m.Interface().(*anypb.Any); isAny {
		return anyTree(packed, depth)
	}
	if isWrapper(m.Descriptor()) {
		field := m.Descriptor().Fields().Get(0)
		return valueTree(field, m.Get(field), depth)
	}
	if hasOwnJSON(m.Descriptor()) {
		var tree any
		if data, err := protojson.Marshal(m.Interface()); err == nil && json.Unmarshal(data, &tree) == nil {
			return tree
		}
	}
	return fieldsTree(m, depth)
}

func anyTree(packed *anypb.Any, depth int) object {
	var tree object
	if kind, err := protoregistry.GlobalTypes.FindMessageByURL(packed.GetTypeUrl()); err == nil && depth < maxDepth {
		m := kind.New()
		switch {
		case unmarshal.Unmarshal(packed.GetValue(), m.Interface()) != nil:
		case hasOwnJSON(m.Descriptor()):
			tree = object{"value": messageTree(m, depth+1)}
		default:
			tree = fieldsTree(m, depth+1)
		}
	}
	if tree == nil {
		tree = wireTree(packed.GetValue(), depth)
	}
	if packed.GetTypeUrl() != "" {
		tree["@type"] = packed.GetTypeUrl()
	}
	return tree
}

func isWrapper(d protoreflect.MessageDescriptor) bool {
	return d.ParentFile().Path() == "google/protobuf/wrappers.proto"
}

// hasOwnJSON is true of the well-known types that JSON does not write field by field.
func hasOwnJSON(d protoreflect.MessageDescriptor) bool {
	return d.ParentFile().Package() == "google.protobuf" && d.Name() != "Empty"
}

// wireTree shows fields without a schema by their numbers, as "#3".
func wireTree(data []byte, depth int) object {
	if tree, ok := wireFields(data, depth); ok {
		return tree
	}
	return object{"#bytes": digest(string(data))}
}

func wireFields(data []byte, depth int) (object, bool) {
	if depth > maxDepth {
		return nil, false
	}
	tree := object{}
	for len(data) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 || kind == protowire.StartGroupType {
			return nil, false
		}
		size := protowire.ConsumeFieldValue(number, kind, data[tagSize:])
		if size < 0 {
			return nil, false
		}
		key, value := "#"+strconv.Itoa(int(number)), wireValue(kind, data[tagSize:tagSize+size], depth)
		switch earlier := tree[key].(type) {
		case nil:
			tree[key] = value
		case []any:
			tree[key] = append(earlier, value)
		default:
			tree[key] = []any{earlier, value}
		}
		data = data[tagSize+size:]
	}
	return tree, true
}

func wireValue(kind protowire.Type, data []byte, depth int) any {
	var n uint64
	switch kind {
	case protowire.VarintType:
		n, _ = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		n, _ = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		short, _ := protowire.ConsumeFixed32(data)
		n = uint64(short)
	default:
		content, _ := protowire.ConsumeBytes(data)
		return wireBytes(content, depth)
	}
	if n > math.MaxUint32 {
		return strconv.FormatUint(n, 10)
	}
	return float64(n)
}

// wireBytes guesses between text and a nested message. Binary data could be a key, so only its digest shows.
func wireBytes(data []byte, depth int) any {
	unreadable := func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) }
	readable := utf8.Valid(data) && !strings.ContainsFunc(string(data), unreadable)
	// A message whose first field is a string starts with a newline.
	if !readable || len(data) > 0 && data[0] == '\n' {
		if tree, ok := wireFields(data, depth+1); ok {
			return tree
		}
	}
	if readable {
		return string(data)
	}
	return digest(string(data))
}
