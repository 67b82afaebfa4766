package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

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
	for _, mount := range podspec.Proxy(pod).VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if mount.MountPath != meshMountPath || volume.Name != mount.Name || volume.ConfigMap == nil {
				continue
			}
			configMaps := s.client.CoreV1().ConfigMaps(pod.Namespace)
			configMap, err := configMaps.Get(s.lifetime, volume.ConfigMap.Name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return "", nil
			}
			if err != nil {
				return "", err
			}
			return configMap.Data["mesh"], nil
		}
	}
	return "", nil
}

// locateIstiod does for a proxy what DNS and kube-proxy would: it picks a ready replica behind address.
func (s *Simulator) locateIstiod(ctx context.Context, client *corev1.Pod, address string) (proxy.Server, error) {
	host, _, _ := splitAddress(address)
	replica, err := s.pickReplica(host)
	if err != nil {
		return proxy.Server{}, err
	}
	if plaintext, ok := replica.Address(plaintextXDSPort); ok {
		return proxy.Server{Address: plaintext}, nil
	}
	secure, ok := replica.Address(secureXDSPort)
	if !ok {
		return proxy.Server{}, fmt.Errorf("%s has no xDS port open", host)
	}
	roots, err := s.meshRoots(ctx, client.Namespace)
	if err != nil {
		return proxy.Server{}, err
	}
	token, err := s.client.CoreV1().ServiceAccounts(client.Namespace).CreateToken(ctx, client.Spec.ServiceAccountName,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			Audiences: []string{"istio-ca"},
			BoundObjectRef: &authenticationv1.BoundObjectReference{
				APIVersion: "v1", Kind: "Pod", Name: client.Name, UID: client.UID,
			},
		}}, metav1.CreateOptions{})
	if err != nil {
		return proxy.Server{}, err
	}
	config := &tls.Config{RootCAs: roots, ServerName: host, MinVersion: tls.VersionTLS12}
	return proxy.Server{Address: secure, TLS: config, Token: token.Status.Token}, nil
}

func (s *Simulator) pickReplica(host string) (program, error) {
	service, err := s.serviceNamed(host)
	if err == nil && service.Spec.Type == corev1.ServiceTypeExternalName {
		service, err = s.serviceNamed(service.Spec.ExternalName)
	}
	if err != nil {
		return nil, err
	}
	pods, err := s.pods.Pods(service.Namespace).List(labels.SelectorFromSet(service.Spec.Selector))
	if err != nil {
		return nil, err
	}
	var ready []program
	for _, pod := range pods {
		if d, ok := s.programOf(cache.MetaObjectToName(pod)).(*istiod); ok && d.Ready() {
			ready = append(ready, d)
		}
	}
	if len(ready) == 0 || len(service.Spec.Selector) == 0 {
		return nil, fmt.Errorf("no ready istiod behind %s", host)
	}
	return ready[rand.IntN(len(ready))], nil
}

func (s *Simulator) serviceNamed(host string) (*corev1.Service, error) {
	parts := strings.Split(host, ".")
	if len(parts) < 2 {
		return nil, fmt.Errorf("%q does not name a Service and its namespace", host)
	}
	return s.services.Services(parts[1]).Get(parts[0])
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
