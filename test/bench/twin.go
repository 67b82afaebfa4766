//go:build unix

package main

import (
	"context"
	"fmt"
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
	if err := m.grow(ctx, smallMesh, 1); err != nil {
		return err
	}
	saved := filepath.Join(m.Dir, "small.json.gz")
	if _, err := m.timed(ctx, m.plugin, "snapshot", saved)(); err != nil {
		return err
	}
	costs, err := medians(b.runs, m.onTwins(ctx, "--snapshot", saved))
	if err == nil {
		b.add(row{fmt.Sprintf("twin, snapshot of %d workloads", smallMesh), "s", "the limit", costs[0].seconds, 5, 1})
	}
	return err
}

func (m *largeMesh) onTwins(ctx context.Context, flags ...string) func() (cost, error) {
	p := m.Programs
	return func() (cost, error) {
		return m.previewAll(ctx, append(flags, "--to", p.VersionNew, "-f", shop.Overlay, "--istioctl", p.IstioctlNew,
			"--istiod", p.VersionOld+"="+p.IstiodOld, "--istiod", p.VersionNew+"="+p.IstiodNew)...)
	}
}
