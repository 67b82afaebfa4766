//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

const smallMesh = 20

func (b *bench) twin(ctx context.Context) error {
	m, err := b.startMesh(ctx)
	if err != nil {
		return err
	}
	defer m.Stop()
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	p, saved := m.Programs, filepath.Join(dir, "small.json.gz")
	onTwins := func(flags ...string) func() (cost, error) {
		return func() (cost, error) {
			return m.previewAll(
				ctx,
				append(flags, "--to", p.VersionNew, "-f", shop.Overlay, "--istioctl", p.IstioctlNew,
					"--istiod", p.VersionOld+"="+p.IstiodOld, "--istiod", p.VersionNew+"="+p.IstiodNew)...)
		}
	}
	if err := m.grow(ctx, smallMesh, 1); err != nil {
		return err
	}
	if _, err := m.timed(ctx, m.plugin, "snapshot", saved)(); err != nil {
		return err
	}
	costs, err := medians(b.runs, onTwins("--snapshot", saved))
	if err != nil {
		return err
	}
	b.add(row{fmt.Sprintf("twin, snapshot of %d workloads", smallMesh), "s", "the limit", costs[0].seconds, 5, 1})

	if err := m.growAndInstall(ctx, b.deployments); err != nil {
		return err
	}
	if costs, err = medians(b.slowRuns, onTwins(), func() (cost, error) { return m.previewAll(ctx) }); err != nil {
		return err
	}
	what := fmt.Sprintf("twin, %d workloads", b.deployments)
	b.add(row{what, "s", "live proxy-diff", costs[0].seconds, costs[1].seconds, 1.2})
	return nil
}
