package precheck

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Document is configuration without a fixed schema, and the object that holds it. It keeps the keys
// that a typed parse would drop, which are the ones that rules look for.
type Document struct {
	Ref  api.Object
	root any
}

// Find returns every value at a dotted path, in either spelling of each key. It passes through lists,
// and leaves out nulls and empty lists.
func (d Document) Find(path string) []any { return find(d.root, strings.Split(path, ".")) }

// Text returns the first value at a dotted path, as text.
func (d Document) Text(path string) (text string, set bool) {
	if found := d.Find(path); len(found) > 0 {
		return fmt.Sprint(found[0]), true
	}
	return "", false
}

func find(node any, path []string) []any {
	var found []any
	switch container := node.(type) {
	case nil:
	case []any:
		for _, item := range container {
			found = append(found, find(item, path)...)
		}
	case map[string]any:
		if len(path) == 0 {
			return []any{node}
		}
		for _, key := range slices.Compact([]string{path[0], snakeCase(path[0])}) {
			found = append(found, find(container[key], path[1:])...)
		}
	default:
		if len(path) == 0 {
			return []any{node}
		}
	}
	return found
}

// snakeCase gives the protobuf spelling of a camelCase key. Names of variables stay as they are.
func snakeCase(key string) string {
	if key == strings.ToUpper(key) {
		return key
	}
	var snake strings.Builder
	for _, r := range key {
		if 'A' <= r && r <= 'Z' {
			snake.WriteByte('_')
		}
		snake.WriteRune(r)
	}
	return strings.ToLower(snake.String())
}

// Setting is one value, and the object that sets it.
type Setting struct {
	Ref   api.Object
	Value string
}

// Settings are those of one control plane: read from an installed revision, or from the overlay.
type Settings struct {
	check    *Check
	revision *mesh.Revision
	values   *overlay.Overlay
}

// Running returns the settings of the revision being left.
func (c *Check) Running() Settings { return Settings{check: c, revision: c.From()} }

// Planned returns the settings that the new revision will have: the overlay's, else its own if it is
// installed, else today's.
func (c *Check) Planned() Settings {
	if c.in.Overlay != nil {
		return Settings{check: c, values: c.in.Overlay.Values()}
	}
	if installed := c.Revision(c.ToRevision); installed != nil {
		return Settings{check: c, revision: installed}
	}
	return c.Running()
}

func (s Settings) fromOverlay(path ...string) Document {
	root, _ := s.values.Get(path...)
	return Document{api.Object{Kind: "Overlay", Name: s.check.ToRevision}, root}
}

// IstiodEnv returns a variable of istiod.
func (s Settings) IstiodEnv(name string) (Setting, bool) {
	switch {
	case name == s.check.deletedFlag:
		return Setting{}, false
	case s.revision != nil && s.revision.Remote():
		s.check.CannotSee("the settings of istiod, which runs elsewhere", "Ask whoever runs the control plane about those rules.")
		return Setting{}, false
	case s.revision != nil:
		value, set := mesh.Env(s.revision.Istiod(), name)
		return Setting{s.revision.Ref(), value}, set
	}
	// The chart takes its own keys with and without the pilot prefix.
	if setting, set := settingIn(s.fromOverlay("pilot", "env"), name); set {
		return setting, true
	}
	return settingIn(s.fromOverlay("env"), name)
}

// Value returns an install value by its dotted Helm path. The overlay does not know the chart's defaults.
func (s Settings) Value(path string) (Setting, bool) {
	if s.revision == nil {
		return settingIn(s.fromOverlay(), path)
	}
	sources := []Document{parseKey(s.revision.ValuesConfigMap, "original-values"), parseKey(s.revision.ValuesConfigMap, "merged-values")}
	// Before 1.26 the cluster has only the injector's part of the values.
	if strings.HasPrefix(path, "global.") || strings.HasPrefix(path, "sidecarInjectorWebhook.") {
		sources = append(sources, parseKey(s.revision.InjectorConfigMap, "values"))
	}
	readable := false
	for _, source := range sources {
		if setting, set := settingIn(source, path); set {
			return setting, true
		}
		readable = readable || source.root != nil
	}
	if s.check.Sees(snapshot.ConfigMaps.Resource) && !readable {
		s.check.CannotSee("the install values of revision "+s.revision.Name, "Pass the install overlay with -f.")
	}
	return Setting{}, false
}

// MeshConfig returns the mesh config as written, without Istio's built-in defaults.
func (s Settings) MeshConfig() Document {
	if s.revision == nil {
		return s.fromOverlay("meshConfig")
	}
	config := parseKey(s.revision.MeshConfigMap, "mesh")
	if s.check.Sees(snapshot.ConfigMaps.Resource) && config.root == nil {
		s.check.CannotSee("the mesh config of revision "+s.revision.Name,
			fmt.Sprintf("Check that ConfigMap %s exists and that its key mesh is valid YAML.", mesh.Suffixed("istio", s.revision.Name)))
	}
	return config
}

// ProxyConfigs returns the mesh's defaultConfig, then the proxy.istio.io/config annotations of workloads.
func (s Settings) ProxyConfigs() []Document {
	var configs []Document
	meshConfig := s.MeshConfig()
	for _, root := range meshConfig.Find("defaultConfig") {
		configs = append(configs, Document{meshConfig.Ref, root})
	}
	for _, w := range s.check.Meshed() {
		if text := w.Template.Annotations["proxy.istio.io/config"]; text != "" {
			configs = append(configs, parse(w.Ref, text))
		}
	}
	return configs
}

// ProxyEnv returns, for each variable of proxies, every place that sets it. It reads templates rather
// than pods, whose variables mostly come from the injector.
func (s Settings) ProxyEnv() map[string][]Setting {
	env := map[string][]Setting{}
	for _, config := range s.ProxyConfigs() {
		for _, metadata := range config.Find("proxyMetadata") {
			variables, _ := metadata.(map[string]any)
			for name, value := range variables {
				env[name] = append(env[name], Setting{config.Ref, fmt.Sprint(value)})
			}
		}
	}
	for _, config := range snapshot.ProxyConfigs.In(s.check.Snapshot) {
		for name, value := range config.Spec.GetEnvironmentVariables() {
			env[name] = append(env[name], Setting{snapshot.ProxyConfigs.Ref(config), value})
		}
	}
	for _, w := range s.check.Meshed() {
		if proxy := mesh.Proxy(&w.Template.Spec); proxy != nil {
			for _, variable := range proxy.Env {
				env[variable.Name] = append(env[variable.Name], Setting{w.Ref, variable.Value})
			}
		}
	}
	delete(env, s.check.deletedFlag)
	return env
}

func settingIn(d Document, path string) (Setting, bool) {
	value, set := d.Text(path)
	return Setting{d.Ref, value}, set
}

func parseKey(configMap *corev1.ConfigMap, key string) Document {
	if configMap == nil {
		return Document{}
	}
	return parse(snapshot.ConfigMaps.Ref(configMap), configMap.Data[key])
}

// parse gives a document without a root for text that is not a YAML map.
func parse(ref api.Object, text string) Document {
	var root map[string]any
	if yaml.Unmarshal([]byte(text), &root) != nil || root == nil {
		return Document{Ref: ref}
	}
	return Document{ref, root}
}
