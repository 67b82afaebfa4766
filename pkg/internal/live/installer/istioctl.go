// Package installer runs the programs that install Istio.
package installer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Istioctl is an istioctl of a known version, tied to one cluster and identity.
type Istioctl struct {
	Version release.Version

	path    string
	cluster *kube.Client
}

func identify(ctx context.Context, path string, want release.Version, c *kube.Client) (*Istioctl, error) {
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
		return nil, fmt.Errorf("%s is istioctl %s, but %s is needed", path, i.Version, want.AsGiven())
	}
	return i, nil
}

// Precheck returns the messages of istioctl's own check for an upgrade from the given version.
func (i *Istioctl) Precheck(
	ctx context.Context, from release.Version, istioNamespace string,
) ([]precheck.IstioctlMessage, error) {
	args := []string{"x", "precheck", "--output=json", "--istioNamespace=" + istioNamespace}
	if from.Known() && i.Version.Has(release.PrecheckFromVersionFlag) {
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
