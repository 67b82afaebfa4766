package app

import (
	"context"
	"errors"
	"fmt"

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

// optionalIstioctl returns nil if no istioctl was named, none is at hand, and none is to be downloaded.
func (s *Session) optionalIstioctl(ctx context.Context, source IstioctlSource, version release.Version) (*installer.Istioctl, error) {
	if source.Download {
		return s.requireIstioctl(ctx, source, version)
	}
	istioctl, err := installer.FindIstioctl(ctx, source.Path, version, s.Cluster)
	if errors.Is(err, installer.ErrNoIstioctl) {
		return nil, nil
	}
	return istioctl, err
}

// requireIstioctl offers to download an istioctl that is not at hand.
func (s *Session) requireIstioctl(ctx context.Context, source IstioctlSource, version release.Version) (*installer.Istioctl, error) {
	istioctl, missing := installer.FindIstioctl(ctx, source.Path, version, s.Cluster)
	if !errors.Is(missing, installer.ErrNoIstioctl) || !source.Download && s.AgreeToDownload == nil {
		return istioctl, missing
	}
	download, err := installer.NewDownload(source.Mirror, version)
	if err != nil {
		return nil, err
	}
	if !source.Download {
		s.info("istioctl %s is not at hand; it can be fetched from %s", version, download.Source())
		agreed, err := s.AgreeToDownload(ctx, fmt.Sprintf("Download istioctl %s, to upgrade %s?", version, s.Cluster.Name))
		if err != nil {
			return nil, err
		} else if !agreed {
			return nil, missing
		}
	}
	path, err := download.Run(ctx, s.Report)
	if err != nil {
		return nil, err
	}
	s.info("saved istioctl %s, with its checksum verified, as %s", version, path)
	return installer.FindIstioctl(ctx, path, version, s.Cluster)
}
