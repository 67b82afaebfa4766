package precheck

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var _ = register(
	Rule{
		ID: "in-cluster-operator-removed", Minor: 24, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  "https://istio.io/latest/blog/2024/in-cluster-operator-deprecation-announcement/",
		Summary: "Istio's in-cluster operator runs here. It has no release after 1.23, and it keeps reconciling what it installed.",
		Fix:     "Hand the installation over to istioctl or Helm, then remove the operator. istioctl still takes IstioOperator files.",
		Match: each(snapshot.Deployments, func(_ *Check, d *appsv1.Deployment) bool {
			return slices.ContainsFunc(d.Spec.Template.Spec.Containers, isIstioOperator)
		}),
	},
	Rule{
		ID: "helm-owns-crds", Minor: 24, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Source: upgradeNotes124,
		Summary: "The base chart now manages these CRDs, and its upgrade fails because they are not marked as belonging to its release.",
		Fix:     "Label each app.kubernetes.io/managed-by=Helm, and annotate it with the base release's meta.helm.sh/release-name and meta.helm.sh/release-namespace.",
		Match:   helmOwnsCRDs,
	},
	Rule{
		ID: "istiod-remote-chart", Minor: 24, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Candidate: true, Source: upgradeNotes124,
		Summary: "This injector comes from a Helm release without an istiod, which points to the istiod-remote chart. That chart ends with 1.23.",
		Fix:     "Install the base chart in this cluster, and replace the release with the istiod chart and profile=remote.",
		Match:   istiodRemoteChart,
	},
	Rule{
		ID: "istio-crds-v1", Minor: 24, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Source: changeNotes124,
		Summary: "The new istiod reads these kinds as v1, which their CRDs do not serve.",
		Fix:     "Apply the target's CRDs before its istiod starts.",
		Match:   istioCRDsV1,
	},
	Rule{
		ID: "istio-csr-alpn", Minor: 24, Severity: api.SeverityBlocker, Source: upgradeNotes124,
		Summary: "istio-csr up to v0.12.0 does not offer the ALPN that new proxies insist on, so they get no certificate.",
		Fix:     "Upgrade istio-csr first, or set GRPC_ENFORCE_ALPN_ENABLED to false in meshConfig.defaultConfig.proxyMetadata.",
		Match:   istioCSRWithoutALPN,
	},
	Rule{
		ID: "istio-cni-value", Minor: 24, Severity: api.SeverityWarning, Source: changeNotes124,
		Summary: "The istiod chart no longer reads istio_cni.enabled, so new pods get the privileged init container again.",
		Fix:     "Set pilot.cni.enabled to true in the overlay.",
		Match:   istioCNIValue,
	},
	Rule{
		ID: "dead-helm-values", Minor: 24, Severity: api.SeverityNote, Source: changeNotes124,
		Summary: "The install values have keys that do nothing and that Istio's schema no longer lists.",
		Fix:     "Remove them from the overlay.",
		Match:   deadHelmValues,
	},
	Rule{
		ID: "openshift-profile-variants", Minor: 24, Severity: api.SeverityWarning, Source: changeNotes124,
		Summary: "The charts no longer have an OpenShift variant of the ambient profile.",
		Fix:     "Set the values profile=ambient and global.platform=openshift.",
		Match: func(c *Check) {
			chosen := c.Planned().chosenValues()
			// The release note and the chart name the profile differently.
			if profile, _ := chosen.Text("profile"); profile == "openshift-ambient" || profile == "ambient-openshift" {
				c.Found(chosen.Ref)
			}
		},
	},
	Rule{
		ID: "istioctl-commands-removed", Minor: 24, Severity: api.SeverityNote, Advisory: true, Source: changeNotes124,
		Summary: "istioctl no longer has the commands profile and manifest diff.",
		Fix:     "In scripts, compare the output of istioctl manifest generate with an ordinary diff.",
	},
)

// istioKindsWithV1 are those that istiod reads as v1 from 1.24.
var istioKindsWithV1 = []*snapshot.Resource{
	snapshot.VirtualServices.Resource, snapshot.DestinationRules.Resource, snapshot.IstioGateways.Resource, snapshot.ServiceEntries.Resource,
	snapshot.Sidecars.Resource, snapshot.WorkloadEntries.Resource, snapshot.WorkloadGroups.Resource, snapshot.Telemetries.Resource,
	snapshot.AuthorizationPolicies.Resource, snapshot.PeerAuthentications.Resource, snapshot.RequestAuthentications.Resource,
}

func isIstioOperator(container corev1.Container) bool {
	if name, _ := imageNameAndTag(container.Image); name != "operator" {
		return false
	}
	// The command would tell too, but a saved snapshot leaves it out.
	return container.Name == "istio-operator" || strings.Contains(container.Image, "istio/operator")
}

// baseChartSkips reports whether the overlay keeps the base chart from upgrading a CRD.
func baseChartSkips(c *Check, crd *snapshot.CRD) bool {
	return !c.in.Overlay.IsOperator() && c.overlaySets("base.enableCRDTemplates", false) ||
		slices.Contains(c.overlayValues().Find("base.excludedCRDs"), any(crd.Name))
}

