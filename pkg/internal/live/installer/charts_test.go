package installer

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

func TestChartSource(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	must(t, os.Mkdir("charts", 0o700))
	for given, want := range map[string]string{
		"": "", "istio": "istio", "charts": filepath.Join(dir, "charts"),
		"https://charts.example/istio/": "https://charts.example/istio",
		"oci://registry.example/charts": "oci://registry.example/charts",
	} {
		if got, err := ChartSource(given); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", given, got, err, want)
		}
	}
	for _, given := range []string{
		"./absent", "--repo=x", "ftp://charts.example", "https://me:hunter2@charts.example",
		"https://charts.example?token=hunter2", "me:hunter2@charts.example/istio",
	} {
		if _, err := ChartSource(given); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: error = %v, want one without the credential", given, err)
		}
	}
}

func TestChartsDefaultToThePublishedOnes(t *testing.T) {
	got, err := locate("", "base", release.Version{Major: 1, Minor: 32, Patch: 1})
	want := []string{"base", "--repo=" + publishedCharts, "--version=1.32.1"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

// serveCharts serves a folder as a repository, and one packaged chart as /charts/istiod of a registry.
func serveCharts(t *testing.T, dir, version string) *httptest.Server {
	archive, err := os.ReadFile(filepath.Join(dir, "istiod-"+version+".tgz"))
	must(t, err)
	mux := http.NewServeMux()
	serve := func(mediaType string, content []byte, paths ...string) (descriptor string) {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(content))
		for _, path := range append(paths, "blobs/"+digest, "manifests/"+digest) {
			mux.HandleFunc("/v2/charts/istiod/"+path, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", mediaType)
				w.Header().Set("Content-Length", strconv.Itoa(len(content)))
				w.Header().Set("Docker-Content-Digest", digest)
				_, _ = w.Write(content)
			})
		}
		return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d}`, mediaType, digest, len(content))
	}
	metadata := fmt.Appendf(nil, `{"name":"istiod","version":%q}`, version)
	config := serve("application/vnd.cncf.helm.config.v1+json", metadata)
	layer := serve("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"config":%s,"layers":[%s]}`, config, layer)
	serve("application/vnd.oci.image.manifest.v1+json", manifest, "manifests/"+version)
	serve("application/json", fmt.Appendf(nil, `{"tags":[%q]}`, version), "tags/list")
	mux.Handle("/", http.FileServer(http.Dir(dir)))
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	authority := filepath.Join(t.TempDir(), "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	must(t, os.WriteFile(authority, certificate, 0o600))
	t.Setenv("SSL_CERT_FILE", authority)
	return server
}

func TestHelmReadsEveryKindOfSource(t *testing.T) {
	programs, err := lab.Prepare(t.Context(), os.Stderr)
	must(t, err)
	for _, name := range []string{"HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "DOCKER_CONFIG"} {
		t.Setenv(name, t.TempDir())
	}
	t.Setenv("PATH", filepath.Dir(programs.Helm))
	helm := func(args ...string) {
		if output, err := exec.Command(programs.Helm, args...).CombinedOutput(); err != nil {
			t.Fatalf("helm %v: %v\n%s", args, err, output)
		}
	}
	chart, packages, unpacked := filepath.Join(programs.ChartsNew, "istiod"), t.TempDir(), t.TempDir()
	inRelease := filepath.Join(unpacked, "manifests", "charts", "istio-control", "istio-discovery")
	must(t, os.CopyFS(inRelease, os.DirFS(chart)))
	helm("package", chart, "--destination", packages)
	helm("repo", "index", packages)
	server := serveCharts(t, packages, programs.VersionNew)
	helm("repo", "add", "mirror", server.URL)
	// A folder of the chart's name must not be taken for the repository's chart.
	t.Chdir(programs.ChartsOld)

	h, err := FindHelm(t.Context(), &kube.Client{Config: &rest.Config{Host: server.URL}}, "")
	must(t, err)
	exact, err := release.Parse(programs.VersionNew)
	must(t, err)
	minor := release.Version{Major: exact.Major, Minor: exact.Minor, AnyPatch: true}
	for name, source := range map[string]string{
		"repository": server.URL, "repository's name": "mirror",
		"OCI prefix": "oci://" + server.Listener.Addr().String() + "/charts",
		"folder":     programs.ChartsNew, "folder of packages": packages, "unpacked release": unpacked,
	} {
		t.Run(name, func(t *testing.T) {
			h.charts = source
			istiod := mesh.ReleaseName{Namespace: "istio-system", Name: "istiod"}
			objects, err := h.template(t.Context(), step.Helm{ReleaseName: istiod, Chart: "istiod", Version: exact})
			must(t, err)
			must(t, checkControlPlane(objects, "istio-system", exact, false))
			if got, err := h.ExactVersion(t.Context(), minor); err != nil || got != exact {
				t.Errorf("version = %s, %v; want %s", got, err, exact)
			}
			next := minor
			next.Minor++
			if _, err := h.ExactVersion(t.Context(), next); err == nil || !strings.Contains(err.Error(), "--charts") {
				t.Errorf("a version that is not there: error = %v, want one that points to --charts", err)
			}
		})
	}
}
