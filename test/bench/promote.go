//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// concurrency is the plugin's default.
const concurrency = 5

func (b *bench) promote(ctx context.Context) error {
	m, err := b.startUpgrade(ctx)
	if err != nil {
		return err
	}
	moved := false
	costs, err := medians(b.slowRuns,
		func() (cost, error) {
			if moved {
				if _, err := m.timed(ctx, m.plugin, "rollback", "--keep-revision", "--yes")(); err != nil {
					return cost{}, err
				}
			}
			moved = true
			return m.restartPhase(ctx)
		},
		func() (cost, error) { return m.rolloutByKubectl(ctx, b.sample) })
	if err == nil {
		what := fmt.Sprintf("promote's restarts, %d Deployments", b.deployments)
		b.add(row{what, "s", "kubectl rollout restart and status", costs[0].seconds, costs[1].seconds, 0.6})
	}
	return err
}

// restartPhase times promote from the line that opens its one wave to the line of that wave's gate.
func (m *largeMesh) restartPhase(ctx context.Context) (cost, error) {
	cmd := m.Command(ctx, m.plugin, "promote", "--yes", "--soak", "0s", "--waves", "100%", "--strategy", "tags",
		"--skip-gates", "connected,traffic", "--istioctl", m.Programs.IstioctlNew)
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return cost{}, err
	}
	var began, ended time.Time
	var last string
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		switch last = lines.Text(); {
		case strings.Contains(last, "] Wave 1"):
			began = time.Now()
		case strings.Contains(last, "gate ready") && ended.IsZero():
			ended = time.Now()
		}
	}
	if err := cmd.Wait(); err != nil {
		return cost{}, fmt.Errorf("promote: %w, after: %s", err, last)
	}
	if began.IsZero() || ended.IsZero() {
		return cost{}, errors.New("promote printed no wave or no gate")
	}
	return cost{seconds: ended.Sub(began).Seconds()}, nil
}

func (m *largeMesh) rolloutByKubectl(ctx context.Context, sample int) (cost, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	began := time.Now()
	for i := range sample {
		namespace, name := workloadName(i)
		group.Go(func() error {
			for _, verb := range []string{"restart", "status"} {
				rollout := m.Command(ctx, m.Programs.Kubectl, "rollout", verb, "deployment/"+name, "-n", namespace)
				if output, err := rollout.CombinedOutput(); err != nil {
					return fmt.Errorf("kubectl rollout %s: %w\n%s", verb, err, output)
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return cost{seconds: time.Since(began).Seconds() * float64(m.deployments) / float64(sample)}, err
}
