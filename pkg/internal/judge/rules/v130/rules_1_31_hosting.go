package v130

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules131Hosting = []precheck.Rule{
	{
		ID: "gcp-hosting-retired", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: precheck.UpgradeNotes(31),
		Summary: "These settings take images from gcr.io/istio-release or registry.istio.io, " +
			"which have nothing from 1.31 on and close in December 2026.",
		Fix: "Use docker.io/istio, or a mirror of your own.",
		Reads: []*snapshot.Resource{
			snapshot.ArgoChartSources.Resource, snapshot.FluxHelmSources.Resource, snapshot.FluxOCISources.Resource,
		},
		Match: func(c *precheck.Check) {
			plannedHubRetired(c)
			runningImagesRetired(c)
			chartSourcesRetired(c)
		},
	},
	{
		ID: "image-signing-key", Severity: api.SeverityWarning, Candidate: true, Source: precheck.UpgradeNotes(31),
		Summary: "These policies check the signatures of Istio's images. From 1.31.1 a different key signs them, " +
			"so new pods may be refused.",
		Fix: "Make the policies accept istio-key-v2.pub as well as the old key, which a rollback needs.",
		Reads: []*snapshot.Resource{
			snapshot.KyvernoClusterPolicies.Resource, snapshot.KyvernoPolicies.Resource,
			snapshot.SigstorePolicies.Resource,
		},
		Match: imageSigningKey,
	},
}

func plannedHubRetired(c *precheck.Check) {
	planned := c.Planned()
	// Before 1.26 the supplied values are not in the cluster; the injector's part, read below, has the hub.
	var chosen precheck.Document
	if planned.Revision == nil || planned.Revision.ValuesConfigMap != nil {
		chosen = planned.ChosenValues()
	}
	for _, path := range []string{
		"hub", "image", "pilot.hub", "pilot.image", "cni.hub", "cni.image", "ztunnel.hub", "ztunnel.image",
	} {
		if value, _ := chosen.Text(path); release.RetiredHub(value) {
			c.Found(chosen.Ref)
		}
	}
	for _, path := range []string{"global.proxy.image", "global.proxy_init.image"} {
		if image, _ := planned.Value(path); release.RetiredHub(image.Value) {
			c.Found(image.Ref)
		}
	}
	hub, pinned := planned.Value("global.hub")
	if r := planned.Revision; r != nil {
		// istioctl writes its default hub among the supplied values; Helm does not.
		_, supplied := chosen.Text("global.hub")
		facts, _ := c.Catalog.FactsOf(r.Version)
		pinned = pinned && (hub.Value != facts.Hub || supplied && r.Installer == mesh.InstallerHelm)
	}
	switch target, _ := c.Catalog.FactsOf(c.To); {
	case pinned && release.RetiredHub(hub.Value):
		c.Found(hub.Ref)
	case !pinned && release.RetiredHub(target.Hub) && hub.Ref.Kind != "" && !c.Explained("global.hub"):
		c.Report(precheck.Hit{Severity: api.SeverityWarning, Objects: []api.Object{hub.Ref},
			Summary: fmt.Sprintf("Istio 1.%d takes its images from %s by default, which closes in December 2026.",
				c.To.Minor, target.Hub),
			Fix: "Set the hub to docker.io/istio in the overlay."})
	}
}

func runningImagesRetired(c *precheck.Check) {
	var inherited []api.Object
	from := c.From()
	if hub, _ := c.Running().Value("global.hub"); from != nil && release.RetiredHub(hub.Value) {
		inherited = append(inherited, from.Ref())
	}
	for _, w := range c.Workloads() {
		retired := slices.ContainsFunc(slices.Concat(w.Template.Spec.InitContainers, w.Template.Spec.Containers),
			func(container corev1.Container) bool { return release.RetiredHub(container.Image) })
		switch {
		case release.RetiredHub(w.Template.Annotations["sidecar.istio.io/proxyImage"]),
			retired && !imagesComeFromIstio(w):
			c.Report(precheck.Hit{Blocks: api.BlocksMove, Objects: []api.Object{w.Ref},
				Summary: "These name an image on gcr.io/istio-release or registry.istio.io, " +
					"which close in December 2026. A restart may then fail to pull it."})
		case retired && (w.Role != mesh.RoleApp && !w.Injected() || from != nil && w.Ref == from.Ref()):
			inherited = append(inherited, w.Ref)
		}
	}
	if len(inherited) > 0 {
		c.Report(precheck.Hit{Severity: api.SeverityWarning, Objects: inherited,
			Summary: "The running revision takes its images from hosting that closes in December 2026. " +
				"Restarts and a rollback then work only on nodes that have them cached.",
			Fix: "Before you upgrade, point the running revision's hub at docker.io/istio or a mirror, " +
				"so that the way back stays open."})
	}
}

