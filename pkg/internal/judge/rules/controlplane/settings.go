package controlplane

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

const meshConfigReference = "https://istio.io/latest/docs/reference/config/istio.mesh.v1alpha1/"

var settingsRules = []precheck.Rule{
	{
		ID: "compat-profile-gone", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  "https://istio.io/latest/docs/setup/additional-setup/compatibility-versions/",
		Summary: "The target has no profile for this compatibilityVersion, so its charts do not render.",
		Fix:     "Deal with the changes that the profile held back, then remove compatibilityVersion from the overlay.",
		Match:   compatProfileGone,
	},
	{
		ID: "masked-change-surfaces", Severity: api.SeverityBlocker,
		Source:  "https://istio.io/latest/docs/reference/commands/pilot-discovery/#envvars",
		Summary: "The target no longer reads a variable that is set here, so what that turned on or off changes.",
		Fix: "Try the workloads that rely on it in the first wave. Leave the variable out of the new revision's " +
			"settings.",
		Match: maskedChangeSurfaces,
	},
	{
		ID: "mesh-field-dead", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Source: meshConfigReference,
		Summary: "The mesh or proxy config has a key that the target has removed, ignores or has deprecated. " +
			"It is a note unless the key works today and stops.",
		Fix:   "Remove the key.",
		Match: meshFieldDead,
	},
	{
		ID: "protocol-detection-timeout", Severity: api.SeverityNote, Source: meshConfigReference,
		Summary: "With protocolDetectionTimeout set, a connection whose first bytes come late is treated as plain TCP.",
		Fix:     "Declare as TCP the ports on which the server speaks first, and only then remove the setting.",
		Match:   protocolDetectionTimeout,
	},
}

func compatProfileGone(c *precheck.Check) {
	facts, known := c.Catalog.FactsOf(c.To)
	// The values of a revision from before profiles cannot name one.
	if !known || c.Overlay == nil && !c.FromVersion.Has(release.CompatibilityProfiles) {
		return
	}
	setting, set := c.Planned().Value("compatibilityVersion")
	if !set || setting.Value == "" {
		return
	}
	minor, _ := strconv.Atoi(strings.TrimPrefix(setting.Value, "1."))
	hit := precheck.Hit{Objects: []api.Object{setting.Ref}}
	switch wellFormed := setting.Value == fmt.Sprintf("1.%d", minor); {
	case wellFormed && facts.Profiles.Contains(minor):
		return
	case minor == facts.Minor-1 && wellFormed && slices.Contains(facts.Unverified, "profiles"):
		hit.Severity = api.SeverityWarning
		hit.Summary = fmt.Sprintf("It is not confirmed that Istio 1.%d has a profile for compatibilityVersion %s; "+
			"without one the install fails.", facts.Minor, setting.Value)
		hit.Fix = "Check with istioctl manifest generate and your overlay."
	default:
		hit.Summary = fmt.Sprintf("Istio 1.%d has no profile for compatibilityVersion %q, so its charts do not "+
			"render. It has: %s.", facts.Minor, setting.Value, facts.Profiles)
		if wellFormed && facts.Profiles.Contains(minor*10) {
			hit.Fix = fmt.Sprintf(`YAML reads %s0 as a number; write "%[1]s0" in quotes.`, setting.Value)
		}
	}
	c.Report(hit)
}

func maskedChangeSurfaces(c *precheck.Check) {
	if !c.KnowsFromVersion() {
		return
	}
	for _, facts := range c.Catalog.Crossed(c.FromVersion, c.To) {
		if len(facts.DeletedFlags) == 0 {
			continue
		}
		running, planned := c.Running(), c.Planned()
		runningEnv, plannedEnv := running.ProxyEnv(), planned.ProxyEnv()
		for flag := range facts.DeletedFlags {
			// What runs today matters even if the overlay has dropped it: the behaviour changes all the same.
			settings := slices.Concat(runningEnv[flag], plannedEnv[flag])
			for _, side := range []precheck.Settings{running, planned} {
				if setting, set := side.IstiodEnv(flag); set {
					settings = append(settings, setting)
				}
			}
			// What the rules say of a variable is worked out once, however many workloads set it.
			var changing []precheck.Hit
			for _, setting := range settings {
				if hit := flagDeleted(facts, flag, setting, planned, plannedEnv); hit.Severity == api.SeverityNote {
					c.Report(hit)
				} else {
					changing = append(changing, hit)
				}
			}
			if len(changing) == 0 || c.Explained(flag) {
				continue
			}
			blocks := c.BlocksWithout(flag)
			for _, hit := range changing {
				if blocks {
					hit.Severity = api.SeverityBlocker
				}
				c.Report(hit)
			}
		}
	}
}

