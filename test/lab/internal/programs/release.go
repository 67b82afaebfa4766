package programs

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
)

const condaGoreleaser = "2.11.2"

// Release holds the paths of what builds, checks and installs a release.
type Release struct {
	Goreleaser, Krew, KrewValidator string
	// K9sSchema is the JSON schema of k9s's plugin files.
	K9sSchema string
}

// PrepareRelease returns those programs, first building the ones that are not in the cache.
func PrepareRelease(ctx context.Context, progress io.Writer) (*Release, error) {
	b, err := newBuilder(progress)
	if err != nil {
		return nil, err
	}
	r := &Release{}
	if r.Goreleaser, err = b.goreleaser(ctx); err != nil {
		return nil, err
	}
	krew, err := b.module("krew", "sigs.k8s.io/krew")
	if err != nil {
		return nil, err
	}
	dir, err := b.compile(ctx, krew, recipe{
		name: "krew", version: krew.version, duration: "a minute",
		packages: map[string]string{
			"kubectl-krew":           "/cmd/krew",
			"validate-krew-manifest": "/cmd/validate-krew-manifest",
		},
	})
	if err != nil {
		return nil, err
	}
	r.Krew, r.KrewValidator = filepath.Join(dir, "kubectl-krew"), filepath.Join(dir, "validate-krew-manifest")
	k9s, err := b.module("k9s", "github.com/derailed/k9s")
	if err != nil {
		return nil, err
	}
	source, err := k9s.download(ctx)
	r.K9sSchema = filepath.Join(source, "internal", "config", "json", "schemas", "plugins.json")
	return r, err
}

func (b *builder) goreleaser(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("goreleaser"); err == nil {
		return path, nil
	}
	dir, err := b.conda(ctx, "conda-goreleaser-"+condaGoreleaser, "GoReleaser "+condaGoreleaser,
		"goreleaser="+condaGoreleaser)
	if err == nil && dir == "" {
		err = errors.New("neither goreleaser nor micromamba is on PATH")
	}
	return filepath.Join(dir, "goreleaser"), err
}
