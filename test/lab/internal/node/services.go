package node

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// resolve finds the Service behind a host name, through one ExternalName.
func (s *Simulator) resolve(host string) (*corev1.Service, error) {
	service, err := s.serviceNamed(host)
	if err == nil && service.Spec.Type == corev1.ServiceTypeExternalName {
		return s.serviceNamed(service.Spec.ExternalName)
	}
	return service, err
}

func (s *Simulator) serviceNamed(host string) (*corev1.Service, error) {
	parts := strings.Split(host, ".")
	if len(parts) < 2 {
		return nil, fmt.Errorf("%q does not name a Service and its namespace", host)
	}
	return s.services.Services(parts[1]).Get(parts[0])
}

func (s *Simulator) selectedPods(service *corev1.Service) ([]*corev1.Pod, error) {
	if len(service.Spec.Selector) == 0 {
		return nil, nil
	}
	return s.pods.Pods(service.Namespace).List(labels.SelectorFromSet(service.Spec.Selector))
}

func (s *Simulator) pickReplica(service *corev1.Service) (program, error) {
	pods, err := s.selectedPods(service)
	if err != nil {
		return nil, err
	}
	var ready []program
	for _, pod := range pods {
		if d, ok := s.programOf(cache.MetaObjectToName(pod)).(*istiod); ok && d.Ready() {
			ready = append(ready, d)
		}
	}
	if len(ready) == 0 {
		return nil, fmt.Errorf("no ready istiod behind Service %s", service.Name)
	}
	return ready[rand.IntN(len(ready))], nil
}

// pickEndpoint returns an address:port that the Service's EndpointSlices give for one of its ports.
func (s *Simulator) pickEndpoint(ctx context.Context, service *corev1.Service, port int) (string, error) {
	wanted, err := servicePort(service, port)
	if err != nil {
		return "", err
	}
	list, err := s.client.DiscoveryV1().EndpointSlices(service.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name})
	if err != nil {
		return "", err
	}
	var ready []string
	for _, slice := range list.Items {
		for _, target := range slice.Ports {
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(target.Name, "") == wanted.Name && ptr.Deref(endpoint.Conditions.Ready, true) {
					number := strconv.Itoa(int(ptr.Deref(target.Port, 0)))
					ready = append(ready, net.JoinHostPort(endpoint.Addresses[0], number))
				}
			}
		}
	}
	if len(ready) == 0 {
		return "", fmt.Errorf("no endpoint behind Service %s", service.Name)
	}
	return ready[rand.IntN(len(ready))], nil
}

func servicePort(service *corev1.Service, port int) (corev1.ServicePort, error) {
	for _, candidate := range service.Spec.Ports {
		if int(candidate.Port) == port {
			return candidate, nil
		}
	}
	return corev1.ServicePort{}, fmt.Errorf("Service %s has no port %d", service.Name, port)
}
