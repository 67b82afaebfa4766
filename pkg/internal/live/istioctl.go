package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// IstioctlSource says where the target version's istioctl comes from.
type IstioctlSource struct {
	// Path is searched for when empty.
	Path string
	// Download fetches it without asking, from Mirror or else from Istio's releases.
	Download bool
	Mirror   string
}

// finding keeps clusters that are read side by side from each downloading the same program.
var finding sync.Mutex

// findIstioctl does without one that is not at hand, unless it is required. Then it offers to download it.
func (d *Driver) findIstioctl(ctx context.Context, version release.Version, required bool) (err error) {
	if d.istioctl = cmp.Or(d.istioctl, d.early.found(version)); d.istioctl != nil {
		return nil
	}
	source := d.Istioctl
	if source.Download {
		finding.Lock()
		defer finding.Unlock()
	}
	var missing error
	d.istioctl, missing = installer.FindIstioctl(ctx, source.Path, version, d.Cluster)
	switch {
	case !errors.Is(missing, installer.ErrNoIstioctl):
		return missing
	case source.Download:
	case !required:
		return nil
	case d.AgreeToDownload == nil:
		return missing
	}
	download, err := installer.NewDownload(source.Mirror, version)
	if err != nil {
		return err
	}
	if !source.Download {
		d.Info("istioctl %s is not at hand; it can be fetched from %s", version, download.Source())
		question := fmt.Sprintf("Download istioctl %s?", version)
		if d.Holder != "" {
			question = fmt.Sprintf("Download istioctl %s, to upgrade %s?", version, d.Cluster.Name)
		}
		agreed, err := d.AgreeToDownload(ctx, question)
		if err != nil || !agreed {
			return cmp.Or(err, missing)
		}
	}
	path, err := download.Run(ctx, d.Report)
	if err != nil {
		return err
	}
	d.Info("saved istioctl %s, with its checksum verified, as %s", version, path)
	d.istioctl, err = installer.FindIstioctl(ctx, path, version, d.Cluster)
	return err
}
