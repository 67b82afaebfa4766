package mesh

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Revision is one control plane. Any of its objects but the Deployment may be missing.
type Revision struct {
	Name       string
	Version    release.Version
	Installer  Installer
	Deployment *appsv1.Deployment
	Service    *corev1.Service
	// Injector is the revision's own webhook, as opposed to those of its tags.
	Injector *admissionv1.MutatingWebhookConfiguration
	Pods     []*corev1.Pod
	// Served is set where the mesh's Primary runs its istiod. The pods, and the mesh and injector config, are
	// then there.
	Served bool
	// MeshConfigMap has the keys mesh and meshNetworks; InjectorConfigMap has config and values;
	// ValuesConfigMap, from 1.26, has original-values and merged-values.
	MeshConfigMap, InjectorConfigMap, ValuesConfigMap *corev1.ConfigMap
}

// Ref names the revision's istiod Deployment, or its injector if istiod runs elsewhere.
func (r *Revision) Ref() api.Object {
	if r.Elsewhere() && r.Injector != nil {
		return snapshot.MutatingWebhooks.Ref(r.Injector)
	}
	return snapshot.Deployments.Ref(r.Deployment)
}

// Istiod returns the istiod container.
func (r *Revision) Istiod() *corev1.Container { return istiodContainer(r.Deployment) }

// Replicas is the number of istiod pods wanted.
func (r *Revision) Replicas() int { return int(ptr.Deref(r.Deployment.Spec.Replicas, 1)) }

// ReadyPods returns the istiod pods that serve.
func (r *Revision) ReadyPods() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(r.Pods), func(pod *corev1.Pod) bool { return !Ready(pod) })
}

// Down reports whether its istiod is seen to have no ready pod.
func (r *Revision) Down() bool { return !r.Remote() && len(r.ReadyPods()) == 0 }

// Starting says what a newly installed revision still lacks, or "".
func (r *Revision) Starting() string {
	switch {
	case r.Down():
		return r.Ref().String() + " has no ready pod"
	case r.Injector != nil && len(r.Injector.Webhooks[0].ClientConfig.CABundle) == 0:
		return "istiod has not given webhook " + r.Injector.Name + " its CA bundle"
	}
	return ""
}

// Suffixed gives the name of a revision's object: istiod, or istiod-1-32-0.
func Suffixed(base, revision string) string {
	if revision == Default {
		return base
	}
	return base + "-" + revision
}

func istiodContainer(deployment *appsv1.Deployment) *corev1.Container {
	return Container(deployment.Spec.Template.Spec.Containers, "discovery")
}

func isIstiod(deployment *appsv1.Deployment) bool {
	return deployment.Labels["app"] == "istiod" && istiodContainer(deployment) != nil
}

func (m *Mesh) findRevisions() []*Revision {
	var revisions []*Revision
	local := slices.DeleteFunc(snapshot.Deployments.In(m.Snapshot), func(d *appsv1.Deployment) bool {
		return d.Namespace != m.IstioNamespace || !isIstiod(d)
	})
	remote := m.remoteIstiods(local)
	for _, deployment := range slices.AppendSeq(local, maps.Keys(remote)) {
		name := cmp.Or(deployment.Labels[RevisionLabel], Default)
		configMap := func(base string) *corev1.ConfigMap {
			return snapshot.ConfigMaps.Get(m.Snapshot, m.IstioNamespace, Suffixed(base, name))
		}
		revisions = append(revisions, &Revision{
			Name:       name,
			Version:    istiodVersion(deployment),
			Installer:  cmp.Or(remote[deployment], installerOf(deployment)),
			Deployment: deployment,
			Service:    snapshot.Services.Get(m.Snapshot, m.IstioNamespace, Suffixed("istiod", name)),
			Injector: find(snapshot.MutatingWebhooks.In(m.Snapshot),
				func(w *admissionv1.MutatingWebhookConfiguration) bool {
					return IsInjector(w) && m.isOurs(w) && w.Labels[RevisionLabel] == name && w.Labels[TagLabel] == ""
				}),
			Pods:              m.Select(m.IstioNamespace, labels.Set{"app": "istiod", RevisionLabel: name}),
			MeshConfigMap:     configMap("istio"),
			InjectorConfigMap: configMap("istio-sidecar-injector"),
			ValuesConfigMap:   configMap("values"),
		})
	}
	for _, revision := range revisions {
		if m.Primary != nil && revision.Remote() && m.Primary.Revision(revision.Name) != nil {
			revision.serve(m.Primary.Revision(revision.Name))
		}
	}
	slices.SortFunc(revisions, func(a, b *Revision) int { return cmp.Compare(a.Deployment.Name, b.Deployment.Name) })
	return revisions
}

// istiodVersion trusts the image, and the installer's labels only where the image is a bare digest.
func istiodVersion(deployment *appsv1.Deployment) release.Version {
	if version := release.OfImage(istiodContainer(deployment).Image); version.Known() {
		return version
	}
	for _, key := range []string{"operator.istio.io/version", "app.kubernetes.io/version"} {
		if version, err := release.Parse(deployment.Labels[key]); err == nil && version.Minor > 0 {
			return version
		}
	}
	return release.Version{}
}

// Select returns the unfinished pods of a namespace that carry all the given labels.
func (m *Mesh) Select(namespace string, set labels.Set) []*corev1.Pod {
	selector := labels.ValidatedSetSelector(set)
	return slices.DeleteFunc(slices.Clone(m.PodsIn(namespace)), func(pod *corev1.Pod) bool {
		return !selector.Matches(labels.Set(pod.Labels))
	})
}

// Source picks the revision to upgrade from: the one named, or else the only one that is left
// after setting aside the target and those that do not run version, if that is known.
func (m *Mesh) Source(name string, version release.Version, target string) (*Revision, error) {
	var all []string
	var candidates []*Revision
	for _, r := range m.Revisions {
		all = append(all, fmt.Sprintf("%s (%s)", r.Name, r.Version))
		if (name == "" || r.Name == name) && (!version.Known() || !r.Version.Known() || version.Admits(r.Version)) {
			candidates = append(candidates, r)
		}
	}
	if len(candidates) == 0 && name == "" {
		// A version that nothing runs asks "what if", about whichever revision there is.
		candidates = slices.Clone(m.Revisions)
	}
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, func(r *Revision) bool { return r.Name == target })
	}
	switch len(candidates) {
	case 1:
		return candidates[0], nil
	case 0:
		return nil, fmt.Errorf("no revision matches --from-revision %q; the cluster has %s", name,
			strings.Join(all, ", "))
	default:
		return nil, fmt.Errorf("several revisions run: %s; name the one to upgrade with --from-revision",
			strings.Join(all, ", "))
	}
}
