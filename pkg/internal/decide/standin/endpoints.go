package standin

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// endpointSlices makes what Kubernetes' controller would of the Services that have a selector.
func endpointSlices(m *mesh.Mesh) (all []metav1.Object) {
	for _, service := range snapshot.Services.In(m.Snapshot) {
		if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
			continue
		}
		// Pods differ in what number a port's name stands for.
		byShape := map[string]*discoveryv1.EndpointSlice{}
		for _, pod := range m.Select(service.Namespace, service.Spec.Selector) {
			ports := portsOf(service, pod)
			for _, address := range pod.Status.PodIPs {
				family := discoveryv1.AddressTypeIPv4
				if strings.Contains(address.IP, ":") {
					family = discoveryv1.AddressTypeIPv6
				}
				if families := service.Spec.IPFamilies; len(families) > 0 &&
					!slices.Contains(families, corev1.IPFamily(family)) {
					continue
				}
				shape := string(family) + string(encode(ports))
				slice := byShape[shape]
				if slice == nil {
					slice = &discoveryv1.EndpointSlice{AddressType: family, Ports: ports}
					slice.Namespace, slice.Name = service.Namespace, fmt.Sprint(service.Name, ".twin-", len(byShape))
					slice.Labels = labels.Merge(service.Labels, labels.Set{discoveryv1.LabelServiceName: service.Name})
					byShape[shape], all = slice, append(all, slice)
				}
				slice.Endpoints = append(slice.Endpoints, endpointOf(service, pod, address.IP))
			}
		}
	}
	return all
}

func portsOf(service *corev1.Service, pod *corev1.Pod) (ports []discoveryv1.EndpointPort) {
	for _, port := range service.Spec.Ports {
		number := port.TargetPort.IntVal
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, offered := range container.Ports {
				if name := port.TargetPort.StrVal; name != "" && offered.Name == name &&
					offered.Protocol == port.Protocol {
					number = offered.ContainerPort
				}
			}
		}
		if number != 0 {
			ports = append(ports, discoveryv1.EndpointPort{
				Name: &port.Name, Protocol: &port.Protocol, Port: &number, AppProtocol: port.AppProtocol,
			})
		}
	}
	return ports
}

func endpointOf(service *corev1.Service, pod *corev1.Pod, address string) discoveryv1.Endpoint {
	endpoint := discoveryv1.Endpoint{
		Addresses: []string{address},
		Conditions: discoveryv1.EndpointConditions{
			Ready:       new(mesh.Ready(pod) || service.Spec.PublishNotReadyAddresses),
			Terminating: new(pod.DeletionTimestamp != nil),
		},
		TargetRef: &corev1.ObjectReference{Kind: snapshot.Pods.Kind, Namespace: pod.Namespace, Name: pod.Name},
	}
	if pod.Spec.NodeName != "" {
		endpoint.NodeName = &pod.Spec.NodeName
	}
	if pod.Spec.Hostname != "" && pod.Spec.Subdomain == service.Name {
		endpoint.Hostname = &pod.Spec.Hostname
	}
	return endpoint
}
