package mesh

import (
	"cmp"
	"encoding/json"

	"google.golang.org/protobuf/reflect/protoreflect"
	meshapi "istio.io/api/mesh/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// Config is a mesh or proxy config as written, with the keys of the schema in camelCase, whichever way they were
// spelled. It is not a typed message, because other releases have other keys, and those must stay in sight.
type Config map[string]any

// Config returns the revision's mesh config. It is nil if the ConfigMap is missing or says nothing.
func (r *Revision) Config() (Config, error) {
	if r.MeshConfigMap == nil {
		return nil, nil
	}
	return parseConfig(r.MeshConfigMap.Data["mesh"], &meshapi.MeshConfig{})
}

// ParseProxyConfig reads proxy settings, such as those of the annotation proxy.istio.io/config.
func ParseProxyConfig(text string) (Config, error) { return parseConfig(text, &meshapi.ProxyConfig{}) }

func parseConfig(text string, schema protoreflect.ProtoMessage) (Config, error) {
	var config map[string]any
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		return nil, err
	}
	respell(config, schema.ProtoReflect().Descriptor())
	return config, nil
}

// respell renames the snake_case keys of a message. As in istiod, the camelCase one wins where there are both.
// The keys of maps and of free-form values are the user's own, and stay.
func respell(node any, schema protoreflect.MessageDescriptor) {
	object, isObject := node.(map[string]any)
	if !isObject || schema == nil || schema.FullName().Parent() == "google.protobuf" {
		return
	}
	for i := range schema.Fields().Len() {
		field := schema.Fields().Get(i)
		value, set := object[field.JSONName()]
		if !set {
			if value, set = object[field.TextName()]; !set {
				continue
			}
		}
		delete(object, field.TextName())
		object[field.JSONName()] = value
		switch {
		case field.IsMap():
			entries, _ := value.(map[string]any)
			for _, entry := range entries {
				respell(entry, field.MapValue().Message())
			}
		case field.IsList():
			items, _ := value.([]any)
			for _, item := range items {
				respell(item, field.Message())
			}
		default:
			respell(value, field.Message())
		}
	}
}

// RootNamespace returns the namespace whose config applies to the whole mesh. It defaults to istiod's own.
func (c Config) RootNamespace(istioNamespace string) string {
	root, _ := c["rootNamespace"].(string)
	return cmp.Or(root, istioNamespace)
}

// ProxyDefaults returns the settings that every proxy starts from.
func (c Config) ProxyDefaults() Config {
	defaults, _ := c["defaultConfig"].(map[string]any)
	return defaults
}

// DiscoverySelectors returns the selectors of the namespaces that istiod watches. With none, it watches all.
func (c Config) DiscoverySelectors() []*metav1.LabelSelector {
	text, _ := json.Marshal(c["discoverySelectors"]) // It was decoded from YAML.
	var selectors []*metav1.LabelSelector
	if yaml.Unmarshal(text, &selectors) != nil {
		return nil
	}
	return selectors
}
