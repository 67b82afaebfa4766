package controlplane

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const carryOver = "Copy today's settings into the overlay and run canary with it, or waive this if the change is meant."

var overlayRules = []precheck.Rule{
	{
		ID: "overlay-provider-lost", Severity: api.SeverityBlocker,
		Source: meshConfigReference + "#MeshConfig-ExtensionProvider", Fix: carryOver,
		Summary: "The new revision lacks an extension provider, so policies that use it deny every request and " +
			"telemetry sent to it stops.",
		Match: overlayProviderLost,
	},
	{
		ID: "overlay-trust-changed", Severity: api.SeverityBlocker,
		Source: "https://istio.io/latest/docs/tasks/security/cert-management/plugin-ca-cert/",
		Summary: "The new revision has another trust domain or certificate authority, so mutual TLS and " +
			"authorization can fail between moved and unmoved workloads.",
		Fix:   "Give the new revision today's trust settings, and change them apart from the upgrade.",
		Match: reportDrift("Mutual TLS and authorization can fail between moved and unmoved workloads."),
	},
	{
		ID: "overlay-identity-changed", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: "https://istio.io/latest/docs/setup/install/multicluster/",
		Summary: "In a mesh of several clusters, the new revision has another cluster name or network, " +
			"or serves no remote.",
		Fix:   "Give each cluster its own overlay, as in -f istio-{context}.yaml, or leave -f out.",
		Match: identityChanged,
	},
	{
		ID: "overlay-security-changed", Severity: api.SeverityBlocker, Source: meshConfigReference, Fix: carryOver,
		Summary: "The new revision differs in a setting that limits what workloads may reach, how they encrypt, " +
			"or which privileges they need.",
		Match: reportDrift("That alters what moved workloads may reach, how they encrypt, or which " +
			"privileges they need."),
	},
	{
		ID: "overlay-setting-changed", Severity: api.SeverityWarning, Source: precheck.CanaryGuide, Fix: carryOver,
		Summary: "The new revision drops or changes a mesh setting, an injector value or an istiod flag. " +
			"Revisions inherit nothing from each other. Where the settings were recovered, for want of -f, " +
			"a loss blocks.",
		Match: reportDrift("Workloads get the difference as they move."),
	},
}

var (
	trustSettings = []string{
		inMesh + "trustDomain", inMesh + "trustDomainAliases", inMesh + "caCertificates", inMesh + "ca",
		inMetadata + "CA_ADDR", inMetadata + "CA_PROVIDER", inMetadata + "ISTIO_META_CERT_SIGNER",
		inMesh + "defaultConfig.caCertificatesPem",
		inValues + "global.caAddress", inValues + "global.caName", inValues + "global.pilotCertProvider",
		inValues + "global.mountMtlsCerts",
		inEnv + "PILOT_CERT_PROVIDER", inEnv + "ENABLE_CA_SERVER", inEnv + "EXTERNAL_CA", inEnv + "K8S_SIGNER",
		inEnv + "CERT_SIGNER_DOMAIN",
		inEnv + "ROOT_CA_DIR", inEnv + "USE_REMOTE_CERTS", inEnv + "ISTIO_MULTIROOT_MESH",
		inEnv + "PILOT_CA_CERT_CONFIGMAP",
	}
	identitySettings = []string{
		inValues + "global.multiCluster.clusterName", inEnv + "CLUSTER_ID", inValues + "global.network",
		inMesh + "defaultConfig.meshId", inEnv + "EXTERNAL_ISTIOD",
	}
	// The root namespace holds the mesh-wide policies.
	securitySettings = []string{
		inMesh + "outboundTrafficPolicy", inMesh + "discoverySelectors", inMesh + "enableAutoMtls", inMesh + "meshMTLS",
		inMesh + "tlsDefaults",
		inMesh + "rootNamespace", inMesh + "pathNormalization", inEnv + "COMPLIANCE_POLICY", cniEnabled,
	}
)

// judge names the rule that reports a drift, if any does.
// What the user adds is taken to be meant, unless it touches trust or security.
func (d drift) judge(joined bool) (rule string) {
	added := d.how == "adds"
	switch {
	case strings.HasPrefix(d.key, inProvider) && d.how == "drops":
		return "overlay-provider-lost"
	case added && under(d.key, inMesh+"trustDomainAliases", inMesh+"caCertificates", cniEnabled):
		return ""
	case joined && under(d.key, identitySettings...) && !(added && d.key == inEnv+"EXTERNAL_ISTIOD"):
		return "overlay-identity-changed"
	case under(d.key, trustSettings...):
		return "overlay-trust-changed"
	case under(d.key, inMesh+"enableAutoMtls", inMesh+"rootNamespace"), !added && under(d.key, securitySettings...):
		return "overlay-security-changed"
	case !added || under(d.key, securitySettings...):
		return "overlay-setting-changed"
	}
	return ""
}

