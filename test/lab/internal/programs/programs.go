// Package programs builds and caches the real programs that the lab runs.
package programs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// Environment variables that change where the programs come from.
const (
	EnvCache      = "MESHUPGRADE_LAB_CACHE"
	EnvFromSource = "MESHUPGRADE_LAB_FROM_SOURCE"
	EnvIstioOld   = "MESHUPGRADE_LAB_ISTIO_OLD"
	EnvIstioNew   = "MESHUPGRADE_LAB_ISTIO_NEW"
)

// The versions stamped on the two Istio builds.
const (
	OldVersion = "1.31.0"
	NewVersion = "1.32.0"
)

// Programs holds the absolute paths of everything the lab runs or installs.
type Programs struct {
	Etcd, APIServer, ControllerManager string
	Kubectl, Helm, Helm3               string

	IstioctlOld, IstioctlNew string
	IstiodOld, IstiodNew     string
	// ChartsOld and ChartsNew hold the charts base, istiod, cni, ztunnel and gateway.
	ChartsOld, ChartsNew string
	// VersionOld and VersionNew are the versions that the two Istios report.
	VersionOld, VersionNew string

	// GatewayAPICRDs is a folder with the standard channel's manifests.
	GatewayAPICRDs string
}

// Prepare returns the programs, first building those that are not in the cache.
func Prepare(ctx context.Context, progress io.Writer) (*Programs, error) {
	b, err := newBuilder(progress)
	if err != nil {
		return nil, err
	}
	p := &Programs{}
	if err := b.kubernetes(ctx, p); err != nil {
		return nil, err
	}
	if p.Helm3, err = b.helm3(ctx); err != nil {
		return nil, err
	}
	older, err := b.istio(ctx, "istio-old", OldVersion, EnvIstioOld)
	if err != nil {
		return nil, err
	}
	newer, err := b.istio(ctx, "istio-new", NewVersion, EnvIstioNew)
	if err != nil {
		return nil, err
	}
	p.IstioctlOld, p.IstiodOld, p.ChartsOld, p.VersionOld = older.istioctl, older.istiod, older.charts, older.version
	p.IstioctlNew, p.IstiodNew, p.ChartsNew, p.VersionNew = newer.istioctl, newer.istiod, newer.charts, newer.version
	if p.GatewayAPICRDs, err = b.gatewayAPI(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

type builder struct {
	cache
	// tools is the folder of the modules that pin the programs.
	tools string
}

func newBuilder(progress io.Writer) (*builder, error) {
	root, err := RepoRoot()
	if err != nil {
		return nil, err
	}
	dir := os.Getenv(EnvCache)
	if dir == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("no cache folder, set %s: %w", EnvCache, err)
		}
		dir = filepath.Join(userCache, "meshupgrade-lab")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if progress == nil {
		progress = io.Discard
	}
	return &builder{cache: cache{dir: dir, progress: progress}, tools: filepath.Join(root, "test", "tools")}, nil
}

// RepoRoot finds the checkout: above the working directory, or else above this source file.
func RepoRoot() (string, error) {
	workDir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	_, source, _, _ := runtime.Caller(0)
	for _, dir := range []string{workDir, filepath.Dir(source)} {
		for ; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if exists(filepath.Join(dir, "test", "tools", "istio-old", "go.mod")) {
				return dir, nil
			}
		}
	}
	return "", errors.New("found no test/tools folder: run the lab from inside the repository")
}

func (b *builder) gatewayAPI(ctx context.Context) (string, error) {
	m, err := b.module("gateway-api", "sigs.k8s.io/gateway-api")
	if err != nil {
		return "", err
	}
	return b.ensure(ctx, entry{
		key:  "gateway-api-" + m.version,
		task: "fetching the Gateway API " + m.version + " CRDs (seconds)",
		fill: func(dir string) error {
			source, err := m.download(ctx)
			if err != nil {
				return err
			}
			return os.CopyFS(dir, os.DirFS(filepath.Join(source, "config", "crd", "standard")))
		},
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
