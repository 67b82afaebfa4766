package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/process"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/programs"
)

const (
	scrapeInterval   = 250 * time.Millisecond
	prometheusConfig = `
global: {scrape_interval: %s}
scrape_configs:
- job_name: proxies
  metrics_path: /stats/prometheus
  file_sd_configs: [{files: [targets.json], refresh_interval: 1s}]
`
)

// Prometheus is a real server that scrapes the lab's proxies.
type Prometheus struct {
	URL string
	lab *Lab
}

// StartPrometheus runs one until the test ends. It returns an error only where the program cannot be had.
func (l *Lab) StartPrometheus(t testing.TB) (*Prometheus, error) {
	t.Helper()
	program, err := programs.Prometheus(t.Context(), os.Stderr)
	if err != nil {
		return nil, fmt.Errorf("no Prometheus server, install one: %w", err)
	}
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yml")
	address, err := process.FreeAddress()
	settings := fmt.Appendf(nil, prometheusConfig, scrapeInterval)
	if err := errors.Join(err, os.WriteFile(config, settings, 0o600)); err != nil {
		t.Fatal(err)
	}
	server, err := process.StartLogged(exec.Command(program, "--config.file", config,
		"--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", address),
		l.path("logs", "prometheus.log"))
	if err != nil {
		t.Fatal(err)
	}
	var publisher sync.WaitGroup
	t.Cleanup(func() {
		publisher.Wait()
		server.Kill()
	})
	publisher.Go(func() {
		for t.Context().Err() == nil {
			if err := l.publishTargets(filepath.Join(dir, "targets.json")); err != nil {
				t.Errorf("telling Prometheus of the proxies: %v", err)
				return
			}
			time.Sleep(scrapeInterval)
		}
	})
	return &Prometheus{URL: "http://" + address, lab: l}, nil
}

func (l *Lab) publishTargets(path string) error {
	type group struct {
		Targets []string          `json:"targets"`
		Labels  map[string]string `json:"labels"`
	}
	groups := []group{}
	for _, target := range l.MetricsTargets() {
		labels := map[string]string{"namespace": target.Namespace, "pod": target.Pod}
		groups = append(groups, group{[]string{target.Address}, labels})
	}
	content, err := json.Marshal(groups)
	if err != nil {
		return err
	}
	if published, err := os.ReadFile(path); err == nil && bytes.Equal(published, content) {
		return nil
	}
	// The rename keeps Prometheus from reading half a file.
	return errors.Join(os.WriteFile(path+".new", content, 0o600), os.Rename(path+".new", path))
}

// AwaitScrapes waits until every live proxy has been scraped.
func (p *Prometheus) AwaitScrapes(t testing.TB) {
	t.Helper()
	client, err := promapi.NewClient(promapi.Config{Address: p.URL})
	if err != nil {
		t.Fatal(err)
	}
	Eventually(t, func() error {
		known, err := promv1.NewAPI(client).Targets(t.Context())
		if err != nil {
			return err
		}
		for _, target := range p.lab.MetricsTargets() {
			if !slices.ContainsFunc(known.Active, func(a promv1.ActiveTarget) bool {
				return string(a.Labels["instance"]) == target.Address && a.Health == promv1.HealthGood
			}) {
				return fmt.Errorf("pod %s/%s has not been scraped", target.Namespace, target.Pod)
			}
		}
		return nil
	})
}

// SkipOutsideCI skips a test that lacks a program, and fails it where the variable CI is set.
func SkipOutsideCI(t testing.TB, lack error) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(lack)
	}
	t.Skip(lack)
}
