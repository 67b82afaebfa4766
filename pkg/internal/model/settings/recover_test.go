package settings

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// installedWith returns a mesh with those values, and two variables on istiod.
// Before 1.26, only the injector keeps values.
func installedWith(t *testing.T, values string, before126 bool) *meshtest.Builder {
	b := meshtest.Shop(t)
	for name, key := range map[string]string{"values-": "original-values", "istio-sidecar-injector-": "values"} {
		meshtest.Edit(b, snapshot.ConfigMaps, meshtest.IstioNamespace, name+meshtest.Old,
			func(c *corev1.ConfigMap) { c.Data[key] = values })
	}
	meshtest.Edit(b, snapshot.Deployments, meshtest.IstioNamespace, "istiod-"+meshtest.Old, func(d *appsv1.Deployment) {
		istiod := &d.Spec.Template.Spec.Containers[0]
		istiod.Env = append(istiod.Env, corev1.EnvVar{Name: "A", Value: "1"},
			corev1.EnvVar{Name: "PILOT_TRACE_SAMPLING", Value: "2"})
	})
	if before126 {
		b.Remove(snapshot.ConfigMaps.Resource, meshtest.IstioNamespace, "values-"+meshtest.Old)
	}
	return b
}

func TestRecover(t *testing.T) {
	const absent, env = "<nil>", "components.pilot.k8s.env"
	for name, c := range map[string]struct {
		values    string
		before126 bool
		sets      []string
		want      map[string]string
	}{
		"what ties it to the old revision is dropped": {
			values: `{"global":{"hub":"docker.io/istio","tag":"1.31.0","network":"east"},
				"revision":"1-31-0","revisionTags":["prod"]}`,
			want: map[string]string{"hub": absent, "tag": absent, "unvalidatedValues": "map[global:map[network:east]]",
				"meshConfig.trustDomain":                    "cluster.local",
				"meshConfig.defaultConfig.discoveryAddress": absent,
				env: "[map[name:A value:1] map[name:PILOT_TRACE_SAMPLING value:2]]"},
		},
		"a private hub": {
			values: `{"global":{"hub":"mirror.example/istio"}}`, want: map[string]string{"hub": "mirror.example/istio"},
		},
		"a distroless tag": {
			values: `{"global":{"tag":"1.31.0-distroless"}}`, want: map[string]string{"tag": "1.32.0-distroless"},
		},
		"before 1.26": {values: `{"global":{"network":"east"}}`, before126: true,
			want: map[string]string{"values": absent, "unvalidatedValues.global.network": "east"}},
		"--set wins over istiod's variables": {values: `{"pilot":{"env":{"A":"1"}}}`,
			sets: []string{"values.pilot.env.A=x", "values.pilot.traceSampling=5"},
			want: map[string]string{"values.pilot.env": "map[A:x]", env: "[]"}},
		"--set wins over the compatibility version": {values: `{"compatibilityVersion":"1.30"}`,
			sets: []string{"compatibilityVersion=1.31"},
			want: map[string]string{"compatibilityVersion": "1.31", "unvalidatedValues.compatibilityVersion": absent}},
		"--set wins before 1.26": {values: `{"global":{"network":"east","meshID":"m"}}`, before126: true,
			sets: []string{"values.global.network=west"},
			want: map[string]string{"values.global.network": "west", "unvalidatedValues.global": "map[meshID:m]"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := installedWith(t, c.values, c.before126).Mesh()
			o, gaps, err := recoverFrom(m, m.Revision(meshtest.Old), meshtest.NewVersion)
			if err == nil {
				o, err = withSets(o, c.sets)
			}
			if err != nil {
				t.Fatal(err)
			}
			for path, want := range c.want {
				if got, _ := o.Get(strings.Split("spec."+path, ".")...); fmt.Sprint(got) != want {
					t.Errorf("%s = %v, want %s", path, got, want)
				}
			}
			if strings.Contains(strings.Join(gaps, " "), "1.26") != c.before126 {
				t.Errorf("gaps: %q", gaps)
			}
		})
	}
}

