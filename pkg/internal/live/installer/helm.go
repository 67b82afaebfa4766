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
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Helm is a helm program, tied to one cluster and identity, and to the charts of one Istio version.
type Helm struct {
	Charts   string
	Version  release.Version
	Releases plan.HelmReleases
	// Resuming is set where the last run was cut short, so that a release left pending is its doing.
	Resuming bool

	path       string
	serverSide bool
	cluster    *kube.Client
}

// FindHelm finds Helm 3 or 4 on PATH.
func FindHelm(ctx context.Context, c *kube.Client) (*Helm, error) {
	path, err := exec.LookPath("helm")
	if err != nil {
		return nil, errors.New("Helm installed this mesh, but there is no helm on PATH; install Helm 3 or 4")
	}
	h := &Helm{path: path, cluster: c}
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
	// Despite --repo, Helm 3 takes a folder in the working directory, such as Kustomize's base, for the chart of that name.
	apart := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--repo=") })
	return runProgram(ctx, h.cluster, program{name: name, path: h.path, args: args, stdin: values.YAML(), apart: apart})
}

// chart returns the arguments that name a chart, having checked that it is of the wanted version, which is then exact.
func (h *Helm) chart(ctx context.Context, name string) ([]string, error) {
	args, err := locate(h.Charts, name, h.Version)
	if err != nil {
		return nil, err
	}
	output, err := h.run(ctx, nil, append([]string{"show", "chart"}, args...)...)
	if err != nil {
		return nil, fmt.Errorf("%w\nSay with --charts where the charts of Istio %s are", err, h.Version)
	}
	var chart chartMetadata
	_ = yaml.Unmarshal(output, &chart) // Without a version it fails below.
	found, err := release.Parse(chart.Version)
	if err != nil || !h.Version.Admits(found) {
		return nil, fmt.Errorf("chart %s in %s has version %q, not %s; pass --charts with the target's charts", name, h.Charts, chart.Version, h.Version)
	}
	h.Version = found
	return locate(h.Charts, name, found)
}

// ExactVersion returns the version of the istiod chart that would be installed.
func (h *Helm) ExactVersion(ctx context.Context) (release.Version, error) {
	_, err := h.chart(ctx, "istiod")
	return h.Version, err
}

// installs returns the upgrades that install a revision: the base chart for its CRDs, unless that is as new already, and istiod.
func (h *Helm) installs(ctx context.Context, request Request) ([]plan.Helm, error) {
	if request.Overlay.IsOperator() {
		return nil, errors.New("the overlay is an IstioOperator, but Helm installed this mesh; pass Helm values with -f, or none to carry the old ones over")
	}
	taken, err := ReadRelease(ctx, h.cluster, h.Releases.To)
	if err != nil {
		return nil, err
	}
	if taken != nil && (taken.Chart != "istiod" || taken.Text("revision") != request.Revision) {
		return nil, fmt.Errorf("%s exists, and is not revision %s; choose another name with --revision", taken.Ref(), request.Revision)
	}
	values := request.Overlay.With(request.Revision, "revision").With([]string{}, "revisionTags")
	steps := []plan.Helm{{ReleaseName: h.Releases.To, Op: plan.HelmUpgrade, Chart: "istiod", Values: values}}
	if h.Releases.Base.Name == "" {
		return steps, nil
	}
	base, err := ReadRelease(ctx, h.cluster, h.Releases.Base)
	if err != nil || base == nil || base.Chart != "base" || base.Version.Compare(h.Version) >= 0 {
		return steps, err
	}
	values, err = h.baseValues(ctx, base)
	return slices.Insert(steps, 0, plan.Helm{ReleaseName: base.ReleaseName, Op: plan.HelmUpgrade, Chart: "base", Values: values}), err
}

// baseValues leave the default validator where it is, also if it was moved behind Helm's back.
func (h *Helm) baseValues(ctx context.Context, base *plan.HelmRelease) (*overlay.Overlay, error) {
	values := base.Carried(h.Version.String())
	validator, err := h.cluster.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, mesh.DefaultValidator, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return values, nil
	case err != nil:
		return nil, fmt.Errorf("reading the default validator: %w", err)
	}
	if now := mesh.ValidatorRevision(validator); now != "" && base.DefaultRevision() != "" && now != base.DefaultRevision() {
		values = values.With(now, "defaultRevision")
	}
	return values, nil
}

// Planned returns the releases as Install will leave them, for planning what follows it in the same run.
func (h *Helm) Planned(ctx context.Context, request Request) ([]*plan.HelmRelease, error) {
	steps, err := h.installs(ctx, request)
	var releases []*plan.HelmRelease
	for _, step := range steps {
		releases = append(releases, &plan.HelmRelease{ReleaseName: step.ReleaseName, Chart: step.Chart, Version: h.Version, Values: step.Values})
	}
	return releases, err
}

