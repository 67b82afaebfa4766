package xds

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestProxyIdentityNeverAsksForAWorkloadEntry(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: mesh.ProxyContainer,
			Args: []string{"proxy", "router", "--domain", "$(POD_NAMESPACE).svc.mesh.example"},
			Env: []corev1.EnvVar{
				{Name: "POD_NAMESPACE",
					ValueFrom: &corev1.EnvVarSource{
						FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"},
					}},
				{Name: "ISTIO_METAJSON_MORE", Value: `{"WORKLOAD_ENTRY": "vm", "TEAM": "cart"}`},
				{Name: "PROXY_CONFIG",
					Value: `{"proxyMetadata": {"ISTIO_META_AUTO_REGISTER_GROUP": "vms", ` +
						`"ISTIO_META_DNS_CAPTURE": "true"}}`},
			},
		}}},
	}
	p, err := newProxyIdentity(pod, place{name: "web-0", addresses: []string{"192.0.2.1"}},
		release.Version{Major: 1, Minor: 32}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if want := "router~192.0.2.1~web-0.shop~shop.svc.mesh.example"; p.node.Id != want {
		t.Errorf("id = %s, want %s", p.node.Id, want)
	}
	for key, want := range map[string]string{
		"WORKLOAD_ENTRY": "", "AUTO_REGISTER_GROUP": "", "TEAM": "cart", "DNS_CAPTURE": "true",
		"ISTIO_VERSION": "1.32.0",
	} {
		if got := p.node.Metadata.Fields[key].GetStringValue(); got != want {
			t.Errorf("%s = %q, want %q", key, got, want)
		}
	}
}

func TestOnlyIdenticalWorkloadsShare(t *testing.T) {
	workload := func(namespace, name string, labels map[string]string) *mesh.Workload {
		return &mesh.Workload{
			Ref: api.Object{Kind: "Deployment", Namespace: namespace, Name: name}, Role: mesh.RoleApp,
			Template: &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}},
		}
	}
	web := map[string]string{"app": "web"}
	workloads := []*mesh.Workload{
		workload("shop", "a", web), workload("shop", "b", web), workload("cart", "c", web),
		workload("shop", "d", map[string]string{"app": "web", "version": "v2"}), workload("shop", "e", nil),
		workload("shop", "f", nil),
	}
	names := func(exhaustive bool) (all []string) {
		for _, group := range groups(&mesh.Mesh{Snapshot: snapshot.New()}, workloads, exhaustive) {
			joined := ""
			for _, w := range group {
				joined += w.Ref.Name
			}
			all = append(all, joined)
		}
		return all
	}
	if diff := cmp.Diff([][]string{{"ab", "c", "d", "e", "f"}, {"a", "b", "c", "d", "e", "f"}},
		[][]string{names(false), names(true)}); diff != "" {
		t.Error(diff)
	}
}

// Istio reads both spellings of a protobuf field, and the camelCase one where both are given.
func TestProxySettingsAreReadInEitherSpelling(t *testing.T) {
	for name, c := range map[string]struct{ meshConfig, annotation string }{
		"camelCase":    {"defaultConfig: {statusPort: 1, proxyMetadata: {ISTIO_META_TEAM: cart}}", ""},
		"snake_case":   {"default_config: {status_port: 1, proxy_metadata: {ISTIO_META_TEAM: cart}}", ""},
		"annotation":   {"defaultConfig: {statusPort: 2}", "{status_port: 1, proxy_metadata: {ISTIO_META_TEAM: cart}}"},
		"both at once": {"", "{status_port: 2, statusPort: 1, proxyMetadata: {ISTIO_META_TEAM: cart}}"},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: mesh.ProxyContainer}}}}
		pod.Annotations = map[string]string{"proxy.istio.io/config": c.annotation}
		mounted := &mesh.Revision{MeshConfigMap: &corev1.ConfigMap{Data: map[string]string{"mesh": c.meshConfig}}}
		p, err := newProxyIdentity(pod, place{addresses: []string{"192.0.2.1"}}, release.Version{Major: 1, Minor: 32},
			mounted)
		if err != nil {
			t.Fatal(err)
		}
		settings := p.node.Metadata.Fields["PROXY_CONFIG"].GetStructValue().AsMap()
		if p.metadata["TEAM"] != "cart" || settings["statusPort"] != 1.0 || settings["status_port"] != nil {
			t.Errorf("%s: got %v", name, settings)
		}
	}
}

func TestGatewaysThatAskForAProxyGoThroughTheInjector(t *testing.T) {
	m := meshtest.Cluster(t).Revision("r", "1.17.8").IngressGateway("r").EastWestGateway("r").
		Namespace("shop", "istio.io/rev=r").KubeGateway("shop", "edge").Mesh()
	got := map[string]bool{}
	for _, w := range m.Meshed() {
		got[w.Ref.Name] = throughInjector(w)
	}
	want := map[string]bool{"istio-ingressgateway": false, "istio-eastwestgateway": true, "edge-istio": true}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
