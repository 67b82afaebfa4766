package clusters_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestMachinesThatMayNeedTheOldRevision(t *testing.T) {
	const old, next = meshtest.Old, meshtest.New
	entry := func(annotations, spec string) string {
		return fmt.Sprintf("{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, spec: {%s},\n"+
			" metadata: {namespace: shop, name: vm, annotations: {%s}}}\n---\n", spec, annotations)
	}
	registered := func(istiod, more string) string {
		return entry("istio.io/autoRegistrationGroup: legacy, istio.io/workloadController: "+istiod+
			"-5d9c7b8f6d-x2x7k"+more, "address: 192.0.2.1")
	}
	proxy := func(revision string) []clusters.Proxy {
		return []clusters.Proxy{{Name: "vm", Namespace: "shop", Revision: revision, Addresses: []string{"192.0.2.1"}}}
	}
	const (
		group   = "{apiVersion: networking.istio.io/v1, kind: WorkloadGroup, metadata: {namespace: shop, name: legacy}}"
		stopped = ", istio.io/disconnectedAt: then"
		meshed  = "address: 192.0.2.1, serviceAccount: legacy"
	)
	for name, c := range map[string]struct {
		objects string
		proxies []clusters.Proxy
		behind  []string
	}{
		"registered on the old one": {registered("istiod-"+old, "") + group, nil,
			[]string{"WorkloadEntry", "WorkloadGroup"}},
		"registered on the new one":    {registered("istiod-"+next, "") + group, nil, nil},
		"stopped on the old one":       {registered("istiod-"+old, stopped), nil, []string{"WorkloadEntry"}},
		"stopped on the new one":       {registered("istiod-"+next, stopped), nil, nil},
		"on one without a revision":    {registered("istiod", ""), nil, nil},
		"its proxy outranks the entry": {registered("istiod-"+old, stopped), proxy(next), nil},
		"a group without machines":     {group, nil, []string{"WorkloadGroup"}},
		"static, and not connected":    {entry("", meshed), nil, []string{"WorkloadEntry"}},
		"static, on the old one":       {entry("", meshed), proxy(old), []string{"WorkloadEntry"}},
		"static, on the new one":       {entry("", meshed), proxy(next), nil},
		"one address, on both": {
			entry("", meshed), append(proxy(next), proxy(old)...), []string{"WorkloadEntry"},
		},
		"static, without a proxy":  {entry("", "address: 192.0.2.1"), nil, nil},
		"with mutual TLS off":      {entry("", meshed+", labels: {security.istio.io/tlsMode: disabled}"), nil, nil},
		"a proxy without an entry": {"", proxy(old), []string{"Proxy"}},
	} {
		var behind []string
		for _, machine := range clusters.Machines(meshtest.Shop(t).YAML(c.objects).Mesh(), c.proxies) {
			if clusters.Behind(machine, old) != "" {
				behind = append(behind, machine.Kind)
			}
		}
		if !slices.Equal(behind, c.behind) {
			t.Errorf("%s: %v are behind, want %v", name, behind, c.behind)
		}
	}
}

func TestARemoteHasMachinesOfItsOwn(t *testing.T) {
	entry := func(name string) string {
		return "{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, metadata: {namespace: shop, name: " + name +
			"}, spec: {address: 192.0.2.1, serviceAccount: legacy}}"
	}
	primary := meshtest.Member(t, meshtest.Site{Name: "east", ServesRemotes: true}).YAML(entry("eastern")).Mesh()
	remote := meshtest.Member(t, meshtest.Site{Name: "west", PrimaryAddress: meshtest.AddressOf("east")}).
		YAML(entry("western")).Mesh()
	for name, m := range map[string]*mesh.Mesh{"alone": remote, "with its primary": remote.ServedBy(primary)} {
		if got := clusters.Machines(m, nil); len(got) != 1 || got[0].Name != "western" {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
