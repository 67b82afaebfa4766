package installer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Helm is a helm program, tied to one cluster and identity, and to one source of charts.
type Helm struct {
	charts, path string
	serverSide   bool
	cluster      *kube.Client
}

// FindHelm finds Helm 3 or 4 on PATH.
func FindHelm(ctx context.Context, c *kube.Client, charts string) (*Helm, error) {
	path, err := exec.LookPath("helm")
	if err != nil {
		return nil, errors.New("Helm installed this mesh, but there is no helm on PATH; install Helm 3 or 4")
	}
	h := &Helm{charts: charts, path: path, cluster: c}
	output, err := h.run(ctx, nil, "version", "--short")
	if err != nil {
		return nil, err
	}
	version, err := release.Parse(string(output))
	if err != nil || version.Major < 3 {
		return nil, fmt.Errorf("%s is not Helm 3 or 4; put one of those first on PATH", path)
	}
	h.serverSide = version.Major >= 4
	return h, nil
}

func (h *Helm) run(ctx context.Context, values *overlay.Overlay, args ...string) ([]byte, error) {
	name := "helm " + args[0]
	if values != nil {
		args = append(args, "--values=-")
	}
	// Despite --repo, Helm 3 takes a folder in the working directory, such as Kustomize's base,
	// for the chart of that name.
	apart := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--repo=") })
	return runProgram(ctx, h.cluster, program{name: name, path: h.path, args: args, stdin: values.YAML(), apart: apart})
}

// chart returns the arguments that name a chart, and its exact version, having checked that it is a wanted one.
func (h *Helm) chart(ctx context.Context, name string, want release.Version) ([]string, release.Version, error) {
	args, err := locate(h.charts, name, want)
	if err != nil {
		return nil, want, err
	}
	output, err := h.run(ctx, nil, append([]string{"show", "chart"}, args...)...)
	if err != nil {
		return nil, want, fmt.Errorf("%w\nSay with --charts where the charts of Istio %s are", err, want)
	}
	var chart chartMetadata
	_ = yaml.Unmarshal(output, &chart) // Without a version it fails below.
	found, err := release.Parse(chart.Version)
	if err != nil || !want.Admits(found) {
		return nil, want, fmt.Errorf("chart %s in %s has version %q, not %s; pass --charts with the target's charts",
			name, h.charts, chart.Version, want)
	}
	args, err = locate(h.charts, name, found)
	return args, found, err
}

// ExactVersion returns the version of the istiod chart that would be installed.
func (h *Helm) ExactVersion(ctx context.Context, want release.Version) (release.Version, error) {
	_, found, err := h.chart(ctx, "istiod", want)
	return found, err
}

func (h *Helm) template(ctx context.Context, change step.Helm) ([]*unstructured.Unstructured, error) {
	chart, _, err := h.chart(ctx, change.Chart, change.Version)
	if err != nil {
		return nil, err
	}
	output, err := h.run(ctx, change.Values, slices.Concat([]string{"template", change.Name}, chart,
		[]string{"--namespace=" + change.Namespace, "--include-crds"})...)
	if err != nil {
		return nil, err
	}
	return parseManifest(output)
}

// Render returns the objects that Install would apply, having checked that they are the new control plane and no more.
func (h *Helm) Render(
	ctx context.Context, install step.Install, namespace string,
) (all []*unstructured.Unstructured, err error) {
	taken, err := readRelease(ctx, h.cluster, install.Helm[len(install.Helm)-1].ReleaseName)
	if err != nil {
		return nil, err
	} else if taken != nil && (taken.Chart != "istiod" || taken.Values.Text("revision") != install.Revision) {
		return nil, fmt.Errorf("%s exists, and is not revision %s; choose another name with --revision",
			taken.Ref(), install.Revision)
	}
	var istiod []*unstructured.Unstructured
	for _, change := range install.Helm {
		if istiod, err = h.template(ctx, change); err != nil {
			return nil, err
		}
		all = append(all, istiod...)
	}
	return all, checkControlPlane(istiod, namespace, install.Version)
}

