package envoy

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"
)

// unordered lists the repeated fields whose order Envoy ignores. Filters and routes are not among them.
var unordered = map[protoreflect.FullName]bool{
	"envoy.config.listener.v3.Listener.filter_chains":                                                      true,
	"envoy.config.listener.v3.Listener.additional_addresses":                                               true,
	"envoy.config.listener.v3.FilterChainMatch.server_names":                                               true,
	"envoy.config.listener.v3.FilterChainMatch.application_protocols":                                      true,
	"envoy.config.listener.v3.FilterChainMatch.prefix_ranges":                                              true,
	"envoy.config.listener.v3.FilterChainMatch.source_prefix_ranges":                                       true,
	"envoy.config.listener.v3.FilterChainMatch.source_ports":                                               true,
	"envoy.config.listener.v3.ListenerFilterChainMatchPredicate.MatchSet.rules":                            true,
	"envoy.config.route.v3.RouteConfiguration.virtual_hosts":                                               true,
	"envoy.config.route.v3.VirtualHost.domains":                                                            true,
	"envoy.config.endpoint.v3.ClusterLoadAssignment.endpoints":                                             true,
	"envoy.config.endpoint.v3.LocalityLbEndpoints.lb_endpoints":                                            true,
	"envoy.extensions.transport_sockets.tls.v3.CertificateValidationContext.match_subject_alt_names":       true,
	"envoy.extensions.transport_sockets.tls.v3.CertificateValidationContext.match_typed_subject_alt_names": true,
	"xds.type.matcher.v3.IPMatcher.range_matchers":                                                         true,
	"xds.type.matcher.v3.IPMatcher.IPRangeMatcher.ranges":                                                  true,
}

// normalFields gives a message one spelling. What does not fit the schema is kept as it is.
func normalFields(tree object, d protoreflect.MessageDescriptor) object {
	normal := make(object, len(tree))
	for key, value := range tree {
		field := d.Fields().ByName(protoreflect.Name(key))
		if field == nil {
			field = d.Fields().ByJSONName(key)
			// A field that is given in both spellings keeps both.
			if field != nil && tree[string(field.Name())] != nil {
				field = nil
			}
		}
		if field == nil {
			normal[freeKey(tree, key)] = normalUnknown(value)
		} else if value = normalField(value, field); value != nil {
			normal[string(field.Name())] = value
		}
	}
	switch d.FullName() {
	case "envoy.config.core.v3.Metadata":
		normalConfigPath(normal)
	case "envoy.extensions.wasm.v3.VmConfig":
		normalWasm(normal)
	}
	return normal
}

// normalField returns nil for a value that says no more than its absence.
func normalField(value any, field protoreflect.FieldDescriptor) any {
	if entries, ok := value.(object); ok && field.IsMap() {
		if len(entries) == 0 {
			return nil
		}
		normal := make(object, len(entries))
		for key, entry := range entries {
			normal[key] = normalValue(entry, field.MapValue())
		}
		return normal
	}
	if list, ok := value.([]any); ok && field.IsList() {
		if len(list) == 0 {
			return nil
		}
		normal := make([]any, len(list))
		for i, item := range list {
			normal[i] = normalValue(item, field)
		}
		if len(normal) > 1 && unordered[field.FullName()] {
			sortItems(normal)
		}
		return normal
	}
	value = normalValue(value, field)
	if !field.HasPresence() && field.Cardinality() != protoreflect.Repeated && value == zero(field) {
		return nil
	}
	return value
}

func zero(field protoreflect.FieldDescriptor) any {
	switch field.Kind() {
	case protoreflect.StringKind, protoreflect.BytesKind:
		return ""
	case protoreflect.BoolKind:
		return false
	default:
		return normalScalar(0.0, field)
	}
}

// sortItems orders by name, and by content only where names tie, which is slower.
func sortItems(list []any) {
	type keyed struct {
		item          any
		name, content string
	}
	content := func(k *keyed) string {
		if k.content == "" {
			k.content = string(encode(k.item))
		}
		return k.content
	}
	sorted := make([]*keyed, len(list))
	for i, item := range list {
		name, _ := item.(string)
		sorted[i] = &keyed{item: item, name: cmp.Or(name, text(item, "name"))}
	}
	slices.SortFunc(sorted, func(a, b *keyed) int {
		if a.name != b.name {
			return cmp.Compare(a.name, b.name)
		}
		return cmp.Compare(content(a), content(b))
	})
	for i, k := range sorted {
		list[i] = k.item
	}
}

