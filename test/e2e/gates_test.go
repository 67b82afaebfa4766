package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

const gatedOverlay = `{apiVersion: install.istio.io/v1alpha1, kind: IstioOperator,
  spec: {profile: minimal, revision: ` + oldRevision + `}}`

// gatedMesh has a namespace for each way that a wave can go. Every workload has one pod.
func gatedMesh(version string) string {
	var manifest strings.Builder
	busy := lab.AnnotationRequestsPerSecond + `: "500"`
	on := func(fault, version string) string { return fmt.Sprintf("%s: %q", fault, version) }
	for _, w := range []struct{ kind, namespace, name, annotations string }{
		{"Deployment", "early", "sound", busy},
		{"Deployment", "early", "always-failing", busy + ", " + on(lab.AnnotationFailRequests, lab.AnyVersion)},
		{"Deployment", "early", "always-rejecting", on(lab.AnnotationRejectConfig, lab.AnyVersion)},
		{"Deployment", "errors", "http", busy + ", " + on(lab.AnnotationFailRequests, version)},
		{"Deployment", "errors", "grpc", busy + ", " + on(lab.AnnotationFailGRPC, version)},
		{"Deployment", "rejects", "app", on(lab.AnnotationRejectConfig, version)},
		{"Deployment", "stuck", "app", on(lab.AnnotationNeverReady, version)},
		{"StatefulSet", "stuck", "db", on(lab.AnnotationNeverReady, version)},
		{"Deployment", "crashes", "app", on(lab.AnnotationCrashLoop, version)},
		{"Deployment", "quiet", "app", ""},
		{"Deployment", "watched", "app", busy},
	} {
		fmt.Fprintf(&manifest, `---
{apiVersion: v1, kind: Namespace, metadata: {name: %[2]s, labels: {istio.io/rev: %[5]s}}}
---
apiVersion: apps/v1
kind: %[1]s
metadata: {namespace: %[2]s, name: %[3]s}
spec:
  selector: {matchLabels: {app: %[3]s}}
  template:
    metadata: {labels: {app: %[3]s}, annotations: {%[4]s}}
    spec: {containers: [{name: app, image: shop.example/app:1.0}]}
`, w.kind, w.namespace, w.name, w.annotations, oldRevision)
	}
	return manifest.String()
}

