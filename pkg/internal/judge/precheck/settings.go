package precheck

import (
	"fmt"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// OverlayKind is that of the object which stands for -f and --set in a finding.
const OverlayKind = "Overlay"

// Setting is one value, and the object that sets it.
type Setting struct {
	Ref   api.Object
	Value string
}

// Settings are those of one control plane: read from an installed revision, or from the overlay.
type Settings struct {
	// At most one of these is set: where the settings come from.
	Revision *mesh.Revision
	Overlay  *overlay.Overlay

	check  *Check
	values *overlay.Overlay
}

// SettingsOf returns the settings of an installed revision.
func (c *Check) SettingsOf(revision *mesh.Revision) Settings {
	return Settings{check: c, Revision: revision}
}

func (c *Check) settingsAskedBy(o *overlay.Overlay) Settings {
	return Settings{check: c, Overlay: o, values: o.Values()}
}

// Running returns the settings of the revision being left.
func (c *Check) Running() Settings {
	if c.in.From == nil && c.in.Declared != nil {
		return c.settingsAskedBy(c.in.Declared)
	}
	return c.SettingsOf(c.From())
}

// Recovery returns the settings that were worked out from the old revision, without and with any --set.
// They tell which differences were meant, and not what the new revision runs.
func (c *Check) Recovery() (withoutSets, withSets Settings, recovered bool) {
	if c.in.Recovered == nil || c.in.Overlay == nil {
		return Settings{}, Settings{}, false
	}
	return c.settingsAskedBy(c.in.Recovered), c.settingsAskedBy(c.in.Overlay), true
}

// Planned returns the settings that the new revision will have: the overlay's, else its own if it is
// installed, else today's.
func (c *Check) Planned() Settings {
	if c.Overlay != nil {
		return c.settingsAskedBy(c.Overlay)
	}
	if installed := c.Revision(c.ToRevision); installed != nil {
		return c.SettingsOf(installed)
	}
	return c.Running()
}

func (s Settings) FromOverlay(path ...string) Document {
	root, _ := s.values.Get(path...)
	if s.Overlay != nil && s.Overlay == s.check.in.Declared {
		return Document{s.check.in.DeclaredBy, root}
	}
	return Document{api.Object{Kind: OverlayKind, Name: s.check.ToRevision}, root}
}

// IstiodEnv returns a variable of istiod.
func (s Settings) IstiodEnv(name string) (Setting, bool) {
	switch {
	case name == s.check.deletedFlag:
		return Setting{}, false
	case s.Revision != nil && s.Revision.Remote():
		s.check.CannotSee("the settings of istiod, which runs elsewhere",
			"Ask whoever runs the control plane about those rules.")
		return Setting{}, false
	case s.Revision != nil:
		value, set := mesh.Env(s.Revision.Istiod(), name)
		return Setting{s.Revision.Ref(), value}, set
	}
	// The chart takes its own keys with and without the pilot prefix.
	if setting, set := SettingIn(s.FromOverlay("pilot", "env"), name); set {
		return setting, true
	}
	return SettingIn(s.FromOverlay("env"), name)
}

// Value returns an install value by its dotted Helm path. The overlay does not know the chart's defaults.
func (s Settings) Value(path string) (Setting, bool) {
	if s.Revision == nil {
		return SettingIn(s.FromOverlay(), path)
	}
	sources := []Document{
		ParseKey(s.Revision.ValuesConfigMap, "original-values"), ParseKey(s.Revision.ValuesConfigMap, "merged-values"),
	}
	// Before 1.26 the cluster has only the injector's part of the values.
	if strings.HasPrefix(path, "global.") || strings.HasPrefix(path, "sidecarInjectorWebhook.") {
		sources = append(sources, ParseKey(s.Revision.InjectorConfigMap, "values"))
	}
	readable := false
	for _, source := range sources {
		if setting, set := SettingIn(source, path); set {
			return setting, true
		}
		readable = readable || source.Root != nil
	}
	if s.check.Sees(snapshot.ConfigMaps.Resource) && !readable {
		s.lacksValues()
	}
	return Setting{}, false
}

// lacksValues notes that a revision's install values are not in the cluster.
func (s Settings) lacksValues() {
	what := "the install values of revision " + s.Revision.Name
	switch {
	case !s.check.judgesInstalled() || s.Revision.Name != s.check.ToRevision:
		s.check.CannotSee(what, "Pass the install overlay with -f.")
	// An older revision never has them. What they did shows in its mesh config, its istiod and its injector.
	case s.check.To.Has(release.ValuesConfigMap):
		s.check.CannotSee(what, "Check that ConfigMap "+mesh.Suffixed("values", s.Revision.Name)+" exists.")
	}
}

// MeshConfig returns the mesh config as written, without Istio's built-in defaults.
func (s Settings) MeshConfig() Document {
	if s.Revision == nil {
		return s.FromOverlay("meshConfig")
	}
	var config Document
	if s.Revision.MeshConfigMap != nil {
		parsed, _ := s.Revision.Config() // Without a root it counts as unseen.
		config = documentOf(snapshot.ConfigMaps.Ref(s.Revision.MeshConfigMap), parsed)
	}
	if s.check.Sees(snapshot.ConfigMaps.Resource) && config.Root == nil {
		s.check.CannotSee("the mesh config of revision "+s.Revision.Name,
			fmt.Sprintf("Check that ConfigMap %s exists and that its key mesh is valid YAML.",
				mesh.Suffixed("istio", s.Revision.Name)))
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
			config, _ := mesh.ParseProxyConfig(text) // What does not parse is a rule's finding.
			configs = append(configs, documentOf(w.Ref, config))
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

// MeshNetworks returns the networks, under the key networks.
func (s Settings) MeshNetworks() Document {
	if s.Revision != nil {
		s.check.Sees(snapshot.ConfigMaps.Resource)
		return ParseKey(s.Revision.MeshConfigMap, "meshNetworks")
	}
	networks := s.FromOverlay("global", "meshNetworks")
	return Document{networks.Ref, map[string]any{"networks": networks.Root}}
}

// Ref names the revision or the overlay.
func (s Settings) Ref() api.Object {
	if s.Revision != nil {
		return s.Revision.Ref()
	}
	return s.FromOverlay().Ref
}

// InstallValues returns the overlay's values, or the part of a revision's that its injector has.
func (s Settings) InstallValues() Document {
	if s.Revision == nil {
		return s.FromOverlay()
	}
	values := ParseKey(s.Revision.InjectorConfigMap, "values")
	if s.check.Sees(snapshot.ConfigMaps.Resource) && values.Root == nil {
		s.check.CannotSee("the injector values of revision "+s.Revision.Name,
			"Check that its ConfigMap istio-sidecar-injector exists.")
	}
	return values
}