// Install upgrades the CRDs, and installs istiod as a release of its own. The caller waits for it to be ready.
func (h *Helm) Install(ctx context.Context, install step.Install) error {
	for _, change := range install.Helm {
		if change.Chart == "base" && !install.Version.AtLeast(24, 0) {
			if err := h.applyCRDs(ctx, change); err != nil {
				return err
			}
		}
		if err := h.Do(ctx, change); err != nil {
			return err
		}
	}
	return nil
}

// applyCRDs is for the charts before 1.24, whose CRDs Helm installs but never upgrades.
func (h *Helm) applyCRDs(ctx context.Context, base step.Helm) error {
	objects, err := h.template(ctx, base)
	for _, object := range objects {
		if err == nil && object.GetKind() == "CustomResourceDefinition" {
			err = h.cluster.Apply(ctx, object, kube.FieldManager)
		}
	}
	return err
}

// Do carries out one change to a release.
func (h *Helm) Do(ctx context.Context, change step.Helm) error {
	args := []string{"--namespace=" + change.Namespace}
	if change.Op == step.HelmUninstall {
		_, err := h.run(ctx, nil, append([]string{"uninstall", change.Name}, args...)...)
		return err
	}
	// No record may be pruned, as rollback needs the one from before the upgrade.
	args = append(args, "--history-max=0")
	record, pending, err := records(ctx, h.cluster, change.ReleaseName)
	if err != nil {
		return err
	} else if pending != nil {
		return fmt.Errorf(
			"another Helm run is changing %s, or died doing so; wait for it, or see: helm history %s -n %s",
			change.Ref(), change.Name, change.Namespace)
	}
	args = append(args, h.applyFlags(record)...)
	if change.Op == step.HelmRollback {
		_, err := h.run(ctx, nil, append([]string{"rollback", change.Name, strconv.Itoa(change.Number)}, args...)...)
		return err
	}
	chart, cleanUp, err := h.chartFor(ctx, change, record)
	if err != nil {
		return err
	}
	defer cleanUp()
	_, err = h.run(ctx, change.Values,
		slices.Concat([]string{"upgrade", change.Name}, chart, args, []string{"--install", "--reset-values"})...)
	return err
}

// applyFlags keep a release's way of applying. On the server's side conflicts are forced, as istiod and the plugin
// own fields of the webhooks by then. Helm 4 refuses that for a release that is applied on the client's side.
func (h *Helm) applyFlags(record *helmRecord) []string {
	switch {
	case !h.serverSide:
		return nil
	case record != nil && record.ApplyMethod != "ssa":
		return []string{"--server-side=false"}
	}
	return []string{"--server-side=true", "--force-conflicts"}
}

// chartFor takes the chart from the release's own record where the step names none.
func (h *Helm) chartFor(
	ctx context.Context, change step.Helm, record *helmRecord,
) (args []string, cleanUp func(), err error) {
	if change.Chart != "" {
		args, _, err = h.chart(ctx, change.Chart, change.Version)
		return args, func() {}, err
	}
	if record == nil {
		return nil, nil, fmt.Errorf("Helm has no record of %s", change.Ref())
	}
	dir, err := os.MkdirTemp("", "meshupgrade-chart-")
	if err != nil {
		return nil, nil, err
	}
	cleanUp = func() { _ = os.RemoveAll(dir) } // At worst a public chart stays in a temporary folder.
	if err := record.writeChart(dir); err != nil {
		cleanUp()
		return nil, nil, err
	}
	return []string{dir}, cleanUp, nil
}

// CheckCharts fails if a chart that one of the steps needs is missing, or of another version.
func (h *Helm) CheckCharts(ctx context.Context, steps []step.Helm) error {
	checked := map[string]bool{"": true}
	for _, change := range steps {
		if !checked[change.Chart] {
			if _, _, err := h.chart(ctx, change.Chart, change.Version); err != nil {
				return err
			}
		}
		checked[change.Chart] = true
	}
	return nil
}
