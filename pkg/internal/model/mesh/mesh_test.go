package mesh_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const oldRev, newRev, system = meshtest.Old, meshtest.New, meshtest.IstioNamespace

func both(t *testing.T) *meshtest.Builder {
	return meshtest.Shop(t).Revision(newRev, meshtest.NewVersion)
}

func workload(t *testing.T, b *meshtest.Builder, name string) *mesh.Workload {
	t.Helper()
	for _, w := range b.Mesh().Workloads {
		if w.Ref.Name == name {
			return w
		}
	}
	t.Fatalf("no workload %s", name)
	return nil
}

func TestBuild(t *testing.T) {
	m, err := mesh.Build(both(t).InjectedGateway("shop", "egress").KubeGateway("shop", "edge").CronJob("stock",
		"count").Snapshot(), "")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range m.Revisions {
		got = append(got, fmt.Sprintln(r.Name, r.Version, r.Installer, r.Injector.Name, r.Service.Name,
			r.MeshConfigMap.Name, len(r.ReadyPods())))
	}
	for _, tag := range m.Tags {
		got = append(got, fmt.Sprintln(tag.Name, tag.Revision, tag.Service != nil, tag.Validator != nil))
	}
	for _, w := range m.Meshed() {
		got = append(got, fmt.Sprintln(w.Ref, w.Role, w.Proxies()))
	}
	got = append(got, fmt.Sprintln(m.Gateways[0].Ref(), m.Gateways[0].Owner, m.Gateways[0].Workload.Ref))
	want := `1-31-0 1.31.0 istioctl istio-sidecar-injector-1-31-0 istiod-1-31-0 istio-1-31-0 1
1-32-0 1.32.0 istioctl istio-sidecar-injector-1-32-0 istiod-1-32-0 istio-1-32-0 1
default 1-31-0 true true
stable 1-31-0 true false
Deployment istio-system/istio-ingressgateway istioctl map[1-31-0:1]
Deployment payments/api app map[1-31-0:1]
Deployment shop/edge-istio gateway-api map[1-31-0:1]
Deployment shop/egress injected map[1-31-0:1]
Deployment shop/web app map[1-31-0:2]
CronJob stock/count app map[]
Deployment stock/db app map[1-31-0:1]
Gateway shop/edge 1-31-0 Deployment shop/edge-istio
`
	if diff := cmp.Diff(want, strings.Join(got, "")); diff != "" {
		t.Error(diff)
	}
}

func TestRequireIstio(t *testing.T) {
	if err := meshtest.Cluster(t).Mesh().RequireIstio(); !errors.Is(err, mesh.ErrNoIstio) {
		t.Errorf("got %v", err)
	}
	m, _ := mesh.Build(meshtest.Shop(t).Snapshot(), "elsewhere")
	if err := m.RequireIstio(); err == nil || !strings.Contains(err.Error(), "--istio-namespace istio-system") {
		t.Errorf("got %v", err)
	}
}