func TestGates(t *testing.T) {
	c := newCluster(t)
	overlay := tempFile(t, "istio.yaml", gatedOverlay)
	c.Run(t, c.Programs.IstioctlOld, "install", "-y", "-f", overlay)
	c.Apply(t, gatedMesh(c.Programs.VersionNew))
	sizes := map[string]int{"early": 3, "errors": 2, "rejects": 1, "stuck": 2, "crashes": 1, "quiet": 1, "watched": 1}
	for namespace := range sizes {
		c.Kubectl(t, "rollout", "status", "deployment,statefulset", "-n", namespace, "--timeout", "2m")
	}
	c.awaitValidators(t)
	before := c.state(t)
	prometheus, noPrometheus := c.StartPrometheus(t)

	canary := func(t *testing.T, args ...string) result {
		t.Helper()
		return c.write(t, "canary",
			append([]string{"--to", c.Programs.VersionNew, "-f", overlay, "-o", "json"}, args...)...)
	}
	promote := func(t *testing.T, namespace string, args ...string) result {
		t.Helper()
		return c.write(t, "promote", append([]string{"--namespaces", namespace, "-o", "json"}, args...)...)
	}
	wantOn := func(t *testing.T, revision string, namespaces ...string) {
		t.Helper()
		proxies := c.state(t).proxies()
		for _, namespace := range namespaces {
			equal(t, "proxies in "+namespace, proxies[namespace], map[string]int{revision: sizes[namespace]})
			equal(t, "injector of "+namespace, c.injector(t, namespace), revision)
		}
	}
	var early map[string]pod
	wantOnlyWaveBack := func(t *testing.T, namespace string) {
		t.Helper()
		wantOn(t, oldRevision, namespace)
		now := c.state(t)
		equal(t, "labels", now.Labels[namespace], before.Labels[namespace])
		equal(t, "the earlier wave", now.podsIn("early/"), early)
		equal(t, "control planes", now.Revisions, []string{oldRevision, c.newRevision})
	}
	wantAllBack := func(t *testing.T) {
		t.Helper()
		equal(t, "setup", c.state(t).setup, before.setup)
		wantOn(t, oldRevision, slices.Collect(maps.Keys(sizes))...)
	}

	step(t, "failing requests take back their wave, and old failures do not count", func(t *testing.T) {
		seen := filepath.Join(t.TempDir(), "seen")
		r := canary(t, "--namespaces", "early,errors", "--waves", "early,errors", "--soak", "1s",
			"--gate-command",
			`echo "$MESHUPGRADE_REVISION $MESHUPGRADE_NAMESPACES $MESHUPGRADE_WORKLOADS" >> '`+seen+`'`).
			exits(api.ExitGateFailed)
		r.gated("traffic", api.GatePassed, api.GateFailed).gated("connected", api.GatePassed, api.GatePassed)
		r.blames("errors/http", "50.0% of").blames("errors/grpc", "50.0% of")
		wantOn(t, c.newRevision, "early")
		early = c.state(t).podsIn("early/")
		wantOnlyWaveBack(t, "errors")
		text, err := os.ReadFile(seen)
		check(t, err)
		equal(t, "what the gate command saw", string(text),
			c.newRevision+
				" early Deployment/early/always-failing,Deployment/early/always-rejecting,Deployment/early/sound\n")
	})
	t.Run("rejected config", func(t *testing.T) {
		promote(t, "rejects").exits(api.ExitGateFailed).gated("connected", api.GateFailed).
			blames("rejects/app", "rejected its Listener config")
		wantOnlyWaveBack(t, "rejects")
	})
	t.Run("a rejected cluster that istiod has forgotten", func(t *testing.T) {
		// Envoy wants a DNS refresh rate above 1 ms.
		c.Apply(t, `{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter,
  metadata: {namespace: quiet, name: bad},
  spec: {configPatches: [{applyTo: CLUSTER, patch: {operation: MERGE, value: {dns_refresh_rate: 0.0001s}},
    match: {proxy: {proxyVersion: "`+c.Programs.VersionNew+`"},
      cluster: {service: kubernetes.default.svc.cluster.local}}}]}}`)
		promote(t, "quiet", "--on-failure", "halt").exits(api.ExitGateFailed).blames("quiet/app", "DnsRefreshRate")
		c.Kubectl(t, "create", "service", "clusterip", "unrelated", "--tcp", "80", "-n", "quiet")
		lab.Eventually(t, func() error {
			if r := promote(t, "quiet").exits(api.ExitGateFailed); !strings.Contains(r.stdout, "cds.update_rejected") {
				return fmt.Errorf("the counter is not named: %s", r.stdout)
			}
			return nil
		})
		promote(t, "quiet", "--on-failure", "rollback-wave").exits(api.ExitGateFailed)
		wantOnlyWaveBack(t, "quiet")
		c.Kubectl(t, "delete", "envoyfilter/bad", "service/unrelated", "-n", "quiet")
	})
	t.Run("pods that never get ready fail again after a halt, and go back", func(t *testing.T) {
		promote(t, "stuck", "--timeout", "3s", "--on-failure", "halt").exits(api.ExitGateFailed).
			gated("ready", api.GateFailed)
		lab.Eventually(t, func() error {
			if db := c.state(t).Pods["stuck/db-0"]; db.Revision != c.newRevision || db.Ready {
				return fmt.Errorf("the StatefulSet's pod is %+v, want it stuck on the new revision", db)
			}
			return nil
		})
		promote(t, "stuck", "--timeout", "8s", "--on-failure", "rollback-wave").exits(api.ExitGateFailed).
			gated("ready", api.GateFailed).
			blames("stuck/app", "0 of 1 pods are ready").blames("stuck/db", "0 of 1 pods are ready")
		wantOnlyWaveBack(t, "stuck")
	})
	t.Run("a crash-looping proxy ends the soak", func(t *testing.T) {
		promote(t, "crashes", "--soak", "1m").exits(api.ExitGateFailed).gated("ready", api.GateFailed).
			blames("crashes/app", "restarted")
		wantOnlyWaveBack(t, "crashes")
	})
	t.Run("a halted wave is judged again, and too little traffic fails it only on request", func(t *testing.T) {
		strict := func() {
			promote(t, "quiet", "--require-traffic", "--on-failure", "halt").exits(api.ExitGateFailed).
				gated("traffic", api.GateInconclusive)
		}
		strict()
		halted := c.state(t).podsIn("quiet/")
		strict()
		promote(t, "quiet", "--require-traffic=false").succeeds().gated("traffic", api.GateInconclusive)
		wantOn(t, c.newRevision, "quiet")
		equal(t, "pods", c.state(t).podsIn("quiet/"), halted)
	})
	t.Run("Prometheus", func(t *testing.T) {
		if noPrometheus != nil {
			lab.SkipOutsideCI(t, noPrometheus)
		}
		judge := func(args ...string) result {
			flags := []string{"--prometheus", prometheus.URL, "--soak", "2s", "--on-failure", "halt"}
			return promote(t, "watched", append(flags, args...)...)
		}
		const requests = `sum by (destination_workload) (increase(istio_requests_total{` +
			`destination_workload_namespace=~"$namespaces", destination_workload=~"$workloads", ` +
			`response_code=%q}[$window])) > 0`
		c.writesNothing(t, func() {
			judge("--prometheus-query", "sum(").exits(api.ExitError).says("--prometheus-query number 1")
		})

		// Prometheus needs up to 10 s to find a new pod, so the wave is halted until then.
		prometheus.AwaitScrapes(t)
		judge("--prometheus-matcher", `cluster="other"`).exits(api.ExitError).says("matches no series")
		judge("--prometheus-matcher", `namespace="watched"`, "--soak", "0s", "--gate-command", "false").
			exits(api.ExitGateFailed)
		prometheus.AwaitScrapes(t)

		c.Kubectl(t, "annotate", "pods", "--all", "-n", "watched", lab.AnnotationFailRequests+"="+lab.AnyVersion)
		judge("--skip-gates", "command").exits(api.ExitGateFailed).gated("traffic", api.GateFailed).
			blames("watched/app", "inbound requests failed, against 0.0% of")

		// The proxy's own counters still hold those errors, so only Prometheus can pass the wave now.
		c.Kubectl(t, "annotate", "pods", "--all", "-n", "watched", lab.AnnotationFailRequests+"-")
		judge("--prometheus-query", fmt.Sprintf(requests, "200")).exits(api.ExitGateFailed).
			gated("query", api.GateFailed).blames("/1", `destination_workload="app"`)
		judge("--prometheus-query", fmt.Sprintf(requests, "503")).succeeds().gated("traffic", api.GatePassed).
			gated("query", api.GatePassed)
		wantOn(t, c.newRevision, "watched")
	})
	step(t, "a failing gate command with rollback-all", func(t *testing.T) {
		promote(t, "errors", "--skip-gates", "traffic", "--gate-command", "echo checkout is down; exit 7",
			"--on-failure", "rollback-all").
			exits(api.ExitGateFailed).gated("traffic").blames("/--gate-command", "exit status 7: checkout is down")
		wantAllBack(t)
	})
	step(t, "rollback needs the old istiod, and not the new one", func(t *testing.T) {
		canary(t, "--namespaces", "quiet").succeeds()
		wantOn(t, c.newRevision, "quiet")
		c.scaleIstiod(t, oldRevision, 0)
		down := c.state(t)
		c.write(t, "rollback").exits(api.ExitBlocked).says("no ready istiod")
		now := c.state(t)
		equal(t, "setup", now.setup, down.setup)
		equal(t, "pods", now.podsIn("quiet/"), down.podsIn("quiet/"))

		c.scaleIstiod(t, c.newRevision, 0)
		c.scaleIstiod(t, oldRevision, 1)
		c.write(t, "rollback").succeeds()
		wantAllBack(t)
	})
}

