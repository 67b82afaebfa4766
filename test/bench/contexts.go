//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	manyContexts = 20
	distance     = 50 * time.Millisecond
)

// contexts gives one API server many names, each behind a delay of its own, as twenty would not fit on one machine.
func (b *bench) contexts(ctx context.Context) error {
	m, err := b.startMesh(ctx)
	if err != nil {
		return err
	}
	defer m.Stop()
	if err := m.grow(ctx, smallMesh, replicas); err != nil {
		return err
	}
	config := clientcmdapi.NewConfig()
	var names []string
	for i := range manyContexts {
		proxy, err := m.proxy(func() { time.Sleep(distance) })
		if err != nil {
			return err
		}
		defer proxy.Close()
		name := fmt.Sprint("cluster-", i)
		config.Clusters[name] = &clientcmdapi.Cluster{Server: proxy.URL}
		config.Contexts[name], names = &clientcmdapi.Context{Cluster: name}, append(names, name)
	}
	path := filepath.Join(m.Dir, "contexts.kubeconfig")
	if err := clientcmd.WriteToFile(*config, path); err != nil {
		return err
	}
	defer os.Remove(path)
	precheck := func(contexts int, flags ...string) func() (cost, error) {
		return m.timed(ctx, m.plugin, append(flags, "--kubeconfig", path, "--contexts", strings.Join(names[:contexts], ","),
			"--to", m.Programs.VersionNew)...)
	}
	alone := []string{"precheck", "--skip-istioctl"}
	withPass := []string{"precheck", "--istioctl", m.Programs.IstioctlNew}
	costs, err := medians(b.runs, precheck(1, alone...), precheck(5, alone...), precheck(manyContexts, alone...),
		precheck(1, withPass...), precheck(manyContexts, withPass...))
	if err == nil {
		const one = "itself with 1"
		what := fmt.Sprintf(", %d contexts", manyContexts)
		b.add(row{"precheck --skip-istioctl, 5 contexts", "s", one, costs[1].seconds, costs[0].seconds, 4})
		b.add(row{"precheck --skip-istioctl" + what, "s", one, costs[2].seconds, costs[0].seconds, 4})
		b.add(row{"precheck" + what, "s", one, costs[4].seconds, costs[3].seconds, 4})
	}
	return err
}
