package installer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// These tests stand scripts in for the releases of istioctl and Helm that the lab does not have.

func script(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "program")
	must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+text), 0o700))
	return path
}

func scriptedIstioctl(t *testing.T, minor int, text string) *Istioctl {
	t.Helper()
	return &Istioctl{
		Version: release.Version{Major: 1, Minor: minor}, path: script(t, text),
		cluster: &kube.Client{Config: &rest.Config{}},
	}
}

func TestPrecheckGetsOnlyTheFlagsThatItKnows(t *testing.T) {
	for minor, want := range map[int]string{
		20: "x precheck --output=json --istioNamespace=mesh",
		21: "x precheck --output=json --istioNamespace=mesh --from-version=1.19",
	} {
		i := scriptedIstioctl(t, minor, `echo "[{\"message\":\"$*\"}]"`)
		messages, err := i.Precheck(t.Context(), release.Version{Major: 1, Minor: 19}, "mesh")
		if err != nil || len(messages) != 1 || messages[0].Message != want {
			t.Errorf("1.%d: Precheck = %v, %v; want the arguments %q", minor, messages, err, want)
		}
	}
}

func TestNodeAgentsAreFoundInEveryChartsShape(t *testing.T) {
	for minor, manifest := range map[int]string{
		18: `
{kind: DaemonSet, metadata: {name: istio-cni-node, labels: {operator.istio.io/component: Cni}}}
{kind: DaemonSet, metadata: {name: ztunnel, labels: null}}
{kind: ClusterRole, metadata: {name: ztunnel, labels: {app: ztunnel}}}`,
		24: `
{kind: DaemonSet, metadata: {name: istio-cni-node, labels: {app.kubernetes.io/name: istio-cni}}}
{kind: DaemonSet, metadata: {name: ztunnel, labels: {app.kubernetes.io/name: ztunnel}}}
{kind: ClusterRole, metadata: {name: ztunnel, labels: {app.kubernetes.io/name: ztunnel}}}`,
	} {
		manifest += "\n{kind: Deployment, metadata: {name: istiod, labels: {operator.istio.io/component: Pilot}}}"
		i := scriptedIstioctl(t, minor, "echo '"+strings.ReplaceAll(manifest, "\n", "\n---\n")+"'")
		shared, err := i.RenderShared(t.Context(), request(t, "spec: {profile: ambient}"))
		must(t, err)
		var got []string
		for _, object := range shared {
			labels := object.GetLabels()
			got = append(got, object.GetName()+" "+labels[mesh.ComponentLabel]+" "+labels[mesh.RevisionLabel])
		}
		want := []string{"istio-cni-node Cni next", "ztunnel Ztunnel next", "ztunnel Ztunnel next"}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("1.%d (-want +got):\n%s", minor, diff)
		}
	}
}

func TestHelmMayAnnounceAPullBeforeItsOutput(t *testing.T) {
	h := &Helm{charts: "oci://registry.test/istio", cluster: &kube.Client{Config: &rest.Config{}}, path: script(t, `
printf 'Pulled: registry.test/istio/istiod:1.30.3\nDigest: sha256:0a\n'
case $1 in
show) printf 'name: istiod\nversion: 1.30.3\n' ;;
template) printf -- '---\n# Source: istiod/templates/a.yaml\nkind: Service\nmetadata: {name: istiod}\n' ;;
esac`)}
	version := release.Version{Major: 1, Minor: 30, Patch: 3}
	objects, err := h.template(t.Context(), step.Helm{ReleaseName: edge, Chart: "istiod", Version: version})
	if err != nil || len(objects) != 1 || objects[0].GetName() != "istiod" {
		t.Errorf("template = %v, %v; want the Service", objects, err)
	}
}
