package xds

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestTheAnswerShowsMissedServices(t *testing.T) {
	m := meshtest.Shop(t).YAML(`{apiVersion: v1, kind: Service, metadata: {name: idle, namespace: shop},
  spec: {selector: {app: idle}, ports: [{port: 80, targetPort: 8080}]}}`).Mesh()
	answer := func(name string) *envoy.Config {
		if strings.Contains(name, "|") {
			return envoy.NewConfig([]*envoy.Resource{{Type: envoy.Cluster, Name: name}})
		}
		return envoy.NewConfig([]*envoy.Resource{{Type: envoy.Listener, Name: name}})
	}
	for _, c := range []struct {
		role                   mesh.Role
		app, version, old, new string
		want                   [2]bool
	}{
		{mesh.RoleApp, "idle", "1.31.0", "virtualInbound", "inbound|8080||", [2]bool{true, false}},
		{mesh.RoleApp, "idle", "1.29.0", "virtualInbound", "virtualInbound", [2]bool{true, true}},
		{mesh.RoleApp, "idle", "1.29.0", "inbound|8080||", "inbound|8080||", [2]bool{}},
		{mesh.RoleApp, "nightly", "1.29.0", "virtualInbound", "virtualInbound", [2]bool{}},
		{mesh.RoleInjectedGateway, "idle", "1.29.0", "0.0.0.0_8080", "0.0.0.0_80", [2]bool{false, true}},
		{mesh.RoleInjectedGateway, "idle", "1.29.0", "0.0.0.0_8080", "none", [2]bool{}},
		{mesh.RoleKubeGateway, "idle", "1.30.3", "none", "none", [2]bool{true, true}},
		{mesh.RoleKubeGateway, "idle", "1.31.0", "none", "none", [2]bool{}},
		{mesh.RoleWaypoint, "idle", "1.31.0", "main_internal", "inbound-vip|80|http|a", [2]bool{true, false}},
	} {
		version, err := release.Parse(c.version)
		if err != nil {
			t.Fatal(err)
		}
		w := &mesh.Workload{Ref: api.Object{Namespace: "shop"}, Role: c.role, Template: &corev1.PodTemplateSpec{}}
		if got := missesServices(m, w, labels.Set{"app": c.app}, [2]release.Version{version, version},
			[2]*envoy.Config{answer(c.old), answer(c.new)}); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestOnlyConfigByPortStopsTheGate(t *testing.T) {
	const patch = "configPatches: [{applyTo: HTTP_FILTER, match: {context: SIDECAR_INBOUND, " +
		"listener: {portNumber: 1}}}]"
	for _, c := range []struct{ group, kind, byPort, harmless string }{
		{"networking", "EnvoyFilter", patch, strings.Replace(patch, "portNumber: 1", "", 1)},
		{"networking", "EnvoyFilter", patch, strings.Replace(patch, "INBOUND", "OUTBOUND", 1)},
		{"networking", "EnvoyFilter", patch, patch + ", workloadSelector: {labels: {app: other}}"},
		{"networking", "Sidecar", "ingress: [{port: {number: 1}}]", "egress: [{hosts: [./*]}]"},
		{"security", "PeerAuthentication", "portLevelMtls: {1: {mode: STRICT}}", "mtls: {mode: STRICT}"},
		{"extensions", "WasmPlugin", "match: [{ports: [{number: 1}]}]", "match: [{mode: SERVER}]"},
		{"extensions", "TrafficExtension", "match: [{ports: [{number: 1}]}]", "match: [{mode: SERVER}]"},
	} {
		for spec, want := range map[string]string{c.byPort: c.kind, c.harmless: ""} {
			s := meshtest.Shop(t).YAML("{apiVersion: " + c.group + ".istio.io/v1, kind: " + c.kind +
				", metadata: {name: a, namespace: shop}, spec: {" + spec + "}}").Snapshot()
			if got := configByPort(s, []string{"shop"}, labels.Set{"app": "idle"}); got.Kind != want {
				t.Errorf("%s %s: got %v", c.kind, spec, got)
			}
		}
	}
	unseen := meshtest.Shop(t).Unseen(snapshot.EnvoyFilters.Resource).Snapshot()
	if got := configByPort(unseen, nil, nil); got.Kind != "EnvoyFilter" {
		t.Errorf("EnvoyFilters that cannot be read: got %v", got)
	}
}
