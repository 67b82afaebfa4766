package meshtest

import (
	"encoding/json"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Mark changes an object as one kind of owner does.
type Mark func(metav1.Object)

// ArgoCD tracks the object for the application shop.
func ArgoCD(object metav1.Object) {
	object.SetAnnotations(merged(object.GetAnnotations(),
		"argocd.argoproj.io/tracking-id=shop:group/Kind:shop/"+object.GetName()))
}

// FluxKustomization applies the object as flux-system/apps.
func FluxKustomization(object metav1.Object) {
	object.SetLabels(merged(object.GetLabels(), "kustomize.toolkit.fluxcd.io/name=apps",
		"kustomize.toolkit.fluxcd.io/namespace=flux-system"))
}

// FluxHelmRelease installs the object as flux-system/istio.
func FluxHelmRelease(object metav1.Object) {
	object.SetLabels(merged(object.GetLabels(), "helm.toolkit.fluxcd.io/name=istio",
		"helm.toolkit.fluxcd.io/namespace=flux-system"))
}

// Own marks an object.
func (b *Builder) Own(mark Mark, r *snapshot.Resource, namespace, name string) *Builder {
	b.t.Helper()
	found := b.snapshot.Find(r, namespace, name)
	if found == nil {
		b.t.Fatalf("no %s %s/%s to own", r.Kind, namespace, name)
	}
	encoded, err := json.Marshal(found)
	b.check(err)
	object := r.New()
	b.check(json.Unmarshal(encoded, object))
	mark(object)
	return b.Put(r, object)
}

// OwnTag marks a tag's injector and Service.
func (b *Builder) OwnTag(mark Mark, tag string) *Builder {
	return b.Own(mark, snapshot.MutatingWebhooks.Resource, "", "istio-revision-tag-"+tag).
		Own(mark, snapshot.Services.Resource, IstioNamespace, "istiod-revision-tag-"+tag)
}

func merged(set map[string]string, more ...string) map[string]string {
	all := pairs(more...)
	maps.Copy(all, set)
	return all
}
