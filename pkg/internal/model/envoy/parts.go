package envoy

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// partsField names the unordered list that holds most of a resource. Each namespace has its own route tables, and each
// workload its own inbound listener, but nearly all of their hosts and chains are the same as everyone else's.
var partsField = map[Type]protoreflect.Name{Route: "virtual_hosts", Listener: "filter_chains"}

// decodeInParts gives what decodeWhole would, and decodes only the parts that it has not seen.
// It returns nil for anything unusual, which is then decoded whole.
func (d *Decoder) decodeInParts(t Type, raw []byte) *Resource {
	field := t.descriptor().Fields().ByName(partsField[t])
	if field == nil {
		return nil
	}
	var rest []byte
	var parts []*Resource
	for len(raw) > 0 {
		number, kind, size := protowire.ConsumeField(raw)
		if size < 0 {
			return nil
		}
		if number == field.Number() && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(raw)
			content, _ := protowire.ConsumeBytes(raw[tagSize:])
			parts = append(parts, d.decodePart(t, field, content))
		} else {
			rest = append(rest, raw[:size]...)
		}
		raw = raw[size:]
	}
	whole, err := decodeWhole(t, rest)
	if err != nil || len(parts) == 0 || slices.Contains(parts, nil) {
		return nil
	}
	slices.SortFunc(parts, func(a, b *Resource) int {
		if a.Name != b.Name {
			return cmp.Compare(a.Name, b.Name)
		}
		return bytes.Compare(a.JSON, b.JSON)
	})
	texts := make([][]byte, len(parts))
	for i, part := range parts {
		// Namesakes are ordered by what they held before redaction, which is gone.
		if i > 0 && parts[i-1].Name == part.Name && (holdsDigest(parts[i-1]) || holdsDigest(part)) {
			return nil
		}
		texts[i], whole.Refers = part.JSON, mergeReferences(whole.Refers, part.Refers)
	}
	// The encoder would check every byte of the parts again, so it only gets a placeholder.
	content := whole.Content()
	content[string(field.Name())] = json.RawMessage("[]")
	key := `"` + string(field.Name()) + `":[`
	text := encode(content)
	if bytes.Count(text, []byte(key)) != 1 {
		return nil
	}
	before, after, _ := bytes.Cut(text, []byte(key))
	whole.JSON = slices.Concat(before, []byte(key), bytes.Join(texts, []byte(",")), after)
	whole.Hash = sha256.Sum256(whole.JSON)
	return whole
}

func (d *Decoder) decodePart(t Type, field protoreflect.FieldDescriptor, raw []byte) *Resource {
	key := cacheKey{string(field.FullName()), sha256.Sum256(raw)}
	if part := d.remember(key, nil); part != nil {
		return part
	}
	message := prototypes[t].ProtoReflect().New().NewField(field).List().NewElement().Message()
	part, _ := d.decodeOnce(key, raw, message, func() (*Resource, error) { // Decoding the whole reports any error.
		content := normalFields(fieldsTree(message, 1), message.Descriptor())
		name := text(content, "name")
		redactObject(content, place{})
		return &Resource{Name: name, JSON: encode(content), Refers: references(t, name, content)}, nil
	})
	return part
}

func holdsDigest(r *Resource) bool { return bytes.Contains(r.JSON, []byte("[redacted")) }

func mergeReferences(into, more map[Type][]string) map[Type][]string {
	for kind, names := range more {
		if into == nil {
			into = map[Type][]string{}
		}
		into[kind] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(into[kind], names))))
	}
	return into
}
