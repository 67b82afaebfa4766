package mesh

import (
	"cmp"
	"regexp"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// IsRemote reports whether all of the cluster's istiods run elsewhere.
func (m *Mesh) IsRemote() bool {
	return len(m.Revisions) > 0 && !slices.ContainsFunc(m.Revisions, func(r *Revision) bool { return !r.Elsewhere() })
}

// Elsewhere reports whether the revision's istiod runs in another cluster, seen or not.
func (r *Revision) Elsewhere() bool { return r.Remote() || r.Served }

// Tool is what installed the revision's objects in this cluster, wherever its istiod runs.
func (r *Revision) Tool() Installer { return installerOf(r.Deployment) }

// ServedBy returns a remote cluster's mesh with the istiods and the config of its primary. Machines stay its own,
// as istiod reads WorkloadEntries in every cluster that it watches.
func (m *Mesh) ServedBy(primary *Mesh) *Mesh {
	s := m.Snapshot.Clone()
	s.Take(primary.Snapshot, snapshot.IstioResources())
	s.Take(m.Snapshot, []*snapshot.Resource{snapshot.WorkloadEntries.Resource, snapshot.WorkloadGroups.Resource})
	return build(s, m.IstioNamespace, primary)
}

// With returns the same mesh, worked out from other objects.
func (m *Mesh) With(s *snapshot.Snapshot) *Mesh { return build(s, m.IstioNamespace, m.Primary) }

// serve keeps what tells the remote's own installer, and takes the rest from the revision of that name on the primary.
func (r *Revision) serve(host *Revision) {
	r.Deployment = &appsv1.Deployment{ObjectMeta: r.Deployment.ObjectMeta, Spec: host.Deployment.Spec}
	r.Deployment.Generation = host.Deployment.Generation
	r.Served, r.Installer, r.Version, r.Pods = true, r.Tool(), host.Version, host.Pods
	r.MeshConfigMap, r.InjectorConfigMap = host.MeshConfigMap, host.InjectorConfigMap
}

// AsServed returns a served remote as its workloads meet it: with the primary's revisions, behind its own webhooks.
func (m *Mesh) AsServed() *Mesh {
	view := *m
	view.Revisions = nil
	for _, host := range m.Primary.Revisions {
		revision := *host
		local := cmp.Or(m.Revision(host.Name), &Revision{})
		revision.Injector, revision.Service = local.Injector, local.Service
		view.Revisions = append(view.Revisions, &revision)
	}
	return &view
}

// Identity is a cluster's name and network, as Istio knows them.
type Identity struct{ Name, Network string }

// DefaultClusterName is that of a cluster which was given none.
const DefaultClusterName = "Kubernetes"

// An injection path spells a setting as /cluster/NAME, or as :ENV:cluster=NAME.
var (
	clusterInPath = regexp.MustCompile(`(?:/cluster/|:ENV:cluster=)([^/:]+)`)
	networkInPath = regexp.MustCompile(`(?:/net/|:ENV:net=)([^/:]+)`)
)

// IdentityIn reads what a remote's injector tells istiod about the cluster.
func IdentityIn(injector *admissionv1.MutatingWebhookConfiguration) Identity {
	if injector == nil {
		return Identity{}
	}
	client := injector.Webhooks[0].ClientConfig
	service := cmp.Or(client.Service, &admissionv1.ServiceReference{})
	return IdentityInPath(ptr.Deref(client.URL, "") + ptr.Deref(service.Path, ""))
}

// IdentityInPath reads an injection path.
func IdentityInPath(path string) Identity {
	first := func(pattern *regexp.Regexp) string { return append(pattern.FindStringSubmatch(path), "", "")[1] }
	return Identity{first(clusterInPath), first(networkInPath)}
}

// Identity returns what the revision takes this cluster for.
func (r *Revision) Identity() Identity {
	if r.Elsewhere() {
		return IdentityIn(r.Injector)
	}
	name, _ := Env(r.Istiod(), "CLUSTER_ID")
	return Identity{cmp.Or(name, DefaultClusterName), r.Global("network")}
}

// Global returns one of the install values under global, or "".
func (r *Revision) Global(key string) string {
	var text string
	if r.InjectorConfigMap != nil && !r.Served {
		text = r.InjectorConfigMap.Data["values"]
	} else if r.ValuesConfigMap != nil {
		text = r.ValuesConfigMap.Data["original-values"]
	}
	global, _ := decoded(text)["global"].(map[string]any)
	value, _ := global[key].(string)
	return value
}

// ServesRemotes reports whether its istiod is set to serve other clusters.
func (r *Revision) ServesRemotes() bool {
	value, _ := Env(r.Istiod(), "EXTERNAL_ISTIOD")
	return value == "true" && !r.Elsewhere()
}

// NetworkLabel marks the gateway through which other networks reach a cluster.
const NetworkLabel = "topology.istio.io/network"

// IsEastWest reports whether a workload is a gateway that other networks, remote clusters or machines come in by.
func (m *Mesh) IsEastWest(w *Workload) bool {
	if !w.IsGateway() || w.Role == RoleWaypoint {
		return false
	}
	return w.Template.Labels[NetworkLabel] != "" || w.Template.Labels["istio"] == "eastwestgateway" ||
		slices.ContainsFunc(m.Gateways, func(g *KubeGateway) bool {
			return g.Workload == w && g.Labels[NetworkLabel] != ""
		})
}
