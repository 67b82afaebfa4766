package v124

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules124Install = []precheck.Rule{
	{
		ID: "in-cluster-operator-removed", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: "https://istio.io/latest/blog/2024/in-cluster-operator-deprecation-announcement/",
		Summary: "Istio's in-cluster operator runs here. It puts back what an upgrade changes or removes, and it " +
			"has no release after 1.23.",
		Fix: "Hand the installation over to istioctl or Helm, then remove the operator. istioctl still takes " +
			"IstioOperator files.",
		Match: precheck.Each(snapshot.Deployments, func(_ *precheck.Check, d *appsv1.Deployment) bool {
			return slices.ContainsFunc(d.Spec.Template.Spec.Containers, isIstioOperator)
		}),
	},
	{
		ID: "helm-owns-crds", Minor: 24, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: precheck.UpgradeNotes(24),
		Summary: "The base chart now manages these CRDs, and its upgrade fails because they are not marked as " +
			"belonging to its release.",
		Fix: "Label each app.kubernetes.io/managed-by=Helm, and annotate it with the base release's " +
			"meta.helm.sh/release-name and meta.helm.sh/release-namespace.",
		Match: helmOwnsCRDs,
	},
	{
		ID: "istiod-remote-chart", Minor: 24, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Candidate: true,
		Source: precheck.UpgradeNotes(24),
		Summary: "This injector comes from a Helm release without an istiod, which points to the istiod-remote " +
			"chart. That chart ends with 1.23.",
		Fix: "Install the base chart in this cluster, and replace the release with the istiod chart and " +
			"profile=remote.",
		Match: istiodRemoteChart,
	},
	{
		ID: "istio-crds-v1", Minor: 24, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  precheck.ChangeNotes(24),
		Summary: "The new istiod reads these kinds as v1, which their CRDs do not serve.",
		Fix:     "Apply the target's CRDs before its istiod starts.",
		Match:   istioCRDsV1,
	},
	{
		ID: "istio-csr-alpn", Minor: 24, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(24),
		Summary: "istio-csr up to v0.12.0 does not offer the ALPN that new proxies insist on, " +
			"so they get no certificate.",
		Fix: "Upgrade istio-csr first, or set GRPC_ENFORCE_ALPN_ENABLED to false in " +
			"meshConfig.defaultConfig.proxyMetadata.",
		Match: istioCSRWithoutALPN,
	},
	{
		ID: "istio-cni-value", Minor: 24, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(24),
		Summary: "The istiod chart no longer reads istio_cni.enabled, so new pods get the privileged init " +
			"container again.",
		Fix:   "Set pilot.cni.enabled to true in the overlay.",
		Match: istioCNIValue,
	},
	{
		ID: "dead-helm-values", Minor: 24, Severity: api.SeverityNote, Source: precheck.ChangeNotes(24),
		Summary: "The install values have keys that do nothing and that Istio's schema no longer lists.",
		Fix:     "Remove them from the overlay.",
		Match:   deadHelmValues,
	},
	{
		ID: "openshift-profile-variants", Minor: 24, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(24),
		Summary: "The charts no longer have an OpenShift variant of the ambient profile.",
		Fix:     "Set the values profile=ambient and global.platform=openshift.",
		Match: func(c *precheck.Check) {
			chosen := c.Planned().ChosenValues()
			// The release note and the chart name the profile differently.
			if profile, _ := chosen.Text("profile"); profile == "openshift-ambient" || profile == "ambient-openshift" {
				c.Found(chosen.Ref)
			}
		},
	},
	{
		ID: "istioctl-commands-removed", Minor: 24, Severity: api.SeverityNote, Advisory: true,
		Source:  precheck.ChangeNotes(24),
		Summary: "istioctl no longer has the commands profile and manifest diff.",
		Fix:     "In scripts, compare the output of istioctl manifest generate with an ordinary diff.",
	},
}

