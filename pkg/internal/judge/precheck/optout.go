package precheck

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// OptOut is how a mesh can hold a change back. With it the engine skips a rule whose change the mesh
// has already chosen, and lowers one whose change stays held back.
type OptOut struct {
	// Flag is a variable of istiod, or of all proxies, that holds the change back while it is Value.
	// The rule runs again when an upgrade deletes it.
	Flag  string
	Value bool
	// Compat is the newest compatibilityVersion that does the same, 23 for 1.23, or 0.
	Compat int
	// CompatPatch is the first patch of the rule's minor in which that profile works.
	CompatPatch int
}

// flag returns a variable of istiod, or else one that the mesh config gives every proxy.
func (s Settings) flag(name string) Setting {
	if setting, set := s.IstiodEnv(name); set || name == s.check.deletedFlag {
		return setting
	}
	setting, _ := SettingIn(s.MeshConfig(), "defaultConfig.proxyMetadata."+name)
	return setting
}

// optedIn reports whether the running revision has the new behaviour already, by choice.
func (c *Check) optedIn() bool {
	o := c.Rule.OptOut
	return o.Flag != "" && c.in.From != nil && c.Running().flag(o.Flag).Is(!o.Value)
}

// heldBack says what keeps the change from the new revision, or returns "".
func (c *Check) heldBack() string {
	o := c.Rule.OptOut
	if c.deletedFlag != "" || o == (OptOut{}) {
		return ""
	}
	for _, facts := range c.Catalog.Crossed(c.FromVersion, c.To) {
		if _, deleted := facts.DeletedFlags[o.Flag]; deleted {
			return ""
		}
	}
	// Not finding an opt-out leaves the finding as it is, so what could not be read here is no gap.
	planned := newCheck(c.in, c.Rule, nil).Planned()
	if setting := planned.flag(o.Flag); o.Flag != "" && setting.Value != "" {
		if setting.Is(o.Value) {
			return fmt.Sprintf("%s=%t", o.Flag, o.Value)
		}
		return ""
	}
	profile, _ := planned.Value("compatibilityVersion")
	minor, err := strconv.Atoi(strings.TrimPrefix(profile.Value, "1."))
	facts, _ := c.Catalog.FactsOf(c.To)
	profileWorks := c.To.Minor != c.Rule.Minor || c.To.Patch >= o.CompatPatch
	if err == nil && minor <= o.Compat && profileWorks && facts.Profiles.Contains(minor) {
		return "compatibilityVersion " + profile.Value
	}
	return ""
}

// FlagSetters returns what gives a variable of istiod or of proxies that value, today or on the new revision.
func (c *Check) FlagSetters(flag string, value bool) []api.Object {
	var setters []api.Object
	for _, side := range []Settings{c.Running(), c.Planned()} {
		istiod, _ := side.IstiodEnv(flag)
		for _, setting := range append(side.ProxyEnv()[flag], istiod) {
			if setting.Is(value) {
				setters = append(setters, setting.Ref)
			}
		}
	}
	return setters
}

// EachFlagSetter reports the flagSetters in the rule's own words.
func EachFlagSetter(flag string, value bool) func(*Check) {
	return func(c *Check) {
		for _, setter := range c.FlagSetters(flag, value) {
			c.Found(setter)
		}
	}
}
