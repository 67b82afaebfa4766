package live

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/standin"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/child"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/twin"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// TwinTools say where the programs that a twin needs come from. Each list may have an entry for either side.
type TwinTools struct {
	Istiods           []twin.Named
	DownloadIstiod    bool
	Istioctls, Charts []string
}

// Named returns the installer whose flag was given, unless both or neither were.
func (t TwinTools) Named() mesh.Installer {
	switch {
	case len(t.Charts) == 0 && len(t.Istioctls) > 0:
		return mesh.InstallerIstioctl
	case len(t.Charts) > 0 && len(t.Istioctls) == 0:
		return mesh.InstallerHelm
	}
	return ""
}

// Renderer finds what renders settings of that form for a version, and returns its exact version.
func (d *Driver) Renderer(
	ctx context.Context, tools TwinTools, o *overlay.Overlay, want release.Version,
) (installer.Renderer, release.Version, error) {
	switch named := tools.Named(); {
	case o.IsOperator() && named == mesh.InstallerHelm:
		return nil, want, errors.New("the settings are an IstioOperator, which charts cannot render; " +
			"pass --istioctl in place of --charts")
	case !o.IsOperator() && named == mesh.InstallerIstioctl:
		return nil, want, errors.New("the settings are Helm values, which istioctl cannot render; " +
			"pass --charts in place of --istioctl")
	}
	places := tools.Charts
	if o.IsOperator() {
		places = tools.Istioctls
	}
	if len(places) == 0 {
		places = []string{""}
	}
	var errs []error
	for _, place := range places {
		renderer, exact, err := d.rendererAt(ctx, place, o.IsOperator(), want)
		if err == nil {
			return renderer, exact, nil
		}
		errs = append(errs, err)
	}
	return nil, want, errors.Join(errs...)
}

func (d *Driver) rendererAt(
	ctx context.Context, place string, operator bool, want release.Version,
) (installer.Renderer, release.Version, error) {
	if operator {
		d.istioctl, d.Istioctl.Path = nil, place
		if err := d.findIstioctl(ctx, want, true); err != nil {
			return nil, want, err
		}
		return d.istioctl, d.istioctl.Version, nil
	}
	helm, err := installer.FindHelm(ctx, d.Cluster, place)
	if err != nil {
		return nil, want, err
	}
	exact, err := helm.ExactVersion(ctx, want)
	return helm, exact, err
}

// Istiods returns the pilot-discovery of each side: the one named, else that of the cache or of the side's own image.
func (d *Driver) Istiods(ctx context.Context, tools TwinTools, sides [2]*mesh.Revision) (paths [2]string, err error) {
	for _, named := range tools.Istiods {
		used := false
		for i, side := range sides {
			if named.Version.Admits(side.Version) {
				paths[i], used = named.Path, true
			}
		}
		if !used {
			return paths, fmt.Errorf("--istiod %s is for neither side, which are Istio %s and %s; correct its version",
				named.Version.AsGiven(), sides[0].Version, sides[1].Version)
		}
	}
	for i, side := range sides {
		if paths[i] == "" {
			paths[i], err = d.pullIstiod(ctx, side, tools.DownloadIstiod)
		}
		if err == nil {
			err = twin.Identify(ctx, paths[i], side.Version)
		}
		if err != nil {
			return paths, fmt.Errorf("%w; pass its pilot-discovery as --istiod %s=PATH", err, side.Version)
		}
	}
	return paths, nil
}

func (d *Driver) pullIstiod(ctx context.Context, side *mesh.Revision, agreed bool) (string, error) {
	name := side.Istiod().Image
	image, err := twin.ParseImage(name)
	if err != nil {
		return "", err
	} else if cached := image.Cached(); cached != "" {
		return cached, nil
	}
	d.Info("istiod %s is not at hand; it can be taken from the image %s", side.Version, name)
	if !agreed && d.AgreeToDownload != nil {
		if agreed, err = d.AgreeToDownload(ctx, "Download istiod from "+name+", and run it here?"); err != nil {
			return "", err
		}
	}
	if !agreed {
		return "", fmt.Errorf("istiod %s is needed; let --download-istiod take it from %s and run it here",
			side.Version, name)
	}
	path, err := image.Pull(ctx, d.Report)
	if err != nil {
		return "", fmt.Errorf("cannot take istiod from %s: %s; check the name and your docker login", name,
			child.Tail([]byte(err.Error())))
	}
	d.Info("saved istiod %s, with its digest verified, as %s", side.Version, path)
	return path, nil
}

// ReadForTwin is Observe for a twin. Helm's records and the journal count only if they may be read.
func (d *Driver) ReadForTwin(ctx context.Context) (w observe.World, err error) {
	kinds := append(snapshot.IstiodResources(), snapshot.RemoteSecrets.Resource)
	for _, r := range snapshot.MeshResources() {
		if !slices.Contains(kinds, r) {
			kinds = append(kinds, r)
		}
	}
	if w.Mesh, err = d.Read(ctx, kinds); err != nil {
		return w, err
	}
	d.AddSharedConfig(ctx, w.Mesh.Snapshot)
	if found, err := journal.Load(ctx, d.Cluster.Kube, w.Mesh.IstioNamespace); err == nil {
		w.Record = found.Record
	}
	w.Releases, w.Unread = installer.ReadReleases(ctx, d.Cluster, w.Mesh.Releases())
	return w, ctx.Err()
}

// AddSharedConfig reads the one ConfigMap of an istiod that has no label to find it by. A twin reports its lack.
func (d *Driver) AddSharedConfig(ctx context.Context, s *snapshot.Snapshot) {
	for _, deployment := range snapshot.Deployments.In(s) {
		if name := standin.SharedConfig(&mesh.Revision{Deployment: deployment}); name != "" {
			found, err := d.Cluster.Kube.CoreV1().ConfigMaps(deployment.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err == nil {
				snapshot.Trim(found)
				s.Put(snapshot.ConfigMaps.Resource, found)
			}
		}
	}
}
