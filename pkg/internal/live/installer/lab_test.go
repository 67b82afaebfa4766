package installer

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

const withGateways = `
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
metadata: {name: prod}
spec:
  profile: demo
  components:
    ingressGateways: [{name: edge, enabled: true}]
`

func request(t *testing.T, document string) settings.Request {
	t.Helper()
	o, err := settings.Parse(document)
	must(t, err)
	return settings.Request{Overlay: o, Revision: "next", IstioNamespace: "mesh"}
}

func installOf(t *testing.T, document string) step.Install {
	t.Helper()
	o, err := request(t, document).ControlPlane()
	must(t, err)
	return step.Install{Revision: "next", Overlay: o}
}

func TestOnLab(t *testing.T) {
	l, ctx := lab.New(t), t.Context()
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig = &l.Kubeconfig
	c, err := kube.Connect(flags, "test")
	must(t, err)
	version, err := release.Parse(l.Programs.VersionNew)
	must(t, err)

	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	t.Setenv("ISTIOCTL_PREFER_EXPERIMENTAL", "true")
	t.Setenv("PATH", filepath.Dir(l.Programs.IstioctlOld))
	if _, err := FindIstioctl(ctx, "", version, c); !errors.Is(err, ErrNoIstioctl) {
		t.Errorf("error = %v, want ErrNoIstioctl", err)
	}
	for path, want := range map[string]string{
		l.Programs.IstioctlOld: l.Programs.VersionOld, filepath.Join(scratch, "absent"): "cannot run",
	} {
		_, err := FindIstioctl(ctx, path, version, c)
		if wantError(t, err, want); errors.Is(err, ErrNoIstioctl) {
			t.Errorf("a named istioctl counts as missing: %v", err)
		}
	}
	t.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+filepath.Dir(l.Programs.IstioctlNew))
	istioctl, err := FindIstioctl(ctx, "", version, c)
	must(t, err)

	_, err = istioctl.Render(ctx, installOf(t, "spec: {tag: 1.29.0}"), "mesh")
	wantError(t, err, "pins istiod")
	_, err = istioctl.Render(ctx, installOf(t, "spec: {profile: absent}"), "mesh")
	wantError(t, err, `profile "absent" not found`)
	_, err = istioctl.Render(ctx, installOf(t, "spec: {profile: ambient, values: {revisionTags: [prod], gateways: "+
		"{istio-egressgateway: {enabled: true}}}}"), "mesh")
	must(t, err)

	r, install := request(t, withGateways), installOf(t, withGateways)
	rendered, err := istioctl.Render(ctx, install, "mesh")
	must(t, err)
	must(t, istioctl.Install(ctx, install, "mesh", 3*time.Minute))
	for _, object := range rendered {
		if object.GetKind() != "CustomResourceDefinition" {
			_, err := c.Get(ctx, step.RefOf(object))
			must(t, err)
		}
	}
	deployments, err := c.List(ctx, []schema.GroupKind{{Group: "apps", Kind: "Deployment"}}, "", "")
	if err != nil || len(deployments) != 1 || step.RefOf(deployments[0]).String() != "Deployment mesh/istiod-next" {
		t.Fatalf("deployments = %v, %v", deployments, err)
	}
	if messages, err := istioctl.Precheck(ctx, release.Version{Major: 1, Minor: 31}, "mesh"); err != nil ||
		len(messages) > 0 {
		t.Errorf("Precheck = %v, %v on a clean mesh", messages, err)
	}

	t.Run("runs as the plugin's identity", func(t *testing.T) {
		flags := genericclioptions.NewConfigFlags(false)
		flags.KubeConfig, flags.Impersonate = &l.Kubeconfig, ptr.To("visitor")
		visitor := *istioctl
		visitor.cluster, err = kube.Connect(flags, "test")
		must(t, err)
		wantDenied := func(_ any, err error) { wantError(t, err, `User "visitor" cannot`) }
		wantDenied(visitor.Precheck(ctx, release.Version{}, "mesh"))
		wantDenied(visitor.run(ctx, nil, "tag", "list"))
	})

	t.Run("gateways are as istioctl installs them", func(t *testing.T) {
		gateways, err := istioctl.RenderShared(ctx, r)
		must(t, err)
		whole, err := r.Whole()
		must(t, err)
		_, err = istioctl.runWith(ctx, whole, "install", "--skip-confirmation")
		must(t, err)
		installed, err := Installed(ctx, c, r.IstioNamespace, false)
		must(t, err)
		want, got := map[step.Ref]map[string]string{}, map[step.Ref]map[string]string{}
		for _, object := range installed {
			if mesh.IsGatewayPart(object) {
				want[step.RefOf(object)] = object.GetLabels()
			}
		}
		for _, object := range gateways {
			got[step.RefOf(object)] = object.GetLabels()
			must(t, c.Apply(ctx, object, "istio-operator"))
		}
		if diff := cmp.Diff(want, got); diff != "" || len(got) == 0 {
			t.Errorf("%d objects (-istioctl +rendered):\n%s", len(got), diff)
		}
		wantError(t, istioctl.Install(ctx, install, "mesh", time.Minute), "could delete it")

		output, err := istioctl.run(ctx, nil, "uninstall", "--dry-run", "--revision=next",
			"--set=values.global.istioNamespace=mesh", "--istioNamespace=mesh")
		must(t, err)
		var doomed, listed []string
		for line := range strings.Lines(string(output)) {
			if _, object, found := strings.Cut(line, "Kind="); found && !strings.HasPrefix(object, "Pod/") {
				doomed = append(doomed, strings.Fields(object)[0])
			}
		}
		for _, object := range installed {
			listed = append(listed, object.GetKind()+"/"+object.GetName()+"."+object.GetNamespace())
		}
		slices.Sort(doomed)
		slices.Sort(listed)
		if diff := cmp.Diff(doomed, listed); diff != "" {
			t.Errorf("(-istioctl uninstall +Installed):\n%s", diff)
		}
	})

	t.Run("an owner in another namespace", func(t *testing.T) {
		l.Kubectl(t, "label", "--overwrite", "--namespace=mesh", "deployment/istiod-next",
			mesh.OwnerNamespaceLabel+"=istio-system")
		installed, err := Installed(ctx, c, "mesh", false)
		must(t, err)
		if !slices.ContainsFunc(installed, func(object *unstructured.Unstructured) bool {
			return step.RefOf(object).String() == "Deployment mesh/istiod-next"
		}) {
			t.Error("istiod is not among what istioctl installed")
		}
	})

	for name, helm := range map[string]string{"helm3": l.Programs.Helm3, "helm4": l.Programs.Helm} {
		t.Run(name, func(t *testing.T) { rehearsesAnOldGatewayChart(t, l, c, helm, name) })
	}

	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("temporary files left: %v, %v", left, err)
	}
}
