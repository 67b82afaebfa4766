package envoy

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const typePrefix = "type.googleapis.com/"

// object is a JSON object. Config stays a plain tree, because it may hold types that are not linked.
type object = map[string]any

var prototypes = map[Type]proto.Message{
	Listener:  (*listenerv3.Listener)(nil),
	Route:     (*routev3.RouteConfiguration)(nil),
	Cluster:   (*clusterv3.Cluster)(nil),
	Extension: (*corev3.TypedExtensionConfig)(nil),
	Endpoints: (*endpointv3.ClusterLoadAssignment)(nil),
}

func (t Type) descriptor() protoreflect.MessageDescriptor {
	return prototypes[t].ProtoReflect().Descriptor()
}

// TypeURL is what xDS calls a type.
func TypeURL(t Type) string { return typePrefix + string(t.descriptor().FullName()) }

func typeOf(url string) (Type, bool) {
	for t := range prototypes {
		if string(t.descriptor().FullName()) == typeName(url) {
			return t, true
		}
	}
	return "", false
}

func typeName(url string) string { return url[strings.LastIndexByte(url, '/')+1:] }

// newResource is the one way from a tree, in any spelling, to the normal form.
func newResource(t Type, tree object) (*Resource, error) {
	content := normalFields(tree, t.descriptor())
	delete(content, "@type")
	name := text(content, "name")
	if t == Endpoints {
		name = text(content, "cluster_name")
	}
	if name == "" {
		return nil, fmt.Errorf("a resource of type %s has no name", t)
	}
	redactObject(content, place{})
	data := encode(content)
	refers := references(t, name, content)
	return &Resource{Type: t, Name: name, JSON: data, Hash: sha256.Sum256(data), Refers: refers}, nil
}

// encode cannot fail: trees hold only what JSON can.
func encode(tree any) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(tree)
	return bytes.Clone(bytes.TrimSuffix(b.Bytes(), []byte("\n")))
}

func references(t Type, name string, content object) map[Type][]string {
	refers := map[Type][]string{}
	if t == Cluster && text(content, "type") == "EDS" {
		refers[Endpoints] = []string{cmp.Or(text(content, "eds_cluster_config", "service_name"), name)}
	}
	eachObject(content, func(o object) {
		if route := text(o, "rds", "route_config_name"); route != "" {
			refers[Route] = append(refers[Route], route)
		}
		if o["config_discovery"] != nil && text(o, "name") != "" {
			refers[Extension] = append(refers[Extension], text(o, "name"))
		}
	})
	if len(refers) == 0 {
		return nil
	}
	for kind, names := range refers {
		slices.Sort(names)
		refers[kind] = slices.Compact(names)
	}
	return refers
}

func eachObject(tree any, visit func(object)) {
	switch v := tree.(type) {
	case object:
		visit(v)
		for _, child := range v {
			eachObject(child, visit)
		}
	case []any:
		for _, child := range v {
			eachObject(child, visit)
		}
	}
}

// at follows snake_case keys, in either spelling, and gives nil where the path ends early.
func at(tree any, path ...string) any {
	for _, key := range path {
		o, isObject := tree.(object)
		if !isObject {
			return nil
		}
		var found bool
		if tree, found = o[key]; !found {
			tree = o[camelCase(key)]
		}
	}
	return tree
}

func text(tree any, path ...string) string {
	s, _ := at(tree, path...).(string)
	return s
}

func items(tree any, path ...string) []any {
	list, _ := at(tree, path...).([]any)
	return list
}

// Content returns a copy of the resource that the caller may change.
func (r *Resource) Content() map[string]any {
	var content object
	_ = json.Unmarshal(r.JSON, &content) // JSON was made by encode.
	return content
}

func compareResources(a, b *Resource) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
}

// NewConfig sorts resources, and keeps the first of any that share a type and a name.
func NewConfig(resources []*Resource) *Config {
	sorted := slices.Clone(resources)
	slices.SortStableFunc(sorted, compareResources)
	namesakes := func(a, b *Resource) bool { return compareResources(a, b) == 0 }
	return &Config{Resources: slices.CompactFunc(sorted, namesakes)}
}

// Of returns the resources of one type, by name. The caller must not change the list.
func (c *Config) Of(t Type) []*Resource {
	start, _ := slices.BinarySearchFunc(c.Resources, &Resource{Type: t}, compareResources)
	end := start
	for end < len(c.Resources) && c.Resources[end].Type == t {
		end++
	}
	return c.Resources[start:end:end]
}

// Get returns a resource, or nil.
func (c *Config) Get(t Type, name string) *Resource {
	if i, found := slices.BinarySearchFunc(c.Resources, &Resource{Type: t, Name: name}, compareResources); found {
		return c.Resources[i]
	}
	return nil
}

// Without returns the config less one type.
func (c *Config) Without(t Type) *Config {
	rest := *c
	rest.Resources = slices.DeleteFunc(slices.Clone(c.Resources), func(r *Resource) bool { return r.Type == t })
	return &rest
}
