package programs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

const condaHelm3 = "3.19.0"

// helm3 returns the path of conda-forge's Helm 3, or else of one built from source.
func (b *builder) helm3(ctx context.Context) (_ string, err error) {
	var dir string
	if os.Getenv(EnvFromSource) != "1" {
		dir, err = b.conda(ctx, "conda-helm-"+condaHelm3, "Helm "+condaHelm3, "kubernetes-helm="+condaHelm3)
	}
	if err != nil && ctx.Err() == nil {
		b.report(fmt.Sprintf("falling back to a build from source: %v", err))
	}
	if dir == "" {
		dir, err = b.compileHelm(ctx, "helm3", "helm.sh/helm/v3")
	}
	return filepath.Join(dir, "helm"), err
}

func (b *builder) compileHelm(ctx context.Context, folder, path string) (string, error) {
	m, err := b.module(folder, path)
	if err != nil {
		return "", err
	}
	return b.compile(ctx, m, recipe{
		name: "helm", version: m.version, duration: "4 minutes",
		packages: map[string]string{"helm": "/cmd/helm"},
		stamps:   []string{m.path + "/internal/version.version=" + m.version},
	})
}
