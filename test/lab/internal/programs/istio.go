package programs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"sigs.k8s.io/yaml"
)

const releaseHub = "docker.io/istio"

// chartFolders maps each chart's published name to its place under manifests/charts.
var chartFolders = map[string]string{
	"base":    "base",
	"istiod":  "istio-control/istio-discovery",
	"cni":     "istio-cni",
	"ztunnel": "ztunnel",
	"gateway": "gateway",
}

type istio struct {
	version, istioctl, istiod, charts string
}

// istio builds the snapshot pinned in folder, unless the variable override names a release.
func (b *builder) istio(ctx context.Context, folder, version, override string) (istio, error) {
	if dir := os.Getenv(override); dir != "" {
		release, err := b.istioRelease(ctx, dir)
		if err != nil {
			return istio{}, fmt.Errorf("%s: %w", override, err)
		}
		return release, nil
	}
	m, err := b.module(folder, "istio.io/istio")
	if err != nil {
		return istio{}, err
	}
	const stamp = "istio.io/istio/pkg/version."
	bin, err := b.compile(ctx, m, recipe{
		name: "istio", version: version, duration: "6 minutes", tags: "vtprotobuf,disable_pgv",
		packages: map[string]string{
			"istioctl":        "/istioctl/cmd/istioctl",
			"pilot-discovery": "/pilot/cmd/pilot-discovery",
		},
		stamps: []string{
			stamp + "buildVersion=" + version, stamp + "buildTag=" + version, stamp + "buildHub=" + releaseHub,
		},
	})
	if err != nil {
		return istio{}, err
	}
	charts, err := b.charts(ctx, version, m.version, func() (string, error) { return m.download(ctx) })
	return newIstio(version, bin, charts), err
}

// istioRelease uses an unpacked release archive to which pilot-discovery was added.
func (b *builder) istioRelease(ctx context.Context, dir string) (istio, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return istio{}, err
	}
	content, err := os.ReadFile(filepath.Join(dir, "manifests", "charts", "base", "Chart.yaml"))
	if err != nil {
		return istio{}, fmt.Errorf("not an unpacked Istio release: %w", err)
	}
	var chart struct {
		Version string `json:"version"`
	}
	if err := yaml.Unmarshal(content, &chart); err != nil {
		return istio{}, fmt.Errorf("reading the base chart's version: %w", err)
	}
	release := newIstio(chart.Version, filepath.Join(dir, "bin"), "")
	if !exists(release.istioctl) {
		return istio{}, fmt.Errorf("%s is missing", release.istioctl)
	}
	if !exists(release.istiod) {
		return istio{}, fmt.Errorf("%s is missing: copy it from /usr/local/bin of the release's pilot image",
			release.istiod)
	}
	release.charts, err = b.charts(ctx, chart.Version, dir, func() (string, error) { return dir, nil })
	return release, err
}

func newIstio(version, bin, charts string) istio {
	return istio{
		version:  version,
		istioctl: filepath.Join(bin, "istioctl"),
		istiod:   filepath.Join(bin, "pilot-discovery"),
		charts:   charts,
	}
}

// charts copies the charts of the Istio tree that locate returns; origin identifies that tree.
func (b *builder) charts(ctx context.Context, version, origin string, locate func() (string, error)) (string, error) {
	return b.ensure(ctx, entry{
		key:  "charts-" + version + "-" + fingerprint(origin),
		task: "copying the Istio " + version + " charts (seconds)",
		fill: func(dir string) error {
			tree, err := locate()
			if err != nil {
				return err
			}
			for name, folder := range chartFolders {
				source := filepath.Join(tree, "manifests", "charts", folder)
				if err := copyChart(source, filepath.Join(dir, name), version); err != nil {
					return err
				}
			}
			return nil
		},
	})
}

func copyChart(source, target, version string) error {
	if err := os.CopyFS(target, os.DirFS(source)); err != nil {
		return err
	}
	for _, name := range []string{"Chart.yaml", "values.yaml"} {
		path := filepath.Join(target, name)
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(stampRelease(string(content), version)), 0o644); err != nil {
			return err
		}
	}
	return nil
}

var (
	placeholderVersion = regexp.MustCompile(`(?m)^(version|appVersion): 1\.0\.0$`)
	placeholderTag     = regexp.MustCompile(`(?m)^( *tag): latest$`)
	testingHub         = regexp.MustCompile(`(?m)^( *hub): \S*testing$`)
)

// stampRelease replaces the placeholders that Istio's source tree leaves to its release process.
func stampRelease(content, version string) string {
	content = placeholderVersion.ReplaceAllString(content, "${1}: "+version)
	content = placeholderTag.ReplaceAllString(content, "${1}: "+version)
	return testingHub.ReplaceAllString(content, "${1}: "+releaseHub)
}
