package live

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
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
	facts, err := d.Fetch(t.Context(), upgrade.Questions{To: to, Istioctl: true, Precheck: true})
	if err != nil || facts.Istioctl != nil {
		t.Errorf("Fetch = %+v, %v; want no precheck", facts.Istioctl, err)
	}
	if f := precheck.IstioctlSkipped(to); f.Severity != api.SeverityNote || !strings.Contains(f.Fix, "yourself") {
		t.Errorf("finding = %+v", f)
	}
}
