package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/podspec"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/proxy"
)

const (
	secureXDSPort = 15012
	meshMountPath = "/etc/istio/config"
)

func (s *Simulator) newProxy(pod *corev1.Pod) (program, error) {
	mesh, err := s.mountedMeshConfig(pod)
	if err != nil {
		return nil, err
	}
	return proxy.New(proxy.Options{
		Pod:        pod,
		MeshConfig: mesh,
		Log:        s.log.With("pod", pod.Namespace+"/"+pod.Name),
		Locate: func(ctx context.Context, address string) (proxy.Server, error) {
			return s.locateIstiod(ctx, pod, address)
		},
	})
}

// mountedMeshConfig returns the mesh configuration that istioctl's gateways mount, if any.
func (s *Simulator) mountedMeshConfig(pod *corev1.Pod) (string, error) {
	source := podspec.Mounted(pod, podspec.Proxy(pod), meshMountPath).ConfigMap
	if source == nil {
		return "", nil
	}
	configMap, err := s.client.CoreV1().ConfigMaps(pod.Namespace).Get(s.lifetime, source.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return configMap.Data["mesh"], nil
}

// locateIstiod does for a proxy what DNS and kube-proxy would: it picks a ready replica behind address,
// or an endpoint of a Service that selects no pods, as a remote cluster's does.
func (s *Simulator) locateIstiod(ctx context.Context, client *corev1.Pod, address string) (proxy.Server, error) {
	host, port, _ := splitAddress(address)
	service, err := s.resolve(host)
	if err != nil {
		return proxy.Server{}, err
	}
	if len(service.Spec.Selector) == 0 {
		endpoint, err := s.pickEndpoint(ctx, service, port)
		if err != nil {
			return proxy.Server{}, err
		}
		return s.secureServer(ctx, client, host, func() (net.Conn, error) { return s.dialCluster(endpoint) })
	}
	replica, err := s.pickReplica(service)
	if err != nil {
		return proxy.Server{}, err
	}
	// Only a verified identity may register a machine.
	if _, open := replica.Address(plaintextXDSPort); open && !isMachine(client) {
		return proxy.Server{Dial: func() (net.Conn, error) { return dialPod(replica, plaintextXDSPort) }}, nil
	}
	return s.secureServer(ctx, client, host, func() (net.Conn, error) { return dialPod(replica, secureXDSPort) })
}

// secureServer adds what the agent brings to port 15012: the mesh's roots and a token of its service account.
func (s *Simulator) secureServer(
	ctx context.Context, client *corev1.Pod, host string, dial func() (net.Conn, error),
) (proxy.Server, error) {
	roots, err := s.meshRoots(ctx, client.Namespace)
	if err != nil {
		return proxy.Server{}, err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{"istio-ca"}}}
	if !isMachine(client) {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{
			APIVersion: "v1", Kind: "Pod", Name: client.Name, UID: client.UID,
		}
	}
	accounts := s.client.CoreV1().ServiceAccounts(client.Namespace)
	token, err := accounts.CreateToken(ctx, client.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return proxy.Server{}, err
	}
	config := &tls.Config{RootCAs: roots, ServerName: host, MinVersion: tls.VersionTLS12}
	return proxy.Server{Dial: dial, TLS: config, Token: token.Status.Token}, nil
}

func (s *Simulator) meshRoots(ctx context.Context, namespace string) (*x509.CertPool, error) {
	configMap, err := s.client.CoreV1().ConfigMaps(namespace).Get(ctx, "istio-ca-root-cert", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(configMap.Data["root-cert.pem"])) {
		return nil, errors.New("istio-ca-root-cert holds no certificate")
	}
	return roots, nil
}
