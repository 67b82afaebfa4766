package node

import (
	"context"
	"errors"
	"hash/crc32"
	"net/netip"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const kubeletPort = 10250

func (s *Simulator) registerNodes(ctx context.Context) error {
	// istiod turns native sidecars on by the kubelets' version.
	version, err := s.client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("1000"),
		corev1.ResourceMemory: resource.MustParse("4Ti"),
		corev1.ResourcePods:   resource.MustParse("10000"),
	}
	for name, ip := range s.nodeIPs {
		_, err := s.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
				corev1.LabelHostname:   name,
				corev1.LabelOSStable:   "linux",
				corev1.LabelArchStable: runtime.GOARCH,
			}},
			Status: corev1.NodeStatus{
				Capacity:    capacity,
				Allocatable: capacity,
				Conditions: []corev1.NodeCondition{{
					Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
					LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
				}},
				Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}},
				DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: kubeletPort}},
				NodeInfo: corev1.NodeSystemInfo{
					KubeletVersion: version.GitVersion, OperatingSystem: "linux", Architecture: runtime.GOARCH,
				},
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	return nil
}

// schedule binds a pod to the node that it names, or else to any that is not cordoned.
func (s *Simulator) schedule(ctx context.Context, pod *corev1.Pod) error {
	target := pinnedNode(pod)
	if target == "" {
		var open []string
		for name := range s.nodeIPs {
			if node, err := s.nodes.Get(name); err == nil && !node.Spec.Unschedulable {
				open = append(open, name)
			}
		}
		if len(open) == 0 {
			return errors.New("every node is cordoned")
		}
		slices.Sort(open)
		target = open[crc32.ChecksumIEEE([]byte(pod.Name))%uint32(len(open))]
	}
	return s.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: target},
	}, metav1.CreateOptions{})
}

// pinnedNode returns the node that a pod asks for by name, as a DaemonSet's pods do.
func pinnedNode(pod *corev1.Pod) string {
	a := pod.Spec.Affinity
	if a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, field := range term.MatchFields {
				byName := field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn
				if byName && len(field.Values) > 0 {
					return field.Values[0]
				}
			}
		}
	}
	return pod.Spec.NodeSelector[corev1.LabelHostname]
}

// syncLoadBalancer gives a LoadBalancer Service an address, without which a Gateway is never Programmed.
func (s *Simulator) syncLoadBalancer(ctx context.Context, name cache.ObjectName) error {
	service, err := s.services.Services(name.Namespace).Get(name.Name)
	if err != nil || service.Spec.Type != corev1.ServiceTypeLoadBalancer ||
		len(service.Status.LoadBalancer.Ingress) > 0 {
		return err
	}
	clusterIP, err := netip.ParseAddr(service.Spec.ClusterIP)
	if err != nil {
		return err
	}
	address := s.options.Site.loadBalancer(clusterIP)
	service = service.DeepCopy()
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address.String()}}
	_, err = s.client.CoreV1().Services(name.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	return err
}