// istioKindsWithV1 are those that istiod reads as v1 from 1.24.
var istioKindsWithV1 = []*snapshot.Resource{
	snapshot.VirtualServices.Resource, snapshot.DestinationRules.Resource, snapshot.IstioGateways.Resource,
	snapshot.ServiceEntries.Resource, snapshot.Sidecars.Resource, snapshot.WorkloadEntries.Resource,
	snapshot.WorkloadGroups.Resource, snapshot.Telemetries.Resource, snapshot.AuthorizationPolicies.Resource,
	snapshot.PeerAuthentications.Resource, snapshot.RequestAuthentications.Resource,
}

func isIstioOperator(container corev1.Container) bool {
	if name, _ := precheck.ImageNameAndTag(container.Image); name != "operator" {
		return false
	}
	// The command would tell too, but a saved snapshot leaves it out.
	return container.Name == "istio-operator" || strings.Contains(container.Image, "istio/operator")
}

// baseChartSkips reports whether the overlay keeps the base chart from upgrading a CRD.
func baseChartSkips(c *precheck.Check, crd *snapshot.CRD) bool {
	return !c.Overlay.IsOperator() && c.OverlaySets("base.enableCRDTemplates", false) ||
		slices.Contains(c.OverlayValues().Find("base.excludedCRDs"), any(crd.Name))
}

func helmOwnsCRDs(c *precheck.Check) {
	// Of the kinds that are read, the default validator is the base release's only object.
	var base precheck.HelmOwner
	if validator := snapshot.ValidatingWebhooks.Get(c.Snapshot, "", mesh.DefaultValidator); validator != nil {
		base = precheck.HelmOwnerOf(validator)
	}
	var hit precheck.Hit
	if base.Name == "" {
		if from := c.From(); from == nil || precheck.HelmOwnerOf(from.Deployment).Name == "" {
			return
		}
		hit = precheck.Hit{Severity: api.SeverityWarning, Candidate: true,
			Summary: "Helm installed istiod, and no release owns these CRDs. If they came from the base chart, " +
				"its upgrade fails."}
	}
	for _, kind := range slices.Concat(istioKindsWithV1, []*snapshot.Resource{
		snapshot.EnvoyFilters.Resource, snapshot.ProxyConfigs.Resource, snapshot.WasmPlugins.Resource,
	}) {
		crd := c.CRD(kind)
		if crd == nil || baseChartSkips(c, crd) {
			continue
		}
		owner := precheck.HelmOwnerOf(crd)
		if crd.Labels["app.kubernetes.io/managed-by"] != "Helm" || owner.Name == "" || owner.Namespace == "" ||
			base.Name != "" && owner != base {
			hit.Objects = append(hit.Objects, snapshot.CRDs.Ref(crd))
		}
	}
	if len(hit.Objects) > 0 {
		c.Report(hit)
	}
}

// istiodRemoteChart goes by what is missing, because charts of that age do not label objects with their name.
func istiodRemoteChart(c *precheck.Check) {
	if !c.Sees(snapshot.Deployments.Resource) {
		return
	}
	deploys := map[precheck.HelmOwner]bool{}
	for _, deployment := range snapshot.Deployments.In(c.Snapshot) {
		deploys[precheck.HelmOwnerOf(deployment)] = true
	}
	for _, webhook := range snapshot.MutatingWebhooks.In(c.Snapshot) {
		owner, revision := precheck.HelmOwnerOf(webhook), webhook.Labels[mesh.RevisionLabel]
		ownInjector := webhook.Labels["app"] == "sidecar-injector" && revision != "" &&
			webhook.Labels[mesh.TagLabel] == ""
		if ownInjector && revision != c.ToRevision && owner.Name != "" && !deploys[owner] &&
			c.Revision(revision) == nil {
			c.Found(snapshot.MutatingWebhooks.Ref(webhook))
		}
	}
}

