// Package installer runs the programs that install Istio.
package installer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/child"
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
	if i.Version, err = child.ReportedVersion(output); err != nil {
		return nil, fmt.Errorf("%s does not report an istioctl version", path)
	}
	if !want.Admits(i.Version) {
		return nil, fmt.Errorf("%s is istioctl %s, but %s is needed", path, i.Version, want.AsGiven())
	}
	return i, nil
}

// prechecks bounds those of clusters that are read side by side, as each holds its whole cluster in memory.
var prechecks = semaphore.NewWeighted(int64(max(8, runtime.NumCPU())))

// precheckLimit ends an istioctl whose watches never sync, as behind a proxy that buffers them. It would wait for ever.
var precheckLimit = 5 * time.Minute

// Precheck returns the messages of istioctl's own check for an upgrade from the given version.
func (i *Istioctl) Precheck(
	ctx context.Context, from release.Version, istioNamespace string,
) ([]precheck.IstioctlMessage, error) {
	args := []string{"x", "precheck", "--output=json", "--istioNamespace=" + istioNamespace}
	if from.Known() && i.Version.Has(release.PrecheckFromVersionFlag) {
		args = append(args, fmt.Sprintf("--from-version=%d.%d", from.Major, from.Minor))
	}
	if err := prechecks.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer prechecks.Release(1)
	ctx, cancel := context.WithTimeoutCause(ctx, precheckLimit, fmt.Errorf(
		"istioctl x precheck gave no answer in %s; it must be able to watch the cluster", precheckLimit))
	defer cancel()
	output, runErr := i.run(ctx, nil, args...)
	var messages []precheck.IstioctlMessage
	err := child.DecodeFrom(output, "[", &messages)
	switch {
	case err == nil && len(messages) > 0:
		// It exits with an error whenever it has a warning.
		return messages, nil
	case runErr != nil:
		return nil, runErr
	case err != nil && len(bytes.TrimSpace(output)) > 0:
		return nil, fmt.Errorf("cannot read the answer of istioctl x precheck: %s", child.Tail(output))
	}
	return nil, nil
}
