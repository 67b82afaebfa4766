package kubesim

import (
	"cmp"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// ControllerVersion is the annotation with which a later istiod keeps those before 1.18 off a Gateway.
const ControllerVersion = "gateway.istio.io/controller-version"

// istiod treats Gateways as its version does. It keeps its own version numbers, taken from pkg/revisions and
// pilot/pkg/config/kube upstream, so that it can disagree with the capability table.
type istiod struct {
	revision     string
	minor, patch int
}

func (c *Cluster) istiod(revision string) istiod {
	version := release.OfImage(c.proxyImage(revision))
	return istiod{revision, version.Minor, version.Patch}
}

func (d istiod) since(minor, patch int) bool {
	return d.minor > minor || d.backported(minor, patch)
}

func (d istiod) backported(minor, patch int) bool { return d.minor == minor && d.patch >= patch }

func (c *Cluster) istiods() (all []istiod) {
	for _, deployment := range snapshot.Deployments.In(c.objects) {
		if deployment.Namespace == meshtest.IstioNamespace && deployment.Labels["app"] == "istiod" {
			all = append(all, c.istiod(deployment.Labels[mesh.RevisionLabel]))
		}
	}
	return all
}

// claims reports whether an istiod takes a Gateway for its own, and whether it does so through a tag.
func (c *Cluster) claims(d istiod, gateway *gatewayv1.Gateway) (mine, byTag bool) {
	selected, labelled := gateway.Labels[mesh.RevisionLabel]
	if namespace := c.objects.Find(snapshot.Namespaces.Resource, "", gateway.Namespace); namespace != nil && !labelled {
		selected = namespace.GetLabels()[mesh.RevisionLabel]
	}
	wanted, tagExists := cmp.Or(selected, mesh.Default), false
	for _, webhook := range snapshot.MutatingWebhooks.In(c.objects) {
		if webhook.Labels[mesh.TagLabel] == wanted && len(webhook.Webhooks) > 0 {
			if tagExists = true; webhook.Labels[mesh.RevisionLabel] == d.revision {
				return true, true
			}
		}
	}
	validator := snapshot.ValidatingWebhooks.Get(c.objects, "", mesh.DefaultValidator)
	heedsValidator := d.backported(25, 5) || d.backported(26, 4) || d.since(27, 1)
	return wanted == d.revision || selected == "" && !tagExists && heedsValidator && validator != nil &&
		validator.Labels[mesh.RevisionLabel] == d.revision, false
}

// deployer returns the istiod that writes a Gateway's Deployment. Of two that fight over it, the tag's wins here.
// Before 1.18, one istiod writes all that no later one has marked.
func (c *Cluster) deployer(gateway *gatewayv1.Gateway) (found istiod) {
	var leader istiod
	for _, d := range c.istiods() {
		switch mine, byTag := c.claims(d, gateway); {
		case !d.since(18, 0):
			leader = d
		case mine && (byTag || found.revision == ""):
			found = d
		}
	}
	return cmp.Or(found, leader)
}

// Owner returns the revision whose proxy a Gateway's labels ask for, or "".
func (c *Cluster) Owner(gateway *gatewayv1.Gateway) string {
	d := c.deployer(gateway)
	if d.revision == "" || d.since(18, 0) {
		return d.revision
	}
	labels := map[string]string{mesh.InjectLabel: "true"}
	maps.Copy(labels, gateway.Labels)
	return c.Injector(gateway.Namespace, labels)
}

// Reads reports whether a revision gives a Gateway's pods their listeners.
func (c *Cluster) Reads(revision string, gateway *gatewayv1.Gateway) bool {
	switch d := c.istiod(revision); {
	case d.backported(29, 5) || d.since(30, 2):
		return true
	case d.since(24, 3):
		mine, _ := c.claims(d, gateway)
		return mine
	}
	label, set := gateway.Labels[mesh.RevisionLabel]
	return !set || label == revision
}

// deployGateways keeps each Gateway's Deployment in the shape that its istiod gives it.
func (c *Cluster) deployGateways() {
	for _, gateway := range snapshot.KubeGateways.In(c.objects) {
		d, live := c.deployer(gateway), snapshot.Deployments.Get(c.objects, gateway.Namespace, gateway.Name+"-istio")
		yields := gateway.Annotations[ControllerVersion] != "" && (d.backported(16, 5) || d.backported(17, 3))
		if live == nil || d.revision == "" || !c.Up(d.revision) || yields {
			continue
		}
		if d.since(18, 0) && live.Spec.Template.Spec.Containers[0].Image == "auto" {
			Edit(c, snapshot.KubeGateways, gateway.Namespace, gateway.Name, func(g *gatewayv1.Gateway) {
				metav1.SetMetaDataAnnotation(&g.ObjectMeta, ControllerVersion, "5")
			})
		}
		if wanted := c.deployment(d, gateway, live); !equality.Semantic.DeepEqual(wanted, live) {
			c.Put(snapshot.Deployments.Resource, wanted)
		}
	}
}

func (c *Cluster) deployment(d istiod, gateway *gatewayv1.Gateway, live *appsv1.Deployment) *appsv1.Deployment {
	wanted := live.DeepCopy()
	pod := &wanted.Spec.Template
	set := func(in map[string]string, key, value string, present bool) {
		if in[key] = value; !present {
			delete(in, key)
		}
	}
	label, labelled := gateway.Labels[mesh.RevisionLabel]
	infrastructure := gateway.Spec.Infrastructure
	set(pod.Labels, mesh.RevisionLabel, label,
		labelled && (!d.since(21, 0) || infrastructure == nil || infrastructure.Labels == nil))
	set(pod.Labels, "gateway.istio.io/managed", "istio.io-gateway-controller", d.since(24, 0))
	set(pod.Labels, "istio.io/gateway-name", gateway.Name, !d.since(24, 0))
	set(pod.Labels, "gateway.networking.k8s.io/gateway-name", gateway.Name, d.since(21, 0))
	set(wanted.Labels, "gateway.networking.k8s.io/gateway-name", gateway.Name, d.since(21, 0))
	set(pod.Annotations, mesh.RevisionLabel, d.revision, d.since(18, 0))
	set(pod.Annotations, "inject.istio.io/templates", "gateway", !d.since(18, 0))
	pod.Labels[mesh.InjectLabel], pod.Spec.Containers = "true",
		[]corev1.Container{{Name: mesh.ProxyContainer, Image: "auto"}}
	if proxy := &pod.Spec.Containers[0]; d.since(18, 0) {
		pod.Labels[mesh.InjectLabel] = "false"
		proxy.Image, proxy.Args = c.proxyImage(d.revision), []string{"proxy", "router"}
	}
	return wanted
}