// flagDeleted says what becomes of one setting of a variable. It never repeats the value, which could be a credential.
func flagDeleted(
	facts release.Facts, flag string, setting precheck.Setting, planned precheck.Settings,
	plannedEnv map[string][]precheck.Setting,
) precheck.Hit {
	hit := precheck.Hit{Severity: api.SeverityWarning, Objects: []api.Object{setting.Ref}}
	actsAs, successor := facts.DeletedFlags[flag], facts.Successors[flag]
	succeeded := func() bool {
		_, on := planned.IstiodFlag(successor, true)
		return on || under(inEnv+successor, supplied(planned)...) ||
			slices.ContainsFunc(plannedEnv[successor], func(s precheck.Setting) bool { return s.Is(true) })
	}
	var effect string
	switch {
	case sameValue(setting.Value, actsAs) || slices.Contains(facts.IdleFlags, flag):
		hit.Severity, hit.Fix, effect = api.SeverityNote, afterUpgrade, "but with this value nothing changes"
	case successor != "" && succeeded():
		hit.Severity, hit.Fix, effect = api.SeverityNote, afterUpgrade, "but "+successor+" takes its place"
	case successor != "":
		hit.Fix = "Set " + successor + " to the same value for the new revision."
		fallthrough
	case actsAs == "false":
		effect = "so what it has turned on ends"
	case actsAs == "true":
		effect = "so what it has turned off comes on"
	default:
		effect = "and behaves as if it were " + cmp.Or(actsAs, "unset")
	}
	hit.Summary = fmt.Sprintf("Istio 1.%d no longer reads %s, %s.", facts.Minor, flag, effect)
	return hit
}

const afterUpgrade = "Remove it once the upgrade is final."

// sameValue compares as Istio parses: True is true, and 60s is 1m.
func sameValue(value, want string) bool {
	if wanted, err := strconv.ParseBool(want); err == nil {
		got, err := strconv.ParseBool(value)
		return err == nil && got == wanted
	}
	if wanted, err := time.ParseDuration(want); err == nil {
		got, err := time.ParseDuration(value)
		return err == nil && got == wanted
	}
	return value == want
}

func meshFieldDead(c *precheck.Check) {
	running, planned := c.Running(), c.Planned()
	meshConfigs := []precheck.Document{running.MeshConfig(), planned.MeshConfig()}
	proxyConfigs := slices.Concat(running.ProxyConfigs(), planned.ProxyConfigs())
	facts, known := c.Catalog.FactsOf(c.To)
	strict := known && facts.IstioctlRejectsUnknownMeshKeys() && c.InstalledByIstioctl()
	for _, field := range c.Catalog.MeshFields {
		state, since := field.At(c.To)
		if state == release.FieldValid || state == release.FieldNotYet {
			continue
		}
		documents, what := meshConfigs, "mesh"
		path, ofProxy := strings.CutPrefix(field.Path, "defaultConfig.")
		if ofProxy {
			documents, what = proxyConfigs, "proxy"
		}
		for _, document := range documents {
			if len(document.Find(path)) == 0 {
				continue
			}
			hit := fieldDead(c, field)
			hit.Objects = []api.Object{document.Ref}
			hit.Summary = fmt.Sprintf("The %s config sets %s, which is %s as of Istio 1.%d.", what, path, state, since)
			switch {
			case strict && state == release.FieldRemoved && document.Ref == meshConfigs[1].Ref:
				hit.Severity = api.SeverityBlocker
				hit.Summary += " istioctl refuses to install with it."
			case hit.Severity == api.SeverityWarning && c.Explained(field.Path):
				continue
			}
			c.Report(hit)
		}
	}
}

// fieldDead warns only of a key that works today and stops.
func fieldDead(c *precheck.Check, field release.MeshField) precheck.Hit {
	works := func(v release.Version) bool {
		state, _ := field.At(v)
		return state != release.FieldInert && state != release.FieldRemoved
	}
	instead := ""
	if field.Replacement != "" {
		instead = " Its replacement is " + field.Replacement + "."
	}
	switch {
	case works(c.To):
		return precheck.Hit{Severity: api.SeverityNote, Fix: "It still works, so change it apart from the upgrade." +
			instead}
	case works(c.FromVersion):
		return precheck.Hit{Severity: api.SeverityWarning,
			Fix: "The running revision still reads the key, so remove it only for the new one." + instead}
	}
	return precheck.Hit{Severity: api.SeverityNote, Fix: "It does nothing today, so remove the key." + instead}
}

func protocolDetectionTimeout(c *precheck.Check) {
	config := c.Planned().MeshConfig()
	text, _ := config.Text("protocolDetectionTimeout")
	if timeout, err := time.ParseDuration(text); err == nil && timeout > 0 {
		c.Found(config.Ref)
	}
}