func normalValue(value any, field protoreflect.FieldDescriptor) any {
	if field.Message() == nil {
		return normalScalar(value, field)
	}
	return normalMessage(value, field.Message())
}

func normalMessage(value any, d protoreflect.MessageDescriptor) any {
	tree, isObject := value.(object)
	switch {
	case isObject && d.FullName() == "google.protobuf.Any":
		return normalAny(tree)
	case isWrapper(d):
		return normalScalar(value, d.Fields().Get(0))
	case d.FullName() == "google.protobuf.Duration":
		var duration durationpb.Duration
		if protojson.Unmarshal(encode(value), &duration) == nil {
			return messageTree(duration.ProtoReflect(), 0)
		}
	case isObject && !hasOwnJSON(d):
		return normalFields(tree, d)
	}
	return value
}

// normalAny unwraps a TypedStruct, which means the same to Envoy as the type that it names.
func normalAny(tree object) object {
	url := text(tree, "@type")
	name := typeName(url)
	isStruct := name == "udpa.type.v1.TypedStruct" || name == "xds.type.v3.TypedStruct"
	if inner := text(tree, "type_url"); inner != "" && isStruct {
		if value, isObject := tree["value"].(object); isObject || tree["value"] == nil {
			unwrapped := object{}
			maps.Copy(unwrapped, value)
			unwrapped["@type"] = inner
			return normalAny(unwrapped)
		}
	}
	kind, err := protoregistry.GlobalTypes.FindMessageByURL(url)
	if err != nil {
		return unknownFields(tree)
	}
	if !hasOwnJSON(kind.Descriptor()) {
		return normalFields(tree, kind.Descriptor())
	}
	normal := maps.Clone(tree)
	if value, found := tree["value"]; found {
		normal["value"] = normalMessage(value, kind.Descriptor())
	}
	return normal
}

// normalScalar follows protobuf's JSON: enums by name, and 64-bit integers as strings.
func normalScalar(value any, field protoreflect.FieldDescriptor) any {
	number, isNumber := value.(float64)
	switch field.Kind() {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.BoolKind:
	case protoreflect.EnumKind:
		if isNumber && number == float64(int32(number)) {
			if known := field.Enum().Values().ByNumber(protoreflect.EnumNumber(number)); known != nil {
				return string(known.Name())
			}
		}
	case protoreflect.Int64Kind, protoreflect.Uint64Kind, protoreflect.Sint64Kind,
		protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		if isNumber {
			return strconv.FormatFloat(number, 'f', -1, 64)
		}
	default:
		if s, isText := value.(string); isText {
			if n, err := strconv.ParseFloat(s, 64); err == nil && !math.IsNaN(n) && !math.IsInf(n, 0) {
				return n
			}
		}
	}
	return value
}

func normalUnknown(value any) any {
	switch v := value.(type) {
	case object:
		if text(v, "@type") != "" {
			return normalAny(v)
		}
		return unknownFields(v)
	case []any:
		normal := make([]any, len(v))
		for i, item := range v {
			normal[i] = normalUnknown(item)
		}
		return normal
	}
	return value
}

func unknownFields(tree object) object {
	normal := make(object, len(tree))
	for key, value := range tree {
		normal[freeKey(tree, key)] = normalUnknown(value)
	}
	return normal
}

// freeKey gives a camelCase key in snake_case, unless another key has that name.
func freeKey(tree object, key string) string {
	var b strings.Builder
	for i, r := range key {
		switch {
		case r >= 'a' && r <= 'z', r >= '0' && r <= '9':
			b.WriteRune(r)
		case r >= 'A' && r <= 'Z' && i > 0:
			b.WriteByte('_')
			b.WriteRune(r - 'A' + 'a')
		default:
			return key
		}
	}
	if _, taken := tree[b.String()]; taken {
		return key
	}
	return b.String()
}

func camelCase(key string) string {
	if !strings.Contains(key, "_") {
		return key
	}
	parts := strings.Split(key, "_")
	for i, part := range parts[1:] {
		parts[i+1] = strings.ToUpper(part[:1]) + part[1:]
	}
	return strings.Join(parts, "")
}