// imagesComeFromIstio reports whether a chart, istiod or an injector wrote a template's Istio images,
// rather than a person.
func imagesComeFromIstio(w *mesh.Workload) bool {
	_, injected := w.Template.Annotations["sidecar.istio.io/status"]
	takenFromPod := w.Object == nil || w.Ref.Kind == snapshot.Pods.Kind
	return injected && takenFromPod || w.Template.Labels["app"] == "istiod" ||
		w.Role != mesh.RoleApp && w.Role != mesh.RoleInjectedGateway
}

// chartSourcesRetired reads past the Check, because most who run an upgrade may not list these kinds,
// and most meshes use none.
func chartSourcesRetired(c *precheck.Check) {
	for _, source := range []struct {
		kind   snapshot.Kind[*snapshot.ChartSource]
		marker string
	}{
		{snapshot.ArgoChartSources, "argocd.argoproj.io/"},
		{snapshot.FluxHelmSources, "helm.toolkit.fluxcd.io/"},
		{snapshot.FluxOCISources, "helm.toolkit.fluxcd.io/"},
	} {
		for _, object := range source.kind.In(c.MeshAsRead().Snapshot) {
			if slices.ContainsFunc(object.Spec.Locations(), retiredChartHost) {
				c.Report(precheck.Hit{Objects: []api.Object{source.kind.Ref(object)},
					Summary: "These fetch Istio's charts from hosting that has nothing from 1.31 on and closes in " +
						"December 2026.",
					Fix: "Use https://blob.istio.io/istio-release/charts or oci://ghcr.io/istio/release/charts."})
			}
		}
		if from := c.FromIfSeen(); from != nil && c.Snapshot.Unseen(source.kind.Resource) != "" &&
			(hasKeyUnder(from.Deployment.Labels, source.marker) ||
				hasKeyUnder(from.Deployment.Annotations, source.marker)) {
			c.Report(precheck.Hit{Severity: api.SeverityNote, Candidate: true, Objects: []api.Object{from.Ref()},
				Summary: "Argo CD or Flux installs this control plane, but where it gets the charts could not be read.",
				Fix: "Check that the source is not istio-release.storage.googleapis.com, " +
					"gcr.io/istio-release or registry.istio.io, which close in December 2026."})
		}
	}
}

func hasKeyUnder(pairs map[string]string, prefix string) bool {
	for key := range pairs {
		if strings.HasPrefix(key, prefix) {
			return true
		}
	}
	return false
}

func retiredChartHost(location snapshot.Location) bool {
	path := string(location) + "/"
	return release.RetiredHub(string(location)) ||
		strings.HasPrefix(path, "istio-release.storage.googleapis.com/") ||
		strings.HasPrefix(path, "storage.googleapis.com/istio-release/")
}

func imageSigningKey(c *precheck.Check) {
	if !c.To.Has(release.SecondSigningKey) || !c.KnowsFromVersion() || c.FromVersion.Has(release.SecondSigningKey) {
		return
	}
	for _, kind := range []snapshot.Kind[*snapshot.SignaturePolicy]{
		snapshot.KyvernoClusterPolicies, snapshot.KyvernoPolicies, snapshot.SigstorePolicies,
	} {
		// Unread policies are a gap only where a webhook shows that their engine runs.
		engine := strings.TrimSuffix(kind.Group, ".io")
		webhooks := snapshot.ValidatingWebhooks.In(c.Snapshot)
		if slices.ContainsFunc(webhooks, func(w *admissionv1.ValidatingWebhookConfiguration) bool {
			return strings.Contains(w.Name, engine)
		}) {
			c.Sees(kind.Resource)
		}
		for _, policy := range kind.In(c.MeshAsRead().Snapshot) {
			namesIstio := func(pattern string) bool { return strings.Contains(pattern, "istio") }
			if slices.ContainsFunc(policy.Spec.Patterns(), namesIstio) {
				c.Found(kind.Ref(policy))
			}
		}
	}
}
