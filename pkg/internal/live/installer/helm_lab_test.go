package installer

import (
	"path/filepath"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// rehearsesAnOldGatewayChart runs one Helm on the chart in testdata, as a release of the given name.
func rehearsesAnOldGatewayChart(t *testing.T, l *lab.Lab, c *kube.Client, helm, name string) {
	ctx := t.Context()
	t.Setenv("PATH", filepath.Dir(helm))
	charts, err := ChartSource(filepath.Join("testdata", "charts"))
	must(t, err)
	h, err := FindHelm(ctx, c, charts)
	must(t, err)
	upgrade := func(chart, key, value string) step.Helm {
		return step.Helm{
			ReleaseName: mesh.ReleaseName{Namespace: "default", Name: name}, Chart: chart,
			Version: release.Version{Major: 1, Minor: 22, Patch: 8}, Values: overlay.Empty(false).With(value, key),
		}
	}
	rehearse := func(steps ...step.Helm) error { return h.Rehearse(ctx, steps, true) }
	install, change := upgrade("gateway", "note", "first"), upgrade("", "note", "second")
	refused := upgrade("", "refusal", "the chart says no")

	must(t, rehearse(install, change))
	wantError(t, rehearse(install, refused), "the chart says no")
	if r, err := readRelease(ctx, c, install.ReleaseName); r != nil || err != nil {
		t.Fatalf("after a rehearsal, the release = %v, %v", r, err)
	}
	must(t, h.Do(ctx, install))
	must(t, rehearse(change))
	must(t, h.Do(ctx, change))
	wantError(t, rehearse(change, refused), "the chart says no")
	wantError(t, h.Rehearse(ctx, []step.Helm{upgrade("gateway", "refusal", "no again")}, false), "no again")

	l.Kubectl(t, "create", "configmap", name+"-taken", "--namespace=default")
	wantError(t, rehearse(upgrade("gateway", "object", name+"-taken")), "invalid ownership metadata")
	if r, err := readRelease(ctx, c, install.ReleaseName); err != nil || r.Number != 2 {
		t.Errorf("the release = %v, %v; want number 2", r, err)
	}
}