func TestRecoverKeepsWhereNodeAgentsRun(t *testing.T) {
	b := meshtest.Shop(t).NodeAgents(meshtest.Old, meshtest.OldVersion)
	meshtest.Edit(b, snapshot.DaemonSets, meshtest.IstioNamespace, "ztunnel", func(d *appsv1.DaemonSet) {
		d.Spec.Template.Spec.NodeSelector = map[string]string{"pool": "mesh"}
	})
	m := b.Mesh()
	o, gaps, err := recoverFrom(m, m.Revision(meshtest.Old), meshtest.NewVersion)
	if err != nil {
		t.Fatal(err)
	}
	if pool := o.Text("spec", "components", "ztunnel", "k8s", "nodeSelector", "pool"); pool != "mesh" ||
		!installsCNI(o) {
		t.Errorf("recovered:\n%s", o.YAML())
	}
	if !strings.Contains(strings.Join(gaps, " "), "istio-cni-node") {
		t.Errorf("gaps: %q", gaps)
	}
}

func TestRecoverWithoutTheMeshConfigAsksForTheOverlay(t *testing.T) {
	m := meshtest.Shop(t).Remove(snapshot.ConfigMaps.Resource, meshtest.IstioNamespace, "istio-"+meshtest.Old).Mesh()
	if _, _, err := recoverFrom(m, m.Revision(meshtest.Old), meshtest.NewVersion); err == nil ||
		!strings.Contains(err.Error(), "-f FILE") {
		t.Errorf("got %v", err)
	}
}

func TestSettingsShowNoCredential(t *testing.T) {
	o, err := overlay.Parse([]overlay.File{{Name: "test", Data: []byte(`
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  hub: mirror.example/istio
  components: {pilot: {k8s: {env: [{name: TOKEN, value: hunter2}], replicaCount: 3}}}
  meshConfig:
    accessLogFile: /dev/stdout
    defaultConfig: {proxyMetadata: {PIN: "123456", LOGIN: SWORDFISH, DNS: "true"}}
    extensionProviders: [{name: authz, headers: {x-key: hunter2}}]
    outboundTrafficPolicy: {mode: REGISTRY_ONLY}
  values: {pilot: {env: {PASSWORD: 123456}}, global: {licenseKey: ABCDEF, caAddress: "me:hunter2@ca.example"}}
`)}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	const want = "components.pilot.k8s.env[TOKEN] components.pilot.k8s.replicaCount=3 hub=mirror.example/istio " +
		"meshConfig.accessLogFile=/dev/stdout " +
		"meshConfig.defaultConfig.proxyMetadata.DNS=true meshConfig.defaultConfig.proxyMetadata.LOGIN " +
		"meshConfig.defaultConfig.proxyMetadata.PIN " +
		"meshConfig.extensionProviders[authz] meshConfig.outboundTrafficPolicy.mode=REGISTRY_ONLY " +
		"values.global.caAddress values.global.licenseKey values.pilot.env.PASSWORD"
	if got := strings.Join(list(o), " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestRecoveredSettingsKeepReplicasAndImages(t *testing.T) {
	b := meshtest.Shop(t).YAML(`{apiVersion: v1, kind: ConfigMap,
		metadata: {namespace: istio-system, name: values-1-31-0},
  data: {original-values: '{"global": {"hub": "hub.example/istio", "tag": "1.31.0", "variant": "distroless"},
    "sidecarInjectorWebhook": {"enableNamespacesByDefault": true}}'}}`)
	meshtest.Edit(b, snapshot.Deployments, meshtest.IstioNamespace, "istiod-"+meshtest.Old,
		func(d *appsv1.Deployment) { *d.Spec.Replicas = 3 })
	m := b.Mesh()
	o, _, err := recoverFrom(m, m.Revision(meshtest.Old), meshtest.NewVersion)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"hub": "hub.example/istio", "tag": "<nil>", "unvalidatedValues.global.variant": "distroless",
		"unvalidatedValues.sidecarInjectorWebhook.enableNamespacesByDefault": "true",
	} {
		if got, _ := o.Get(strings.Split("spec."+path, ".")...); fmt.Sprint(got) != want {
			t.Errorf("%s = %v, want %s", path, got, want)
		}
	}
	if text := string(o.YAML()); !strings.Contains(text, "minReplicas: 3") {
		t.Errorf("the replicas are lost:\n%s", text)
	}
}
