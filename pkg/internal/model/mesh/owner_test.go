package mesh_test

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestGitOwner(t *testing.T) {
	type set = map[string]string
	const tracking = "argocd.argoproj.io/tracking-id"
	flux := set{"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux"}
	instance := set{"app.kubernetes.io/instance": "store"}
	for name, test := range map[string]struct {
		object metav1.ObjectMeta
		want   string
	}{
		"tracking id": {metav1.ObjectMeta{Annotations: set{tracking: "store:/Namespace:store/shop"}},
			"Argo CD application store"},
		"copied tracking id": {metav1.ObjectMeta{Annotations: set{tracking: "store:/Namespace:store/other"}}, ""},
		"Argo CD's label": {metav1.ObjectMeta{Labels: set{"argocd.argoproj.io/instance": "store"}},
			"Argo CD application store"},
		"a chart's label": {metav1.ObjectMeta{Labels: instance}, ""},
		"Argo CD's write": {
			metav1.ObjectMeta{
				Labels:        instance,
				ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "helm"}, {Manager: "argocd-controller"}},
			},
			"Argo CD application store",
		},
		"Kustomization": {metav1.ObjectMeta{Labels: flux}, "Flux Kustomization flux/apps"},
		"reconcile is off": {
			metav1.ObjectMeta{Labels: flux, Annotations: set{"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}, "",
		},
		"Flux Helm release": {
			metav1.ObjectMeta{
				Labels: set{"helm.toolkit.fluxcd.io/name": "istio", "helm.toolkit.fluxcd.io/namespace": "flux"},
			}, "Flux HelmRelease flux/istio",
		},
	} {
		test.object.Name = "shop"
		snapshot.Trim(&test.object)
		if got := mesh.GitOwner(&test.object); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestArgoCDOwnsNoNamespaceThatItOnlyCreated(t *testing.T) {
	for label, owned := range map[string]bool{
		"kubernetes.io/metadata.name": false, "istio.io/rev": true, "istio-injection": true,
		"app.kubernetes.io/instance": true,
	} {
		namespace := &corev1.Namespace{}
		fields := metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{"f:` + label + `":{}}}}`)
		namespace.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "argocd-controller", FieldsV1: fields}}
		for range 2 {
			if snapshot.Trim(namespace); (mesh.GitOwner(namespace) != "") != owned {
				t.Errorf("Argo CD wrote %s: got owner %q", label, mesh.GitOwner(namespace))
			}
		}
	}
}

func TestDependentsSayWherePromoteCannotHelp(t *testing.T) {
	onOld := meshtest.PodLabels(mesh.RevisionLabel + "=" + oldRev)
	b := both(t).Namespace("plain").Deployment("plain", "free", onOld).
		Deployment("plain", "selected", onOld).Deployment("plain", "idle", onOld, meshtest.Replicas(0)).
		Deployment("shop", "pinned", meshtest.PodAnnotations("sidecar.istio.io/proxyImage=hub.example/proxyv2:1.31.0")).
		Deployment("shop", "ahead", meshtest.PodAnnotations("sidecar.istio.io/proxyImage=hub.example/proxyv2:1.32.0")).
		Tag(mesh.HoldTag, oldRev).Namespace("payments", mesh.RevisionLabel+"="+mesh.HoldTag)
	for _, name := range []string{"selected", "idle"} {
		meshtest.Edit(b, snapshot.Deployments, "plain", name, func(d *appsv1.Deployment) {
			d.Spec.Selector.MatchLabels[mesh.RevisionLabel] = oldRev
		})
	}
	problems := b.Mesh().Dependents(oldRev, "promote", "payments")
	for name, want := range map[string]string{
		"free": "run: promote", "ahead": "run: promote", "web": "run: promote",
		"pinned": "the version that stays", "selected": "naming the revision that stays",
		"idle":     "naming the revision that stays",
		"payments": "promote --namespaces payments", "api": "promote --namespaces payments",
		"istio-revision-tag-" + mesh.HoldTag: "promote --namespaces payments",
	} {
		if i := slices.IndexFunc(problems, func(p api.Problem) bool { return p.Object.Name == name }); i < 0 ||
			!strings.HasSuffix(problems[i].Fix, want) {
			t.Errorf("want a fix for %s that ends in %q, got %v", name, want, problems)
		}
	}
}

func TestStatusCountsIstiodReplicas(t *testing.T) {
	b := meshtest.Shop(t)
	meshtest.Edit(b, snapshot.Deployments, system, "istiod-"+oldRev, func(d *appsv1.Deployment) {
		*d.Spec.Replicas = 3
	})
	if got := b.Restart(system, "istiod-"+oldRev).Mesh().Status().Revisions; len(got) != 1 || got[0].Ready != 3 ||
		got[0].Replicas != 3 {
		t.Errorf("got %+v, want one revision with 3 of 3 ready", got)
	}
}