func (c *cluster) scaleIstiod(t *testing.T, revision string, replicas int) {
	t.Helper()
	name := "istiod-" + revision
	c.Kubectl(t, "scale", "deployment", name, "-n", istioNamespace, "--replicas", fmt.Sprint(replicas))
	c.Kubectl(t, "rollout", "status", "deployment", name, "-n", istioNamespace, "--timeout", "2m")
}

// gated fails the test unless the gate gave exactly these results, wave by wave.
func (r result) gated(gate string, want ...api.GateResult) result {
	r.t.Helper()
	var got []api.GateResult
	for _, check := range decode[api.RunReport](r).Gates {
		if check.Gate == gate {
			got = append(got, check.Result)
		}
	}
	equal(r.t, "results of gate "+gate, got, want)
	return r
}

// blames fails the test unless the report gives the reason for an object whose namespace/name starts with prefix.
func (r result) blames(prefix, reason string) result {
	r.t.Helper()
	problems := decode[api.RunReport](r).Problems
	if !slices.ContainsFunc(problems, func(p api.Problem) bool {
		return strings.HasPrefix(p.Object.Namespace+"/"+p.Object.Name, prefix) && strings.Contains(p.Reason, reason)
	}) {
		r.t.Errorf("no problem of %s says %q: %+v", prefix, reason, problems)
	}
	return r
}
