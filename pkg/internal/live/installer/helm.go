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

// keepHistory prunes no record, as rollback needs the one from before the upgrade.
const keepHistory = "--history-max=0"

// Helm is a helm program, tied to one cluster and identity, and to one source of charts.
type Helm struct {
	charts, path string
	version      release.Version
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
	if h.version, err = release.Parse(string(output)); err != nil || !h.version.Has(release.HelmSecretRecords) {
		return nil, fmt.Errorf("%s is not Helm 3 or 4; put one of those first on PATH", path)
	}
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
	output, err := h.runOnChart(ctx, "template", change, nil, "--include-crds")
	if err != nil {
		return nil, err
	}
	// Some Helms first say what they pulled.
	_, manifest, _ := strings.Cut("\n"+string(output), "\n---")
	return parseManifest([]byte(manifest))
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
	return all, checkControlPlane(istiod, namespace, install.Version, install.Remote)
}

// Install upgrades the CRDs, and installs istiod as a release of its own. The caller waits for it to be ready.
func (h *Helm) Install(ctx context.Context, install step.Install) error {
	for _, change := range install.Helm {
		if change.Chart == "base" && !install.Version.Has(release.BaseUpgradesCRDs) {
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

// applyCRDs is for the older charts, whose CRDs Helm installs but never upgrades.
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
	namespace := "--namespace=" + change.Namespace
	if change.Op == step.HelmUninstall {
		_, err := h.run(ctx, nil, "uninstall", change.Name, namespace)
		return err
	}
	record, pending, err := records(ctx, h.cluster, change.ReleaseName)
	if err != nil {
		return err
	} else if pending != nil {
		return fmt.Errorf(
			"another Helm run is changing %s, or died doing so; wait for it, or see: helm history %s -n %s",
			change.Ref(), change.Name, change.Namespace)
	}
	if change.Op == step.HelmRollback {
		args := []string{"rollback", change.Name, strconv.Itoa(change.Number), namespace, keepHistory}
		_, err := h.run(ctx, nil, append(args, h.applyFlags(record)...)...)
		return err
	}
	return h.upgrade(ctx, change, record)
}

func (h *Helm) upgrade(ctx context.Context, change step.Helm, record *helmRecord, flags ...string) error {
	_, err := h.runOnChart(ctx, "upgrade", change, record,
		slices.Concat([]string{"--install", "--reset-values", keepHistory}, h.applyFlags(record), flags)...)
	return err
}

// runOnChart runs a command that renders the step's chart with its values.
func (h *Helm) runOnChart(
	ctx context.Context, command string, change step.Helm, record *helmRecord, flags ...string,
) ([]byte, error) {
	chart, cleanUp, err := h.chartFor(ctx, change, record)
	if err != nil {
		return nil, err
	}
	defer cleanUp()
	return h.run(ctx, change.Values,
		slices.Concat([]string{command, change.Name, "--namespace=" + change.Namespace}, chart, flags)...)
}

// schemaFlags get a chart past a Helm that would hold its own defaults against it.
func (h *Helm) schemaFlags(chart string, version release.Version) []string {
	if chart == "gateway" && version.Has(release.GatewaySchemaRejectsDefaults) &&
		h.version.Has(release.HelmStrictSchema) {
		return []string{"--skip-schema-validation"}
	}
	return nil
}

// applyFlags keep a release's way of applying. On the server's side conflicts are forced, as istiod and the plugin
// own fields of the webhooks by then. Helm 4 refuses that for a release that is applied on the client's side.
func (h *Helm) applyFlags(record *helmRecord) []string {
	switch {
	case !h.version.Has(release.HelmServerSide):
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
		args, version, err := h.chart(ctx, change.Chart, change.Version)
		return append(args, h.schemaFlags(change.Chart, version)...), func() {}, err
	}
	if record == nil {
		return nil, nil, fmt.Errorf("Helm has no record of %s", change.Ref())
	}
	recorded, err := record.release(change.ReleaseName)
	if err != nil {
		return nil, nil, err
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
	return append(h.schemaFlags(recorded.Chart, recorded.Version), dir), cleanUp, nil
}