func helmOwnsCRDs(c *Check) {
	// Of the kinds that are read, the default validator is the base release's only object.
	var base helmOwner
	if validator := snapshot.ValidatingWebhooks.Get(c.Snapshot, "", mesh.DefaultValidator); validator != nil {
		base = helmOwnerOf(validator)
	}
	var hit Hit
	if base.name == "" {
		if from := c.From(); from == nil || helmOwnerOf(from.Deployment).name == "" {
			return
		}
		hit = Hit{Severity: api.SeverityWarning, Candidate: true,
			Summary: "Helm installed istiod, and no release owns these CRDs. If they came from the base chart, its upgrade fails."}
	}
	for _, kind := range slices.Concat(istioKindsWithV1, []*snapshot.Resource{snapshot.EnvoyFilters.Resource, snapshot.ProxyConfigs.Resource, snapshot.WasmPlugins.Resource}) {
		crd := c.CRD(kind)
		if crd == nil || baseChartSkips(c, crd) {
			continue
		}
		owner := helmOwnerOf(crd)
		if crd.Labels["app.kubernetes.io/managed-by"] != "Helm" || owner.name == "" || owner.namespace == "" || base.name != "" && owner != base {
			hit.Objects = append(hit.Objects, snapshot.CRDs.Ref(crd))
		}
	}
	if len(hit.Objects) > 0 {
		c.Report(hit)
	}
}

// istiodRemoteChart goes by what is missing, because charts of that age do not label objects with their name.
func istiodRemoteChart(c *Check) {
	if !c.Sees(snapshot.Deployments.Resource) {
		return
	}
	deploys := map[helmOwner]bool{}
	for _, deployment := range snapshot.Deployments.In(c.Snapshot) {
		deploys[helmOwnerOf(deployment)] = true
	}
	for _, webhook := range snapshot.MutatingWebhooks.In(c.Snapshot) {
		owner, revision := helmOwnerOf(webhook), webhook.Labels[mesh.RevisionLabel]
		ownInjector := webhook.Labels["app"] == "sidecar-injector" && revision != "" && webhook.Labels[mesh.TagLabel] == ""
		if ownInjector && revision != c.ToRevision && owner.name != "" && !deploys[owner] && c.Revision(revision) == nil {
			c.Found(snapshot.MutatingWebhooks.Ref(webhook))
		}
	}
}

func istioCRDsV1(c *Check) {
	for _, kind := range istioKindsWithV1 {
		crd := c.CRD(kind)
		if crd == nil || serves(crd, "v1") {
			continue
		}
		hit := Hit{Severity: api.SeverityNote, Objects: []api.Object{snapshot.CRDs.Ref(crd)},
			Fix: "Nothing, if you use canary: it upgrades the CRDs before istiod. Otherwise apply the target's CRDs first."}
		if baseChartSkips(c, crd) {
			hit.Severity, hit.Fix = api.SeverityBlocker, "The overlay keeps the base chart from upgrading them, so apply the target's CRDs yourself first."
		}
		c.Report(hit)
	}
}

func istioCSRWithoutALPN(c *Check) {
	for _, deployment := range snapshot.Deployments.In(c.Snapshot) {
		for _, container := range deployment.Spec.Template.Spec.Containers {
			name, tag := imageNameAndTag(container.Image)
			if !strings.HasSuffix(name, "istio-csr") || tag != nil && tag.GreaterThan(version.MustParseGeneric("0.12.0")) {
				continue
			}
			hit := Hit{Objects: []api.Object{snapshot.Deployments.Ref(deployment)}}
			// This is no OptOut: on istiod alone the variable does not help proxies.
			enforced, _ := settingIn(c.Planned().MeshConfig(), "defaultConfig.proxyMetadata.GRPC_ENFORCE_ALPN_ENABLED")
			switch {
			case enforced.is(false):
				hit.Severity, hit.Fix = api.SeverityNote, "Upgrade istio-csr, then remove the variable."
				hit.Summary = "New proxies get certificates from istio-csr up to v0.12.0 only while GRPC_ENFORCE_ALPN_ENABLED stays false."
			case tag == nil:
				hit.Severity, hit.Candidate = api.SeverityWarning, true
				hit.Summary = "The image does not show the version of istio-csr. If it is v0.12.0 or older, new proxies get no certificate."
			}
			c.Report(hit)
		}
	}
}

func istioCNIValue(c *Check) {
	planned := c.Planned()
	var settings Document
	if planned.revision != nil {
		settings = parseKey(planned.revision.InjectorConfigMap, "values")
	}
	if settings.root == nil {
		settings = planned.chosenValues()
	}
	old, _ := settingIn(settings, "istio_cni.enabled")
	if !old.is(true) {
		return
	}
	// The chart takes its own keys with and without the pilot prefix.
	for _, path := range []string{"pilot.cni.enabled", "cni.enabled"} {
		if current, _ := settingIn(settings, path); current.is(true) {
			return
		}
	}
	// istioctl sets the new value itself when it installs the CNI component.
	if c.in.Overlay != nil {
		if enabled, _ := c.in.Overlay.Get("spec", "components", "cni", "enabled"); enabled == true {
			return
		}
	} else if agent := c.CNI(); agent != nil && agent.Object != nil && agent.Object.GetLabels()[mesh.OwnerNamespaceLabel] != "" && installedByIstioctl(c) {
		return
	}
	c.Found(old.Ref)
}

func deadHelmValues(c *Check) {
	chosen := c.Planned().chosenValues()
	dead := slices.DeleteFunc([]string{
		"pilot.configNamespace", "pilot.configSource", "pilot.enableProtocolSniffingForOutbound", "pilot.enableProtocolSniffingForInbound", "pilot.useMCP",
		"global.autoscalingV2API", "global.autoscalingv2API", "global.configRootNamespace", "global.defaultConfigVisibilitySettings", "global.useMCP",
		"sidecarInjectorWebhook.objectSelector", "sidecarInjectorWebhook.useLegacySelectors",
	}, func(path string) bool { return len(chosen.Find(path)) == 0 })
	if len(dead) > 0 {
		c.Report(Hit{Objects: []api.Object{chosen.Ref}, Fix: "Remove " + list(dead) + " from the overlay."})
	}
}
