package node

import (
	"context"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/proxy"
)

// Machine is what the files on a VM tell its agent.
type Machine struct {
	Name, Namespace, ServiceAccount, Address, Version string
	// Istiod is the host name of the control plane. Gateway, if set, is its address in the hosts file.
	Istiod, Gateway string
	// Metadata holds the ISTIO_META_ variables, without that prefix.
	Metadata map[string]string
}

// StartMachine runs a proxy that has no pod, until stop or the end of the lab. ready closes with its first config.
func (s *Simulator) StartMachine(m Machine) (ready <-chan struct{}, stop func(), err error) {
	pod := m.asPod()
	running, err := proxy.New(proxy.Options{
		Pod: pod,
		Log: s.log.With("machine", m.Namespace+"/"+m.Name),
		Locate: func(ctx context.Context, address string) (proxy.Server, error) {
			if m.Gateway == "" {
				return s.locateIstiod(ctx, pod, address)
			}
			gateway := net.JoinHostPort(m.Gateway, strconv.Itoa(secureXDSPort))
			return s.secureServer(ctx, pod, m.Istiod, func() (net.Conn, error) { return s.dialCluster(gateway) })
		},
	})
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(s.lifetime)
	configured, stopped := make(chan struct{}), make(chan struct{})
	s.tasks.Go(func() {
		defer close(stopped)
		running.Run(ctx, func() { close(configured) })
	})
	return configured, func() { cancel(); <-stopped }, nil
}

// asPod describes the machine in the form that a proxy reads. The API server never sees this pod.
func (m Machine) asPod() *corev1.Pod {
	env := []corev1.EnvVar{
		{Name: "PROXY_CONFIG", Value: "discoveryAddress: " + net.JoinHostPort(m.Istiod, strconv.Itoa(secureXDSPort))},
		{Name: "ISTIO_META_ISTIO_VERSION", Value: m.Version},
	}
	for key, value := range m.Metadata {
		if value != "" {
			env = append(env, corev1.EnvVar{Name: "ISTIO_META_" + key, Value: value})
		}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: m.Name, Namespace: m.Namespace, CreationTimestamp: now()},
		Spec: corev1.PodSpec{
			ServiceAccountName: m.ServiceAccount,
			Containers: []corev1.Container{
				{Image: "istio-sidecar:" + m.Version, Args: []string{"proxy", "sidecar"}, Env: env},
			},
		},
		Status: corev1.PodStatus{PodIP: m.Address},
	}
}

func isMachine(pod *corev1.Pod) bool { return pod.UID == "" }
