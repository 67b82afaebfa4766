package standin

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// written tells an object of a manifest from one that a cluster has stored.
func written(s *snapshot.Snapshot, object metav1.Object) bool {
	return object != nil && (s.Manifests || object.GetUID() == "")
}

// Podless returns the workloads for which a pod must be made up. istiod finds a proxy's Services by its pod.
func (w *World) Podless(m *mesh.Mesh) []*mesh.Workload {
	return slices.DeleteFunc(slices.Clone(m.Workloads), func(workload *mesh.Workload) bool {
		pod := workload.CurrentPod()
		if written(w.Snapshot, workload.Object) {
			return pod != nil && pod.Status.PodIP != "" || workload.Role == mesh.RoleNodeAgent
		}
		return pod != nil || !workload.HasProxy()
	})
}

// Undeployed returns the Gateways of the manifests whose pods and Service istiod would make.
func (w *World) Undeployed(m *mesh.Mesh) []*mesh.KubeGateway {
	return slices.DeleteFunc(slices.Clone(m.Gateways), func(g *mesh.KubeGateway) bool {
		// An address that is a name means that the user deploys the gateway.
		manual := slices.ContainsFunc(g.Spec.Addresses, func(a gatewayv1.GatewaySpecAddress) bool {
			return ptr.Deref(a.Type, gatewayv1.IPAddressType) != gatewayv1.IPAddressType
		})
		return !written(w.Snapshot, g) || g.Workload != nil || manual || g.Spec.GatewayClassName == "istio-remote"
	})
}

// AddDeployed takes in what istiod has made for some Gateways, and returns the mesh that has it.
func (w *World) AddDeployed(made *snapshot.Snapshot, gateways []*mesh.KubeGateway) *mesh.Mesh {
	w.Add(made)
	m := w.Mesh()
	var names []string
	for _, gateway := range gateways {
		names = append(names, nameOf(gateway))
	}
	w.standsInFor("What the old istiod would deploy for Gateways", names)
	for _, gateway := range w.Undeployed(m) {
		w.CannotModel(gateway.Ref(), "the old istiod deploys nothing for it",
			"check its class and revision; a waypoint needs settings with the ambient profile")
	}
	return m
}

// AddPods makes running pods of those that were admitted. Only a workload that would run one gets an endpoint.
func (w *World) AddPods(workloads []*mesh.Workload, admitted []*corev1.Pod) {
	var pods []metav1.Object
	var names []string
	for i, workload := range workloads {
		pod := admitted[i]
		pod.Name = cmp.Or(pod.Name, strings.ToLower(workload.Ref.Name+"-"+workload.Ref.Kind))
		if set, ordered := workload.Object.(*appsv1.StatefulSet); ordered {
			pod.Name = set.Name + "-0"
			pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
		}
		address := w.newAddress()
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: address, PodIPs: []corev1.PodIP{{IP: address}}}
		if written(w.Snapshot, workload.Object) &&
			(workload.Replicas > 0 || workload.Ref.Kind == snapshot.DaemonSets.Kind) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		if w.inAmbient(pod) {
			pod.Annotations = labels.Merge(pod.Annotations, labels.Set{"ambient.istio.io/redirection": "enabled"})
		}
		pods, names = append(pods, pod), append(names, workload.Ref.Namespace+"/"+workload.Ref.Name)
	}
	w.put(snapshot.Pods.Resource, pods)
	w.standsInFor("One pod for each workload that has none", names)
}

// inAmbient says whether istio-cni would capture the pod's traffic.
func (w *World) inAmbient(pod *corev1.Pod) bool {
	mode := pod.Labels[mesh.DataplaneLabel]
	if namespace := snapshot.Namespaces.Get(w.Snapshot, "", pod.Namespace); namespace != nil {
		mode = cmp.Or(mode, namespace.Labels[mesh.DataplaneLabel])
	}
	return mode == mesh.Ambient && mesh.Proxy(&pod.Spec) == nil && !pod.Spec.HostNetwork
}

// AddAddresses gives out those that the API server and istiod would. Without them, listeners merge, and a waypoint
// serves nothing.
func (w *World) AddAddresses(domain string) {
	var changed []metav1.Object
	var names []string
	for _, service := range snapshot.Services.In(w.Snapshot) {
		if service.Spec.ClusterIP == "" && service.Spec.Type != corev1.ServiceTypeExternalName {
			service = service.DeepCopy()
			service.Spec.ClusterIP = w.newAddress()
			service.Spec.ClusterIPs = []string{service.Spec.ClusterIP}
			changed, names = append(changed, service), append(names, nameOf(service))
		}
	}
	w.put(snapshot.Services.Resource, changed)
	w.standsInFor("Cluster IPs of Services", names)
	w.addGatewayAddresses(domain)
	w.addEntryAddresses()
}

func (w *World) addGatewayAddresses(domain string) {
	var names []string
	for _, service := range snapshot.Services.In(w.Snapshot) {
		gateway := snapshot.KubeGateways.Get(
			w.Snapshot,
			service.Namespace,
			cmp.Or(
				service.Spec.Selector[gatewayv1.GatewayNameLabelKey],
				service.Spec.Selector["istio.io/gateway-name"],
			),
		)
		if gateway == nil || !written(w.Snapshot, gateway) || len(gateway.Status.Addresses) > 0 {
			continue
		}
		gateway = gateway.DeepCopy()
		gateway.Status.Addresses = []gatewayv1.GatewayStatusAddress{
			{Type: new(gatewayv1.IPAddressType), Value: service.Spec.ClusterIP},
			{
				Type:  new(gatewayv1.HostnameAddressType),
				Value: service.Name + "." + service.Namespace + ".svc." + domain,
			},
		}
		w.Snapshot.Put(snapshot.KubeGateways.Resource, gateway)
		names = append(names, nameOf(gateway))
	}
	w.standsInFor("Addresses of Gateways", names)
}

func (w *World) addEntryAddresses() {
	var changed []metav1.Object
	var names []string
	for _, entry := range snapshot.ServiceEntries.In(w.Snapshot) {
		if !written(w.Snapshot, entry) || entry.Written().Status != nil || len(entry.Spec.GetAddresses()) > 0 ||
			entry.Spec.GetResolution() == networking.ServiceEntry_NONE {
			continue
		}
		var status networking.ServiceEntryStatus
		for _, host := range entry.Spec.GetHosts() {
			if !strings.HasPrefix(host, "*") {
				status.Addresses = append(status.Addresses,
					&networking.ServiceEntryAddress{Host: host, Value: w.newAddress()})
			}
		}
		addressed := &snapshot.ServiceEntry{TypeMeta: entry.TypeMeta, ObjectMeta: entry.ObjectMeta}
		proto.Merge(&addressed.Spec, &entry.Spec)
		addressed.Written().Spec, addressed.Written().Status = entry.Written().Spec, encode(&status)
		changed, names = append(changed, addressed), append(names, nameOf(entry))
	}
	w.put(snapshot.ServiceEntries.Resource, changed)
	w.standsInFor("Addresses that istiod would give to ServiceEntries", names)
}
