package mesh

import (
	"cmp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Installer says what owns a control plane.
type Installer string

// The installers that can be told apart. The plugin drives the first two.
const (
	InstallerIstioctl Installer = "istioctl"
	InstallerHelm     Installer = "helm"
	InstallerUnknown  Installer = "unknown"
	InstallerSail     Installer = "sail"
	InstallerAKS      Installer = "aks"
	InstallerGoogle   Installer = "google"
	InstallerExternal Installer = "external"
)

// VendorStep says how to upgrade a control plane that is not the plugin's to drive, or returns "".
func (i Installer) VendorStep() string {
	switch i {
	case InstallerSail:
		return "set the new spec.version in the Istio resource, with spec.updateStrategy.type RevisionBased"
	case InstallerAKS:
		return "run az aks mesh upgrade start, move the workloads, and only then run az aks mesh upgrade complete"
	case InstallerGoogle:
		return "wait for Google, which upgrades its managed control plane by release channel and maintenance window"
	case InstallerExternal:
		return "upgrade the control plane on the cluster where its istiod runs; " +
			"if that is a primary of this mesh, name both with --contexts"
	}
	return ""
}

func installerOf(deployment *appsv1.Deployment) Installer {
	switch owner := metav1.GetControllerOfNoCopy(deployment); {
	case deployment.Labels["managed-by"] == "sail-operator", owner != nil && owner.Kind == "IstioRevision":
		return InstallerSail
	case deployment.Namespace == "aks-istio-system":
		return InstallerAKS
	case deployment.Labels["operator.istio.io/managed"] == "Reconcile":
		return InstallerIstioctl
	case ReleaseOf(deployment).Name != "":
		return InstallerHelm
	}
	return InstallerUnknown
}

// Remote reports whether the revision's istiod runs elsewhere. Its Deployment is then only a stand-in.
func (r *Revision) Remote() bool {
	return r.Installer == InstallerGoogle || r.Installer == InstallerExternal
}

// remoteIstiods returns a stand-in for each istiod that an injector calls by URL, or through a Service without a
// selector. It bears the injector's marks of who installed it.
func (m *Mesh) remoteIstiods(local []*appsv1.Deployment) map[*appsv1.Deployment]Installer {
	remote := map[*appsv1.Deployment]Installer{}
	for _, w := range snapshot.MutatingWebhooks.In(m.Snapshot) {
		name := cmp.Or(w.Labels[RevisionLabel], Default)
		known := slices.ContainsFunc(local, func(d *appsv1.Deployment) bool {
			return cmp.Or(d.Labels[RevisionLabel], Default) == name
		})
		if known || !IsInjector(w) || w.Labels[TagLabel] != "" || !m.isOurs(w) ||
			!leavesCluster(m.Snapshot, w.Webhooks[0].ClientConfig) {
			continue
		}
		standIn := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{
			Namespace: m.IstioNamespace, Name: Suffixed("istiod", name), Annotations: w.Annotations,
			Labels: labels.Merge(w.Labels, labels.Set{RevisionLabel: name}), ManagedFields: w.ManagedFields,
		}}
		standIn.Spec.Replicas = new(int32)
		standIn.Spec.Template.Spec.Containers = []corev1.Container{{
			Name: "discovery", Image: "pilot:" + m.newestProxy(name).String(),
		}}
		if remote[standIn] = InstallerExternal; strings.HasPrefix(name, "asm-managed") {
			remote[standIn] = InstallerGoogle
		}
		local = append(slices.Clip(local), standIn)
	}
	return remote
}

func leavesCluster(s *snapshot.Snapshot, client admissionv1.WebhookClientConfig) bool {
	if client.Service == nil {
		return true
	}
	if service := snapshot.Services.Get(s, client.Service.Namespace, client.Service.Name); service != nil {
		return len(service.Spec.Selector) == 0
	}
	// An install that was cut short may lack the Service.
	return IdentityInPath(ptr.Deref(client.Service.Path, "")).Name != ""
}

// newestProxy is the best evidence of a remote istiod's version.
func (m *Mesh) newestProxy(revision string) release.Version {
	var newest release.Version
	for _, pod := range snapshot.Pods.In(m.Snapshot) {
		if version := ProxyVersion(pod); version.Compare(newest) > 0 && RevisionOf(pod) == revision {
			newest = version
		}
	}
	return newest
}

// GitOwner names the Argo CD or Flux object that keeps this one as Git has it, or returns "".
func GitOwner(object metav1.Object) string {
	labels := object.GetLabels()
	application, tracked, _ := strings.Cut(object.GetAnnotations()["argocd.argoproj.io/tracking-id"], ":")
	if !strings.HasSuffix(tracked, "/"+object.GetName()) {
		// Argo CD ignores an id that was copied from another object, as istioctl tag set copies them.
		application = ""
	}
	if application = cmp.Or(application, labels["argocd.argoproj.io/instance"]); application != "" {
		return "Argo CD application " + application
	}
	name := labels["kustomize.toolkit.fluxcd.io/name"]
	if name != "" && object.GetAnnotations()["kustomize.toolkit.fluxcd.io/reconcile"] != "disabled" {
		return "Flux Kustomization " + labels["kustomize.toolkit.fluxcd.io/namespace"] + "/" + name
	}
	if name := labels["helm.toolkit.fluxcd.io/name"]; name != "" {
		return "Flux HelmRelease " + labels["helm.toolkit.fluxcd.io/namespace"] + "/" + name
	}
	// Argo CD 2 tracks by a label that Helm charts set too, so only its writes give it away.
	if slices.ContainsFunc(object.GetManagedFields(), snapshot.WrittenByArgo) {
		return strings.TrimSpace("Argo CD application " + labels["app.kubernetes.io/instance"])
	}
	return ""
}

// AppliedByFlux reports whether Flux owns an object, and so strips what any field manager named kubectl* adds to it.
func AppliedByFlux(object metav1.Object) bool { return strings.HasPrefix(GitOwner(object), "Flux") }

// GitOwner names the Argo CD or Flux object that installed the revision. A vendor's own use of those does not count.
func (r *Revision) GitOwner() string {
	if r.Installer.VendorStep() != "" && r.Installer != InstallerExternal {
		return ""
	}
	return GitOwner(r.Deployment)
}
