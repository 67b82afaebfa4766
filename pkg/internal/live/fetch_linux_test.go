package live

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

func TestAPrecheckWithoutJSONIsLeftToTheUser(t *testing.T) {
	const istioctl = `#!/bin/sh
test "$1" = version || { echo 'Error: unknown flag: --output' >&2; exit 1; }
echo '{"clientVersion": {"version": "1.19.10"}}'`
	d := &Driver{Cluster: &kube.Client{Config: &rest.Config{}}}
	d.Istioctl.Path = filepath.Join(t.TempDir(), "istioctl")
	if err := os.WriteFile(d.Istioctl.Path, []byte(istioctl), 0o700); err != nil {
		t.Fatal(err)
	}
	to := release.Version{Major: 1, Minor: 19, Patch: 10}
	facts, err := d.Fetch(t.Context(), observe.Questions{To: to, Istioctl: true, Precheck: true})
	if err != nil || facts.Istioctl != nil {
		t.Errorf("Fetch = %+v, %v; want no precheck", facts.Istioctl, err)
	}
	if f := precheck.IstioctlSkipped(to); f.Severity != api.SeverityNote || !strings.Contains(f.Fix, "yourself") {
		t.Errorf("finding = %+v", f)
	}
}

func TestAskingForThePatchDownloadsNothing(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the mirror was asked for %s", r.URL)
	}))
	defer mirror.Close()
	dir := t.TempDir()
	const istioctl = `#!/bin/sh
echo '{"clientVersion": {"version": "1.31.2"}}'`
	if err := os.WriteFile(filepath.Join(dir, "istioctl"), []byte(istioctl), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	t.Setenv("XDG_CACHE_HOME", dir)
	t.Setenv("MESHUPGRADE_ISTIOCTL", "")
	d := &Driver{Cluster: &kube.Client{Config: &rest.Config{}}}
	d.Istioctl = IstioctlSource{Download: true, Mirror: mirror.URL}
	for minor, want := range map[int]string{31: "1.31.2", 32: "unknown"} {
		to := release.Version{Major: 1, Minor: minor, AnyPatch: true}
		facts, err := d.Fetch(t.Context(), observe.Questions{To: to, Version: true})
		if err != nil || facts.Version.String() != want {
			t.Errorf("1.%d: got %s and %v, want %s", minor, facts.Version, err, want)
		}
	}
}
