package meshtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// EastWest names the gateway that Expose adds.
const EastWest = "istio-eastwestgateway"

// Site is what Istio's multicluster guides have a cluster installed with. The zero value is a mesh by itself.
type Site struct {
	Name, MeshID  string
	ServesRemotes bool
	// PrimaryAddress makes it a remote, and Primaries is then the annotation that names whom it accepts.
	PrimaryAddress, Primaries string
}

// AddressOf returns the address of a cluster's east-west gateway.
func AddressOf(name string) string { return name + ".example.com" }

// Remote reports whether its istiods run elsewhere.
func (s Site) Remote() bool { return s.PrimaryAddress != "" }

func (s Site) network() string { return "net-" + s.Name }

func (s Site) injectionPath() string {
	if !s.Remote() {
		return "/inject"
	}
	return "/inject/cluster/" + s.Name + "/net/" + s.network()
}

// Values returns the install values that say so.
func (s Site) Values() map[string]any {
	if s.Name == "" {
		return nil
	}
	global := map[string]any{
		"meshID": s.MeshID, "network": s.network(), "multiCluster": map[string]any{"clusterName": s.Name},
	}
	values := map[string]any{"global": global}
	if s.ServesRemotes {
		global["externalIstiod"] = true
	}
	if s.Remote() {
		global["remotePilotAddress"] = s.PrimaryAddress
		values["istiodRemote"] = map[string]any{"enabled": true, "injectionPath": s.injectionPath()}
	}
	return values
}

func (s Site) proxyConfig() string {
	if s.MeshID == "" {
		return ""
	}
	return "  meshId: " + s.MeshID + "\n"
}

func (s Site) env() (env []corev1.EnvVar) {
	if s.Name != "" {
		env = append(env, corev1.EnvVar{Name: "CLUSTER_ID", Value: s.Name})
	}
	if s.ServesRemotes {
		env = append(env, corev1.EnvVar{Name: "EXTERNAL_ISTIOD", Value: "true"})
	}
	return env
}

// Member returns one cluster of several on revision Old, with its east-west gateway and Deployment shop/web.
// Its context is its name.
func Member(t testing.TB, site Site) *Builder {
	b := Cluster(t).Named(site.Name).At(site).Revision(Old, OldVersion).Tag(mesh.Default, Old).Expose(Old)
	if site.ServesRemotes {
		b.Route("istiod-vs-"+Old, Old, "")
	}
	return b.Namespace("shop", "istio-injection=enabled").Deployment("shop", "web")
}

// Named sets the context by which the cluster is given.
func (b *Builder) Named(context string) *Builder {
	b.snapshot.Cluster = context
	return b
}

// At makes later revisions and tags those of one cluster of several.
func (b *Builder) At(site Site) *Builder {
	if b.site = site; site.Name == "" {
		return b
	}
	Edit(b, snapshot.Namespaces, "", IstioNamespace, func(n *corev1.Namespace) {
		if n.Labels[mesh.NetworkLabel] = site.network(); site.Primaries != "" {
			n.Annotations = pairs("topology.istio.io/controlPlaneClusters=" + site.Primaries)
		}
	})
	return b
}

// Site returns what At was given.
func (b *Builder) Site() Site { return b.site }

func (b *Builder) withSiteValues(text string) string {
	own := b.site.Values()
	if own == nil {
		return text
	}
	var values map[string]any
	b.check(json.Unmarshal([]byte(text), &values))
	maps.Copy(own["global"].(map[string]any), values["global"].(map[string]any))
	maps.Copy(values, own)
	encoded, err := json.Marshal(values)
	b.check(err)
	return string(encoded)
}

// Expose adds the east-west gateway of Istio's guides with its Service, as istioctl installs them.
func (b *Builder) Expose(revision string) *Builder {
	marks := []string{"istio=eastwestgateway", mesh.NetworkLabel + "=" + b.site.network()}
	owner := append(b.ownerLabels(revision, "IngressGateways"), marks...)
	b.Put(snapshot.Services.Resource, &corev1.Service{
		ObjectMeta: meta(IstioNamespace, EastWest, owner...),
		Spec: corev1.ServiceSpec{
			Selector: pairs("app=" + EastWest), ExternalIPs: []string{AddressOf(b.site.Name)},
			Ports: []corev1.ServicePort{{Name: "tls", Port: 15443}},
		},
	})
	if revision != mesh.Default {
		marks = append(marks, mesh.RevisionLabel+"="+revision)
	}
	return b.InjectedGateway(IstioNamespace, EastWest, Labels(owner...), PodLabels(marks...))
}

// Route adds the VirtualService of samples/multicluster/expose-istiod-rev.yaml.tmpl.
// With an SNI host of "*", it is that of expose-istiod.yaml.
func (b *Builder) Route(name, revision, sniHost string) *Builder {
	service := mesh.Suffixed("istiod", revision) + "." + IstioNamespace + ".svc"
	return b.YAML(fmt.Sprintf(`
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {namespace: %s, name: %s}
spec:
  gateways: [istiod-gateway]
  hosts: ["*"]
  tls:
  - match: [{port: 15012, sniHosts: [%[3]q]}]
    route: [{destination: {host: %[4]s.cluster.local, port: {number: 15012}}}]
  - match: [{port: 15017, sniHosts: [%[3]q]}]
    route: [{destination: {host: %[4]s.cluster.local, port: {number: 443}}}]
`, IstioNamespace, name, cmp.Or(sniHost, service), service))
}
