package controlplane

import (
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
		Source: "https://istio.io/latest/docs/reference/commands/pilot-discovery/#envvars",
		Summary: "The target no longer reads a variable that is set here, so the behaviour that it held " +
			"back arrives now.",
		Fix:   "Make the mesh work with the default behaviour, then remove the variable.",
		Match: maskedChangeSurfaces,
	},
	{
		ID: "mesh-field-dead", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Source: meshConfigReference,
		Summary: "The mesh or proxy config has a key that the target has removed, ignores or has deprecated.",
		Fix:     "Remove the key.",
		Match:   meshFieldDead,
	},
	{
		ID: "protocol-detection-timeout", Severity: api.SeverityWarning, Source: meshConfigReference,
		Summary: "With protocolDetectionTimeout set, a connection whose first bytes come late is treated as plain TCP.",
		Fix:     "Remove the setting, and declare as TCP the ports on which the server speaks first.",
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
		for flag, lastDefault := range facts.DeletedFlags {
			// What runs today matters even if the overlay has dropped it: the behaviour changes all the same.
			settings := slices.Concat(runningEnv[flag], plannedEnv[flag])
			for _, side := range []precheck.Settings{running, planned} {
				if setting, set := side.IstiodEnv(flag); set {
					settings = append(settings, setting)
				}
			}
			changed := precheck.Hit{Severity: api.SeverityWarning,
				Summary: fmt.Sprintf("Istio 1.%d no longer reads %s, so the behaviour that it held back arrives now.",
					facts.Minor, flag)}
			for _, setting := range settings {
				if !sameValue(setting.Value, lastDefault) {
					changed.Objects = append(changed.Objects, setting.Ref)
					continue
				}
				c.Report(precheck.Hit{
					Severity: api.SeverityNote, Objects: []api.Object{setting.Ref}, Fix: "Remove the variable.",
					Summary: fmt.Sprintf("Istio 1.%d no longer reads %s. It is set to its default, so nothing changes.",
						facts.Minor, flag),
				})
			}
			if len(changed.Objects) > 0 && !c.Explained(flag) {
				if c.BlocksWithout(flag) {
					changed.Severity = api.SeverityBlocker
				}
				c.Report(changed)
			}
		}
	}
}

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
			hit := precheck.Hit{Severity: api.SeverityWarning, Objects: []api.Object{document.Ref},
				Summary: fmt.Sprintf("The %s config sets %s, which is %s as of Istio 1.%d.", what, path, state, since)}
			if field.Replacement != "" {
				hit.Fix = "Remove the key, and use " + field.Replacement + "."
			}
			if strict && state == release.FieldRemoved && document.Ref == meshConfigs[1].Ref {
				hit.Severity = api.SeverityBlocker
				hit.Summary += " istioctl refuses to install with it."
			}
			c.Report(hit)
		}
	}
}

func protocolDetectionTimeout(c *precheck.Check) {
	config := c.Planned().MeshConfig()
	text, _ := config.Text("protocolDetectionTimeout")
	if timeout, err := time.ParseDuration(text); err == nil && timeout > 0 {
		c.Found(config.Ref)
	}
}