const splitsMesh = "Moved workloads would be taken for another cluster's, and lose endpoints or their istiod."

// identityChanged also holds a remote's new webhook to what the old one tells istiod.
func identityChanged(c *precheck.Check) {
	if !c.Place().Joined {
		return
	}
	reportDrift(splitsMesh)(c)
	m, from := c.MeshAsRead(), c.FromIfSeen()
	if m.Primary == nil || from == nil {
		return
	}
	was := mesh.IdentityIn(from.Injector)
	will, object := was, api.Object{Kind: precheck.OverlayKind, Name: c.ToRevision}
	if planned := c.RemoteOverlay(); planned != nil {
		will = mesh.IdentityInPath(planned.Values().Text("istiodRemote", "injectionPath"))
	} else if to := m.Revision(c.ToRevision); to != nil && to.Injector != nil {
		will, object = mesh.IdentityIn(to.Injector), snapshot.MutatingWebhooks.Ref(to.Injector)
	}
	if will != was {
		c.Report(precheck.Hit{Objects: []api.Object{object}, Summary: fmt.Sprintf(
			"Its istiodRemote.injectionPath gives cluster %q and network %q, in place of %q and %q. %s",
			will.Name, will.Network, was.Name, was.Network, splitsMesh)})
	}
}

// reportDrift makes one finding of all the drifts that belong to the rule.
func reportDrift(effect string) func(*precheck.Check) {
	return func(c *precheck.Check) {
		next, drifts := findDrifts(c)
		drifts = slices.DeleteFunc(drifts, func(d drift) bool { return d.judge(c.Place().Joined) != c.Rule.ID })
		report := func(severity api.Severity, drifts []drift) {
			if len(drifts) > 0 {
				c.Report(precheck.Hit{Severity: severity, Objects: []api.Object{next.Ref()}, Candidate: isPatched(next),
					Summary: fmt.Sprintf("Against revision %s, the new one %s. %s", c.From().Name,
						describeDrifts(drifts), effect)})
			}
		}
		lost, others := lostInRecovery(c, next, drifts)
		report(api.SeverityBlocker, lost)
		report(c.Rule.Severity, others)
	}
}

func describeDrifts(drifts []drift) string {
	keys := map[string][]string{}
	for _, d := range drifts {
		keys[d.how] = append(keys[d.how], d.key)
	}
	var parts []string
	for _, how := range []string{"drops", "changes", "adds"} {
		if len(keys[how]) > 0 {
			parts = append(parts, how+" "+precheck.Enumerate(keys[how]))
		}
	}
	return strings.Join(parts, "; it ")
}

// lostInRecovery picks the drifts of an installed revision that nobody can have meant: its settings were recovered,
// and no --set explains them.
func lostInRecovery(c *precheck.Check, s precheck.Settings, drifts []drift) (lost, others []drift) {
	withoutSets, withSets, wasRecovered := c.Recovery()
	if s.Revision == nil || !wasRecovered {
		return nil, drifts
	}
	recovered, asked := flatten(withoutSets), flatten(withSets)
	for _, d := range drifts {
		if recovered[d.key] == asked[d.key] {
			lost = append(lost, d)
		} else {
			others = append(others, d)
		}
	}
	return lost, others
}

// isPatched reports whether the overlay edits the rendered objects, which may put back what seems lost.
func isPatched(s precheck.Settings) bool {
	_, patched := s.Overlay.Get("spec", "components", "pilot", "k8s", "overlays")
	return patched
}

func overlayProviderLost(c *precheck.Check) {
	next, drifts := findDrifts(c)
	for _, d := range slices.DeleteFunc(drifts, func(d drift) bool { return d.judge(c.Place().Joined) != c.Rule.ID }) {
		name, objects, effect := strings.TrimPrefix(d.key, inProvider), []api.Object{next.Ref()}, ""
		for _, policy := range snapshot.AuthorizationPolicies.In(c.Snapshot) {
			if policy.Spec.GetProvider().GetName() == name {
				objects, effect = append(objects, snapshot.AuthorizationPolicies.Ref(policy)), "the policies that "+
					"use it deny every request that they match"
			}
		}
		c.Report(precheck.Hit{Objects: objects, Candidate: isPatched(next),
			Summary: fmt.Sprintf("The new revision lacks extension provider %q, so %s.", name,
				cmp.Or(effect, "whatever uses it stops working"))})
	}
}
