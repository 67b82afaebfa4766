package programs

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
)

const condaPrometheus = "2.34.0"

// Prometheus returns the path of a Prometheus server: the one on PATH, or else conda-forge's.
func Prometheus(ctx context.Context, progress io.Writer) (string, error) {
	if path, err := exec.LookPath("prometheus"); err == nil {
		return path, nil
	}
	b, err := newBuilder(progress)
	if err != nil {
		return "", err
	}
	dir, err := b.conda(ctx, "conda-prometheus-"+condaPrometheus, "Prometheus "+condaPrometheus,
		"prometheus="+condaPrometheus)
	if err != nil {
		return "", err
	}
	if dir == "" {
		return "", errors.New("neither prometheus nor micromamba is on PATH")
	}
	return filepath.Join(dir, "prometheus"), nil
}