func (h *Helm) template(ctx context.Context, step plan.Helm) ([]*unstructured.Unstructured, error) {
	chart, err := h.chart(ctx, step.Chart)
	if err != nil {
		return nil, err
	}
	output, err := h.run(ctx, step.Values, slices.Concat([]string{"template", step.Name}, chart, []string{"--namespace=" + step.Namespace, "--include-crds"})...)
	if err != nil {
		return nil, err
	}
	return parseManifest(output)
}

// Render returns the objects that Install would apply, having checked that they are the new control plane and no more.
func (h *Helm) Render(ctx context.Context, request Request) ([]*unstructured.Unstructured, error) {
	steps, err := h.installs(ctx, request)
	if err != nil {
		return nil, err
	}
	var all, istiod []*unstructured.Unstructured
	for _, step := range steps {
		if istiod, err = h.template(ctx, step); err != nil {
			return nil, err
		}
		all = append(all, istiod...)
	}
	return all, checkControlPlane(istiod, request.IstioNamespace, h.Version)
}

// Install upgrades the CRDs, and installs istiod as a release of its own. The caller waits for it to be ready.
func (h *Helm) Install(ctx context.Context, request Request, _ time.Duration) error {
	steps, err := h.installs(ctx, request)
	if err != nil {
		return err
	}
	for _, step := range steps {
		if step.Chart == "base" && !h.Version.AtLeast(24, 0) {
			if err := h.applyCRDs(ctx, step); err != nil {
				return err
			}
		}
		if err := h.Do(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// applyCRDs is for the charts before 1.24, whose CRDs Helm installs but never upgrades.
func (h *Helm) applyCRDs(ctx context.Context, base plan.Helm) error {
	objects, err := h.template(ctx, base)
	for _, object := range objects {
		if err == nil && object.GetKind() == "CustomResourceDefinition" {
			err = h.cluster.Apply(ctx, object, kube.FieldManager)
		}
	}
	return err
}

// Do carries out one change to a release.
func (h *Helm) Do(ctx context.Context, step plan.Helm) error {
	args := []string{"--namespace=" + step.Namespace}
	if step.Op == plan.HelmUninstall {
		_, err := h.run(ctx, nil, append([]string{"uninstall", step.Name}, args...)...)
		return err
	}
	if err := h.clearPending(ctx, step.ReleaseName); err != nil {
		return err
	}
	// No record may be pruned, as rollback needs the one from before the upgrade.
	args = append(args, "--history-max=0")
	record, err := deployedRecord(ctx, h.cluster, step.ReleaseName)
	if err != nil {
		return err
	}
	args = append(args, h.applyFlags(record)...)
	if step.Op == plan.HelmRollback {
		_, err := h.run(ctx, nil, append([]string{"rollback", step.Name, strconv.Itoa(step.Number)}, args...)...)
		return err
	}
	chart, cleanUp, err := h.chartFor(ctx, step, record)
	if err != nil {
		return err
	}
	defer cleanUp()
	_, err = h.run(ctx, step.Values, slices.Concat([]string{"upgrade", step.Name}, chart, args, []string{"--install", "--reset-values"})...)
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
func (h *Helm) chartFor(ctx context.Context, step plan.Helm, record *helmRecord) (args []string, cleanUp func(), err error) {
	if step.Chart != "" {
		args, err = h.chart(ctx, step.Chart)
		return args, func() {}, err
	}
	if record == nil {
		return nil, nil, fmt.Errorf("Helm has no record of %s", step.Ref())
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

// clearPending drops the record of a Helm run that was killed with the plugin, as Helm would refuse to go on.
func (h *Helm) clearPending(ctx context.Context, name mesh.ReleaseName) error {
	secrets, err := history(ctx, h.cluster, name)
	if err != nil || len(secrets) == 0 || !strings.HasPrefix(secrets[0].Labels["status"], "pending-") {
		return err
	}
	if !h.Resuming {
		return fmt.Errorf("another Helm run is changing %s, or died doing so; wait for it, or see: helm history %s -n %s", name.Ref(), name.Name, name.Namespace)
	}
	pending := secrets[0]
	return h.cluster.Kube.CoreV1().Secrets(pending.Namespace).Delete(ctx, pending.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pending.UID))})
}

// CheckCharts fails if a chart that one of the steps needs is missing, or of another version.
func (h *Helm) CheckCharts(ctx context.Context, steps []plan.Helm) error {
	checked := map[string]bool{"": true}
	for _, step := range steps {
		if !checked[step.Chart] {
			if _, err := h.chart(ctx, step.Chart); err != nil {
				return err
			}
		}
		checked[step.Chart] = true
	}
	return nil
}