func istioCRDsV1(c *precheck.Check) {
	for _, kind := range istioKindsWithV1 {
		crd := c.CRD(kind)
		if crd == nil || precheck.Serves(crd, "v1") {
			continue
		}
		hit := precheck.Hit{Severity: api.SeverityNote, Objects: []api.Object{snapshot.CRDs.Ref(crd)},
			Fix: "Nothing, if you use canary: it upgrades the CRDs before istiod. Otherwise apply the " +
				"target's CRDs first."}
		if baseChartSkips(c, crd) {
			hit.Severity, hit.Fix = api.SeverityBlocker, "The overlay keeps the base chart from upgrading them, "+
				"so apply the target's CRDs yourself first."
		}
		c.Report(hit)
	}
}

func istioCSRWithoutALPN(c *precheck.Check) {
	for _, deployment := range snapshot.Deployments.In(c.Snapshot) {
		for _, container := range deployment.Spec.Template.Spec.Containers {
			name, tag := precheck.ImageNameAndTag(container.Image)
			if !strings.HasSuffix(name, "istio-csr") ||
				tag != nil && tag.GreaterThan(version.MustParseGeneric("0.12.0")) {
				continue
			}
			hit := precheck.Hit{Objects: []api.Object{snapshot.Deployments.Ref(deployment)}}
			// This is no OptOut: on istiod alone the variable does not help proxies.
			enforced, _ := precheck.SettingIn(c.Planned().MeshConfig(),
				"defaultConfig.proxyMetadata.GRPC_ENFORCE_ALPN_ENABLED")
			switch {
			case enforced.Is(false):
				hit.Severity, hit.Fix = api.SeverityNote, "Upgrade istio-csr, then remove the variable."
				hit.Summary = "New proxies get certificates from istio-csr up to v0.12.0 only while " +
					"GRPC_ENFORCE_ALPN_ENABLED stays false."
			case tag == nil:
				hit.Severity, hit.Candidate = api.SeverityWarning, true
				hit.Summary = "The image does not show the version of istio-csr. If it is v0.12.0 or older, " +
					"new proxies get no certificate."
			}
			c.Report(hit)
		}
	}
}

func istioCNIValue(c *precheck.Check) {
	planned := c.Planned()
	var settings precheck.Document
	if planned.Revision != nil {
		settings = precheck.ParseKey(planned.Revision.InjectorConfigMap, "values")
	}
	if settings.Root == nil {
		settings = planned.ChosenValues()
	}
	old, _ := precheck.SettingIn(settings, "istio_cni.enabled")
	if !old.Is(true) {
		return
	}
	// The chart takes its own keys with and without the pilot prefix.
	for _, path := range []string{"pilot.cni.enabled", "cni.enabled"} {
		if current, _ := precheck.SettingIn(settings, path); current.Is(true) {
			return
		}
	}
	// istioctl sets the new value itself when it installs the CNI component.
	if c.Overlay != nil {
		if enabled, _ := c.Overlay.Get("spec", "components", "cni", "enabled"); enabled == true {
			return
		}
	} else if agent := c.CNI(); agent != nil && agent.Object != nil &&
		agent.Object.GetLabels()[mesh.OwnerNamespaceLabel] != "" && c.InstalledByIstioctl() {
		return
	}
	c.Found(old.Ref)
}

func deadHelmValues(c *precheck.Check) {
	chosen := c.Planned().ChosenValues()
	dead := slices.DeleteFunc([]string{
		"pilot.configNamespace", "pilot.configSource", "pilot.enableProtocolSniffingForOutbound",
		"pilot.enableProtocolSniffingForInbound", "pilot.useMCP", "global.autoscalingV2API", "global.autoscalingv2API",
		"global.configRootNamespace", "global.defaultConfigVisibilitySettings", "global.useMCP",
		"sidecarInjectorWebhook.objectSelector", "sidecarInjectorWebhook.useLegacySelectors",
	}, func(path string) bool { return len(chosen.Find(path)) == 0 })
	if len(dead) > 0 {
		c.Report(precheck.Hit{
			Objects: []api.Object{chosen.Ref}, Fix: "Remove " + precheck.Enumerate(dead) + " from the overlay.",
		})
	}
}
