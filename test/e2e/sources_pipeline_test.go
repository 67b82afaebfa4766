package e2e

import (
	"cmp"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// pipeline deploys a folder. Names and versions are on its command line, where no edit of the folder reaches them.
type pipeline interface {
	// follow takes over the names and versions that a command asks for.
	follow(t *testing.T, change api.SourceChange)
	deploy(t *testing.T)
}

func TestSourcesHelmWithRevision(t *testing.T) {
	c := newCluster(t)
	files := teamFiles{
		"base.yaml": "defaultRevision: " + oldRevision + " # validates config\n",
		"istiod.yaml": "# The control plane.\nrevision: \"" + oldRevision + "\"\nrevisionTags: [prod, default]\n\n" +
			"global:\n    tag: " + c.Programs.VersionOld + "\nmeshConfig:\n    accessLogFile: /dev/stdout\n",
		"gateway.yaml": "revision: '" + oldRevision + "'\nservice:\n  type: ClusterIP\n",
		"apps.yaml":    teamApps,
	}
	m := teamMesh{c, files.write(t), oldRevision, teamNamespaces, []string{"--charts", c.Programs.ChartsNew}}
	m.survivesDeploys(t, newHelmPipeline(m, "istiod-"+oldRevision),
		"apps.yaml", "base.yaml", "gateway.yaml", "istiod.yaml")
}

func TestSourcesHelmWithoutRevision(t *testing.T) {
	c := newCluster(t)
	files := teamFiles{
		"base.yaml":    "# The chart's defaults will do.\n",
		"istiod.yaml":  "meshConfig:\n  accessLogFile: /dev/stdout\n",
		"gateway.yaml": "service:\n  type: ClusterIP\n",
		"apps.yaml":    webIn("shop", "istio-injection: enabled"),
	}
	namespaces := []string{istioNamespace, "shop"}
	m := teamMesh{c, files.write(t), "default", namespaces, []string{"--charts", c.Programs.ChartsNew}}
	m.survivesDeploys(t, newHelmPipeline(m, "istiod"), "base.yaml", "istiod.yaml")
}

func TestSourcesIstioctl(t *testing.T) {
	c := newCluster(t)
	dir := teamFiles{"apps.yaml": teamApps, "istio.yaml": `apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  profile: minimal
  revision: ` + oldRevision + ` # one for each version
  components:
    ingressGateways:
    - name: istio-ingressgateway
      enabled: true
`}.write(t)
	m := teamMesh{c, dir, oldRevision, teamNamespaces, []string{"-f", filepath.Join(dir, "istio.yaml")}}
	m.survivesDeploys(t, &istioctlPipeline{teamMesh: m, version: c.Programs.VersionOld}, "apps.yaml", "istio.yaml")
}

// survivesDeploys takes the mesh there, back and there again, and deploys from the folder at each stop.
// The files that promote must edit are given in order.
func (m teamMesh) survivesDeploys(t *testing.T, p pipeline, edited ...string) {
	first := readTeamFiles(t, m.checkout)
	var promoted teamFiles
	run := func(t *testing.T, command string) {
		t.Helper()
		r, sources := m.edit(t, command)
		r.succeeds()
		for _, change := range sources.SourceChanges {
			p.follow(t, change)
		}
	}
	deploy := func(t *testing.T) {
		t.Helper()
		p.deploy(t)
		m.Kubectl(t, "apply", "-f", filepath.Join(m.checkout, "apps.yaml"))
	}
	wantDiff := func(t *testing.T, command string) {
		t.Helper()
		r, sources := m.edit(t, command, "--dry-run")
		if r.succeeds(); sources.Checkout == nil {
			t.Fatal("the report has no checkout")
		}
		wantIn(t, "the diff", sources.Checkout.Diff, "--- ", "\n+++ ", "\n@@ -", m.newRevision)
		wantIn(t, "the diff", sources.Checkout.Diff, edited...)
	}
	deploy(t)
	m.awaitRollouts(t)

	step(t, "a deploy after promote stays on the new version", func(t *testing.T) {
		m.run(t, m.args("canary")...).succeeds()
		m.writesNothing(t, func() { wantDiff(t, "promote") })
		run(t, "promote")
		promoted = readTeamFiles(t, m.checkout)
		equal(t, "edited files", first.differences(promoted), edited)
		deploy(t)
		m.wantSound(t, m.newRevision, m.firstRevision)
	})

	step(t, "a deploy after rollback stays on the old version", func(t *testing.T) {
		run(t, "rollback")
		equal(t, "files", readTeamFiles(t, m.checkout), first)
		m.wantNoClaimOnHelm(t)
		deploy(t)
		m.wantSound(t, m.firstRevision)
	})

	step(t, "status makes the edit that a promote without the folder asked for", func(t *testing.T) {
		m.run(t, m.args("canary")...).succeeds()
		report := decode[api.RunReport](m.run(t, m.args("promote")...).succeeds())
		if len(report.SourceChanges) == 0 || report.PausePipelines == "" {
			t.Errorf("promote reports %+v, want changes and a pause", report.Sources)
		}
		m.writesNothing(t, func() {
			wantDiff(t, "status")
			run(t, "status")
		})
		equal(t, "files", readTeamFiles(t, m.checkout), promoted)
	})

	step(t, "a deploy after finalize stays on the new version", func(t *testing.T) {
		run(t, "finalize")
		m.wantNoClaimOnHelm(t)
		deploy(t)
		m.wantSound(t, m.newRevision)
	})
}

// wantNoClaimOnHelm fails the test if the plugin manages a field of Helm's objects: Helm 4 could not change it.
func (m teamMesh) wantNoClaimOnHelm(t *testing.T) {
	t.Helper()
	resources := slices.Concat(webhookResources, gatewayResources, nodeAgentResources, []schema.GroupVersionResource{
		{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
	})
	for _, object := range m.list(t, "app.kubernetes.io/managed-by=Helm", resources...) {
		for _, entry := range object.GetManagedFields() {
			if entry.Manager == "kubectl-meshupgrade" && object.GetAnnotations()["meta.helm.sh/release-name"] != "" {
				t.Errorf("the plugin still manages %s of %s %s", entry.FieldsV1, object.GetKind(), object.GetName())
			}
		}
	}
}

type pipelineRelease struct{ chart, name, version string }

type helmPipeline struct {
	teamMesh
	releases []*pipelineRelease
}

func newHelmPipeline(m teamMesh, istiod string) helmPipeline {
	old := m.Programs.VersionOld
	return helmPipeline{m, []*pipelineRelease{
		{"base", "istio-base", old}, {"istiod", istiod, old}, {"gateway", "ingress", old},
	}}
}

func (p helmPipeline) follow(t *testing.T, change api.SourceChange) {
	t.Helper()
	if change.Object.Kind != "Release" {
		return
	}
	oldName, newName := sourceField(t, change, "name")
	_, version := sourceField(t, change, "version")
	i := slices.IndexFunc(p.releases, func(r *pipelineRelease) bool {
		return slices.Contains([]string{change.Object.Name, oldName, newName}, r.name)
	})
	if i < 0 {
		t.Fatalf("the pipeline has no %s", change.Object)
	}
	release := p.releases[i]
	release.name, release.version = cmp.Or(newName, release.name), cmp.Or(version, release.version)
}

// deploy also fails the test if it has to change a release's chart: the plugin should have named the one that runs.
func (p helmPipeline) deploy(t *testing.T) {
	t.Helper()
	mesh := helmMesh{p.cluster, istioNamespace}
	charts := map[string]string{
		p.Programs.VersionOld: p.Programs.ChartsOld, p.Programs.VersionNew: p.Programs.ChartsNew,
	}
	running := mesh.charts(t)
	for _, release := range p.releases {
		if len(running) > 0 {
			equal(t, "the chart for "+release.name, release.chart+"-"+release.version, running[release.name])
		}
		mesh.helm(t, "upgrade", "--install", "--create-namespace", release.name,
			filepath.Join(charts[release.version], release.chart),
			"-f", filepath.Join(p.checkout, release.chart+".yaml"))
		if release.chart == "istiod" {
			p.awaitValidators(t)
		}
	}
}

type istioctlPipeline struct {
	teamMesh
	version string
	tagged  bool
}

func (p *istioctlPipeline) follow(t *testing.T, change api.SourceChange) {
	t.Helper()
	if change.Object.Kind == "IstioOperator" {
		_, version := sourceField(t, change, "version")
		p.version = cmp.Or(version, p.version)
	}
}

func (p *istioctlPipeline) deploy(t *testing.T) {
	t.Helper()
	istioctl, known := map[string]string{
		p.Programs.VersionOld: p.Programs.IstioctlOld, p.Programs.VersionNew: p.Programs.IstioctlNew,
	}[p.version]
	if !known {
		t.Fatalf("the lab has no istioctl %s", p.version)
	}
	p.Run(t, istioctl, "install", "-y", "-f", filepath.Join(p.checkout, "istio.yaml"))
	if !p.tagged {
		p.Run(t, istioctl, "tag", "set", "prod", "--revision", oldRevision)
		p.tagged = true
	}
	p.awaitValidators(t)
}
