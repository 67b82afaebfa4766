package controlplane

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	meshapi "istio.io/api/mesh/v1alpha1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
)

var (
	meshSchema     = (&meshapi.MeshConfig{}).ProtoReflect().Descriptor()
	proxySchema    = (&meshapi.ProxyConfig{}).ProtoReflect().Descriptor()
	networksSchema = (&meshapi.MeshNetworks{}).ProtoReflect().Descriptor()
)

// reading is a document as istiod's parser takes it. Paths are in camelCase and pass through lists.
type reading struct {
	ref api.Object
	// known has only the keys of the schema, in camelCase.
	known   map[string]any
	unknown []unknownKey
	invalid []invalidValue
}

type unknownKey struct{ parent, key, suggestion string }

// invalidValue leaves out the value, which could be a credential.
type invalidValue struct{ path, want string }

func readAs(schema protoreflect.MessageDescriptor, d precheck.Document) *reading {
	r := &reading{ref: d.Ref}
	if d.Root != nil {
		r.known, _ = r.message(schema, d.Root, "").(map[string]any)
	}
	return r
}

func joinPath(parent, key string) string { return strings.TrimPrefix(parent+"."+key, ".") }

func (r *reading) expect(ok bool, path, want string) bool {
	if !ok {
		r.invalid = append(r.invalid, invalidValue{cmp.Or(path, "the top level"), want})
	}
	return ok
}

func (r *reading) message(schema protoreflect.MessageDescriptor, node any, path string) any {
	object, isMap := node.(map[string]any)
	if !r.expect(isMap, path, "a map") {
		return node
	}
	known := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		field := cmp.Or(schema.Fields().ByJSONName(key), schema.Fields().ByTextName(key))
		if field == nil {
			r.unknown = append(r.unknown, unknownKey{path, key, suggestField(schema, key)})
		} else if object[key] != nil {
			known[field.JSONName()] = r.field(field, object[key], joinPath(path, field.JSONName()))
		}
	}
	return known
}

func (r *reading) field(field protoreflect.FieldDescriptor, node any, path string) any {
	switch {
	case field.IsMap():
		entries, isMap := node.(map[string]any)
		r.expect(isMap, path, "a map")
		known := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			known[key] = r.value(field.MapValue(), entries[key], joinPath(path, key))
		}
		return known
	case field.IsList():
		items, isList := node.([]any)
		r.expect(isList, path, "a list")
		known := make([]any, len(items))
		for i, item := range items {
			known[i] = r.value(field, item, path)
		}
		return known
	}
	return r.value(field, node, path)
}

// value follows istiod, which takes Go's durations and numbers in quotes, but no boolean in quotes.
func (r *reading) value(field protoreflect.FieldDescriptor, node any, path string) any {
	if node == nil {
		return nil
	}
	text, isText := node.(string)
	isPort := strings.HasSuffix(field.JSONName(), "Port") || field.JSONName() == "port"
	if schema := field.Message(); schema != nil {
		switch {
		case schema.FullName().Parent() != "google.protobuf":
			return r.message(schema, node, path)
		case schema.Name() == "Duration":
			_, err := time.ParseDuration(text)
			r.expect(err == nil, path, "a duration such as 30s")
			return node
		case schema.ParentFile().Path() != "google/protobuf/wrappers.proto":
			return node
		}
		field = schema.Fields().ByName("value")
	}
	number, err := strconv.ParseFloat(fmt.Sprint(node), 64)
	whole := func(least, most float64) bool {
		return err == nil && number == math.Trunc(number) && least <= number && number <= most
	}
	switch kind := field.Kind(); {
	case kind == protoreflect.BoolKind:
		_, isBool := node.(bool)
		r.expect(isBool, path, "true or false, without quotes")
	case kind == protoreflect.StringKind || kind == protoreflect.BytesKind:
		r.expect(isText, path, "text, in quotes if it looks like a number or a boolean")
	case kind == protoreflect.EnumKind:
		var names []string
		for i := range field.Enum().Values().Len() {
			names = append(names, string(field.Enum().Values().Get(i).Name()))
		}
		r.expect(slices.Contains(names, text) || !isText && whole(0, math.MaxInt32), path,
			"one of "+strings.Join(names, ", "))
	case kind == protoreflect.FloatKind || kind == protoreflect.DoubleKind:
		r.expect(err == nil, path, "a number")
	case isPort:
		r.expect(whole(0, math.MaxUint16), path, wantPort)
	case kind == protoreflect.Uint32Kind || kind == protoreflect.Uint64Kind:
		r.expect(whole(0, math.MaxUint64), path, "a whole number, 0 or more")
	default:
		r.expect(whole(math.MinInt64, math.MaxInt64), path, "a whole number")
	}
	return node
}

const wantPort = "a port number up to 65535"

// suggestField returns the field that a key was probably meant to be, or "".
func suggestField(schema protoreflect.MessageDescriptor, key string) string {
	switch {
	case schema == meshSchema && proxySchema.Fields().ByJSONName(key) != nil:
		return "defaultConfig." + key
	case len(key) > 100:
		return ""
	}
	plain := strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key))
	best, least := "", min(len(plain)/4, 3)+1
	for i := range schema.Fields().Len() {
		name := schema.Fields().Get(i).JSONName()
		if distance := editDistance(plain, strings.ToLower(name)); distance < least {
			best, least = name, distance
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
