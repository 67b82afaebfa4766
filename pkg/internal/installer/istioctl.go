// Package installer runs the programs that install Istio.
package installer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/cluster"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/release"
)

// ErrNoIstioctl means that no istioctl was named, and PATH has none of the version needed.
var ErrNoIstioctl = errors.New("no suitable istioctl on PATH")

// Istioctl is an istioctl of a known version, tied to one cluster and identity.
type Istioctl struct {
	Version release.Version

	path    string
	cluster *cluster.Client
}

// FindIstioctl checks the istioctl at path. Without a path, it takes the first on PATH that has the wanted version.
func FindIstioctl(ctx context.Context, path string, want release.Version, c *cluster.Client) (*Istioctl, error) {
	wanted := want.String()
	if want.AnyPatch {
		wanted = fmt.Sprintf("%d.%d", want.Major, want.Minor)
	}
	fix := fmt.Sprintf("download istioctl %s from https://github.com/istio/istio/releases and pass it with --istioctl PATH", wanted)
	if path != "" {
		found, err := identify(ctx, path, want, c)
		if err != nil {
			return nil, fmt.Errorf("%w; %s", err, fix)
		}
		return found, nil
	}
	var rejected string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		// Like exec.LookPath, never run what merely lies in the working directory.
		candidate, err := exec.LookPath(filepath.Join(dir, "istioctl"))
		if err != nil || !filepath.IsAbs(dir) {
			continue
		}
		found, err := identify(ctx, candidate, want, c)
		if err == nil || ctx.Err() != nil {
			return found, err
		}
		if rejected == "" {
			rejected = ": " + err.Error()
		}
	}
	return nil, fmt.Errorf("%w%s; %s", ErrNoIstioctl, rejected, fix)
}

func identify(ctx context.Context, path string, want release.Version, c *cluster.Client) (*Istioctl, error) {
	resolved, err := exec.LookPath(path)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", path, errors.Unwrap(err))
	}
	i := &Istioctl{path: resolved, cluster: c}
	output, err := i.run(ctx, nil, "version", "--remote=false", "--output=json")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var versions struct {
		Client struct {
			Version string `json:"version"`
		} `json:"clientVersion"`
	}
	if err = decodeFrom(output, "{", &versions); err == nil {
		i.Version, err = release.Parse(versions.Client.Version)
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not report an istioctl version", path)
	}
	if !want.Admits(i.Version) {
		return nil, fmt.Errorf("%s is istioctl %s, but %s is needed", path, i.Version, want)
	}
	return i, nil
}

// Precheck returns the messages of istioctl's own check for an upgrade from the given version.
func (i *Istioctl) Precheck(ctx context.Context, from release.Version, istioNamespace string) ([]precheck.IstioctlMessage, error) {
	args := []string{"x", "precheck", "--output=json", "--istioNamespace=" + istioNamespace}
	if from.Known() {
		args = append(args, fmt.Sprintf("--from-version=%d.%d", from.Major, from.Minor))
	}
	output, runErr := i.run(ctx, nil, args...)
	var messages []precheck.IstioctlMessage
	err := decodeFrom(output, "[", &messages)
	switch {
	case err == nil && len(messages) > 0:
		// It exits with an error whenever it has a warning.
		return messages, nil
	case runErr != nil:
		return nil, runErr
	case err != nil && len(bytes.TrimSpace(output)) > 0:
		return nil, fmt.Errorf("cannot read the answer of istioctl x precheck: %s", tail(output))
	}
	return nil, nil
}

// decodeFrom decodes the JSON that begins a line with opening, skipping log lines around it.
func decodeFrom[T any](output []byte, opening string, into *T) error {
	start := strings.Index("\n"+string(output), "\n"+opening)
	if start < 0 {
		return errors.New("no JSON in the output")
	}
	return json.NewDecoder(bytes.NewReader(output[start:])).Decode(into)
}