func TestWhoInjects(t *testing.T) {
	const askNew, optIn = "istio.io/rev=" + newRev, "sidecar.istio.io/inject=true"
	for _, c := range []struct{ namespace, pod, want string }{
		{"istio-injection=enabled", "sidecar.istio.io/inject=false", ""},
		{"istio-injection=enabled " + askNew, askNew, oldRev},
		{"istio-injection=disabled " + askNew, optIn, ""},
		{"istio.io/rev=stable", askNew, oldRev},
		{"istio.io/rev=gone", askNew, ""},
		{askNew, "", newRev},
		{"", askNew, newRev},
		{"", optIn, oldRev},
		{"", "", ""},
	} {
		b := both(t).Namespace("n", strings.Fields(c.namespace)...).Deployment("n", "probe",
			meshtest.PodLabels(strings.Fields(c.pod)...))
		if got := workload(t, b, "probe").Injection; got.Revision != c.want || len(got.Called) > 1 {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestIstiodCanDecline(t *testing.T) {
	for config, c := range map[string]struct {
		option  meshtest.Option
		injects bool
	}{
		"policy: enabled":    {meshtest.Template(func(p *corev1.PodTemplateSpec) { p.Spec.HostNetwork = true }), false},
		"{}":                 {meshtest.PodAnnotations("sidecar.istio.io/inject=false"), false},
		"policy: disabled":   {meshtest.PodLabels(), false},
		"{policy: disabled}": {meshtest.PodLabels("sidecar.istio.io/inject=true"), true},
		"neverInjectSelector: [{matchLabels: {a: b}}]":                      {meshtest.PodLabels("a=b"), false},
		"{policy: disabled, alwaysInjectSelector: [{matchLabels: {a: b}}]}": {meshtest.PodLabels("a=b"), true},
	} {
		b := meshtest.Shop(t)
		meshtest.Edit(b, snapshot.ConfigMaps, system, "istio-sidecar-injector-"+oldRev,
			func(c *corev1.ConfigMap) { c.Data["config"] = config })
		if got := workload(t, b.Deployment("shop", "probe", c.option),
			"probe").Injection; (got.Revision != "") != c.injects || len(got.Called) != 1 {
			t.Errorf("%s: got %+v", config, got)
		}
	}
}

func TestGatewayOwner(t *testing.T) {
	routing := both(t).Namespace("n", "istio.io/rev="+newRev, "istio-injection=enabled").Mesh().Routing
	for _, c := range [][3]string{
		{"n", "", newRev}, {"n", "stable", oldRev}, {"n", "gone", ""}, {"payments", "", oldRev},
	} {
		if got := routing.GatewayOwner(c[0], c[1]); got != c[2] {
			t.Errorf("%q: got %q", c, got)
		}
	}
}

func TestRoutingCloneIsApart(t *testing.T) {
	routing := both(t).Mesh().Routing
	clone := routing.Clone()
	clone.SetNamespaceLabels("payments", mesh.Naming(newRev))
	if clone.NamespaceInjector("payments").Revision != newRev ||
		routing.NamespaceInjector("payments").Revision != oldRev {
		t.Error("relabelling must change the clone, and only that")
	}
}

func TestRevisionOf(t *testing.T) {
	for _, c := range []struct{ image, key, annotation, want string }{
		{"proxy", "istio.io/rev", "a", "a"},
		{"proxy", "sidecar.istio.io/status", `{"revision":"b"}`, "b"},
		{"proxy", "sidecar.istio.io/status", "{}", "default"},
		{"proxy", "other", "", "label"},
		{"auto", "istio.io/rev", "a", ""},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Labels: map[string]string{"istio.io/rev": "label"}, Annotations: map[string]string{c.key: c.annotation},
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: mesh.ProxyContainer, Image: c.image}}},
		}
		if got := mesh.RevisionOf(pod); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestProgressGoesByPods(t *testing.T) {
	b := both(t).Tag("stable", newRev)
	check := func(want mesh.Progress, moved bool) {
		t.Helper()
		if got := workload(t, b, "web").Progress(newRev); got != want || got.Moved() != moved {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	check(mesh.Progress{Wanted: 2, Stale: 2}, false)
	b.Deployment("shop", "web", meshtest.Replicas(2), meshtest.NotReady())
	check(mesh.Progress{Wanted: 2, Started: 2}, false)
	b.Restart("shop", "web")
	check(mesh.Progress{Wanted: 2, Started: 2, Ready: 2}, true)
}

func TestRestartObstacle(t *testing.T) {
	b := meshtest.Shop(t).StatefulSet("shop", "split").DaemonSet("shop", "agent").Job("shop", "once").Pod("shop",
		"bare")
	meshtest.Edit(b, snapshot.Deployments, "stock", "db", func(d *appsv1.Deployment) { d.Spec.Paused = true })
	meshtest.Edit(b, snapshot.StatefulSets, "shop", "split", func(s *appsv1.StatefulSet) {
		s.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: ptr.To[int32](1)}
	})
	for name, want := range map[string]string{
		"web": "", "agent": "", "db": "paused", "split": "partition", "once": "Job", "bare": "bare pod",
	} {
		if got := workload(t, b, name).RestartObstacle(); (got == nil) != (want == "") ||
			got != nil && !strings.Contains(got.Reason, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestRollout(t *testing.T) {
	b := both(t).Rollout("shop", "argo", meshtest.Replicas(2))
	if w := workload(t, b, "argo"); w.Ref.Kind != "Rollout" || w.Proxies()[oldRev] != 2 ||
		w.Injection.Revision != oldRev || w.RestartObstacle() != nil {
		t.Errorf("between releases: %+v, obstacle %+v", w, w.RestartObstacle())
	}
	b.Deployment("shop", "source", meshtest.Replicas(0), meshtest.PodLabels(mesh.InjectLabel+"=false"))
	meshtest.Edit(b, snapshot.Rollouts, "shop", "argo", func(r *snapshot.Rollout) {
		r.Spec.WorkloadRef = &corev1.TypedLocalObjectReference{Kind: "Deployment", Name: "source"}
		r.Status.CurrentPodHash, r.Status.StableRS = "next", "stable"
	})
	w := workload(t, b, "argo")
	if w.Injection.Revision != "" {
		t.Errorf("the template of its workloadRef opts out, but %s injects it", w.Injection.Revision)
	}
	if obstacle := w.RestartObstacle(); obstacle == nil || obstacle.Evictable {
		t.Errorf("in a release: obstacle %+v, want one that rules out eviction", obstacle)
	}
}

func TestDependents(t *testing.T) {
	b := both(t).Namespace("plain").CronJob("plain", "nightly", meshtest.PodLabels("istio.io/rev="+oldRev))
	check := func(revision, want string) {
		t.Helper()
		var got []string
		for _, problem := range b.Mesh().Dependents(revision, "promote") {
			got = append(got, problem.Object.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("on %s: got %q, want %q", revision, got, want)
		}
	}
	check(newRev, "")
	check(oldRev, "istio-revision-tag-default istio-revision-tag-stable payments shop stock istio-ingressgateway api "+
		"nightly web db")
	b.Tag("default", newRev).Tag("stable", newRev).Namespace("stock", "istio.io/rev=stable").IngressGateway(newRev).
		CronJob("plain", "nightly").Restart("shop", "web").Restart("payments", "api")
	check(oldRev, "db")
	b.Restart("stock", "db")
	check(oldRev, "")
	meshtest.Edit(b, snapshot.Services, system, "istiod-revision-tag-stable", func(s *corev1.Service) {
		s.Labels[mesh.RevisionLabel] = oldRev
	})
	check(oldRev, "istio-revision-tag-stable")
}

func TestSource(t *testing.T) {
	m := both(t).Mesh()
	for _, c := range []struct{ name, version, target, want string }{
		{"", "", newRev, oldRev}, {newRev, "", "", newRev}, {"", "1.31", "", oldRev},
		{"", "", "other", "several revisions"}, {"gone", "", "", "no revision matches"},
	} {
		version, _ := release.Parse(c.version)
		got, err := m.Source(c.name, version, c.target)
		if err != nil && !strings.HasPrefix(err.Error(), c.want) || err == nil && got.Name != c.want {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}
