package standin

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// shown returns the world of a mesh, and all that its twin is served of one kind.
func shown(b *meshtest.Builder, resource string) (*World, string) {
	w := New(b.Snapshot(), "istio-system")
	m := w.Mesh()
	var text strings.Builder
	for _, item := range w.Stores(m, Certificate{}, m.Revision(meshtest.Old))[0][resource].Items {
		text.Write(item.JSON)
	}
	return w, text.String()
}

func TestATwinIsShownNothingToFetchAndNoSecret(t *testing.T) {
	for _, c := range []struct{ resource, object, has, lacks, standIn string }{
		{
			"requestauthentications.security.istio.io", `{apiVersion: security.istio.io/v1, kind: RequestAuthentication,
			metadata: {name: a, namespace: shop}, spec: {jwtRules: [{issuer: a, jwksUri: "https://keys.example"}]}}`,
			`"jwks":`, "keys.example", "key set",
		},
		{
			"secrets", `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: a, namespace: shop},
			spec: {gatewayClassName: istio, listeners: [{name: a, port: 1, tls: {certificateRefs: [{name: edge}]}}]}}`,
			`"name":"edge"`, "cacerts", "Secret shop/edge",
		},
		{
			"pods", `{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop},
			spec: {containers: [{name: a, ports: [{containerPort: 4711}], env: [{name: A, value: hunter2}]}]}}`,
			"4711", "hunter2", "",
		},
	} {
		w, got := shown(meshtest.Shop(t).YAML(strings.ReplaceAll(c.object, "\t", " ")), c.resource)
		if !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) ||
			!strings.Contains(strings.Join(w.StandIns, " "), c.standIn) {
			t.Errorf("%s: served %s, with stand-ins %q", c.resource, got, w.StandIns)
		}
	}
}

func TestWhatATwinCannotModelIsUnknown(t *testing.T) {
	istiod := func(change func(*corev1.Container)) func(*meshtest.Builder) {
		return func(b *meshtest.Builder) {
			meshtest.Edit(b, snapshot.Deployments, "istio-system", "istiod-"+meshtest.Old, func(d *appsv1.Deployment) {
				change(&d.Spec.Template.Spec.Containers[0])
			})
		}
	}
	for want, spoil := range map[string]func(*meshtest.Builder){
		"":                    func(*meshtest.Builder) {},
		"EnvoyFilter":         func(b *meshtest.Builder) { b.Unseen(snapshot.EnvoyFilters.Resource) },
		"--meshConfig":        istiod(func(c *corev1.Container) { c.Args = []string{"--meshConfig", "/a"} }),
		"ConfigMap or Secret": istiod(func(c *corev1.Container) { c.EnvFrom = make([]corev1.EnvFromSource, 1) }),
		"takes mesh config from it": istiod(func(c *corev1.Container) {
			c.Env = append(c.Env, corev1.EnvVar{Name: "SHARED_MESH_CONFIG", Value: "shared"})
		}),
		"configSources": func(b *meshtest.Builder) {
			meshtest.Edit(b, snapshot.ConfigMaps, "istio-system", "istio-"+meshtest.Old, func(c *corev1.ConfigMap) {
				c.Data = map[string]string{"mesh": "configSources: [{address: 'xds://config.example:15010'}]"}
			})
		},
		"no cluster would take it": func(b *meshtest.Builder) {
			b.YAML(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: a, namespace: shop},` +
				` spec: {rules: [{timeouts: soon}]}}`)
		},
	} {
		b := meshtest.Shop(t)
		spoil(b)
		w, configMaps := shown(b, "configmaps")
		m := w.Mesh()
		w.Launch(m.Revision(meshtest.Old))
		w.CheckInput(m, m.Revision(meshtest.Old), m.Revision(meshtest.Old))
		if got := fmt.Sprint(w.Unknown); (want == "") != (len(w.Unknown) == 0) || !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
		if strings.Contains(configMaps, "config.example") {
			t.Errorf("the twin is told where to connect: %s", configMaps)
		}
	}
}

func TestADeploymentCannotLeadATwinOutward(t *testing.T) {
	d := &appsv1.Deployment{}
	d.Spec.Template.Spec.Containers = []corev1.Container{
		{
			Name: "discovery",
			Args: []string{
				"discovery",
				"--domain",
				"corp.local",
				"--kubeconfig=/a",
				"--log_target",
				"/b",
				"--httpAddr=:80",
			},
			Env: []corev1.EnvVar{
				{Name: "LD_PRELOAD", Value: "/c"}, {Name: "https_proxy", Value: "d"}, {Name: "KUBECONFIG", Value: "/e"},
				{Name: "PILOT_ENABLE_AMBIENT", Value: "true"},
			},
		},
	}
	got := New(snapshot.New(), "istio-system").Launch(&mesh.Revision{Name: "a", Deployment: d})
	if diff := cmp.Diff(Launch{
		Args: []string{"--domain=corp.local"}, Domain: "corp.local",
		Env: map[string]string{"PILOT_ENABLE_AMBIENT": "true", "POD_NAMESPACE": "istio-system", "REVISION": "a"},
	}, got); diff != "" {
		t.Error(diff)
	}
}

// schema is as much of a CRD's as tells its defaults.
type schema struct {
	Default    any
	Properties map[string]*schema
	Items      *schema
}

// bare returns a value with every object and list of a schema that leads to a default, and the value with those set.
func (s *schema) bare() (without, with any) {
	if s.Items != nil {
		if without, with = s.Items.bare(); with != nil {
			return []any{without}, []any{with}
		}
		return nil, nil
	}
	objects := [2]map[string]any{{}, {}}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if without, with := s.Properties[name].bare(); with != nil {
			objects[0][name], objects[1][name] = without, with
		} else if value := s.Properties[name].Default; value != nil {
			objects[1][name] = value
		}
	}
	if len(objects[1]) == 0 {
		return nil, nil
	}
	return objects[0], objects[1]
}

func TestDefaultsAreThoseOfTheGatewayAPIsCRDs(t *testing.T) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").
		Output()
	if err != nil {
		t.Fatal(err)
	}
	crds := os.DirFS(filepath.Join(strings.TrimSpace(string(dir)), "config", "crd", "standard"))
	for _, plural := range []string{"gateways", "httproutes", "grpcroutes", "tlsroutes", "listenersets"} {
		var crd struct {
			Spec struct {
				Names    struct{ Kind string }
				Versions []struct {
					Schema struct{ OpenAPIV3Schema schema }
				}
			}
		}
		text, err := fs.ReadFile(crds, "gateway.networking.k8s.io_"+plural+".yaml")
		if err != nil || yaml.Unmarshal(text, &crd) != nil {
			t.Fatalf("reading the CRD of %s: %v", plural, err)
		}
		without, want := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].bare()
		var got any
		_ = json.Unmarshal(encode(without), &got)
		applyGatewayDefaults(crd.Spec.Names.Kind, got)
		if diff := cmp.Diff(want, got); diff != "" || want == nil {
			t.Errorf("%s (-want +got):\n%s", plural, diff)
		}
	}
}
