//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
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
	home, err := m.Client.CoreV1().Namespaces().Get(ctx, "istio-system", metav1.GetOptions{})
	if err != nil {
		return err
	}
	config := clientcmdapi.NewConfig()
	var names []string
	for i := range manyContexts {
		proxy, err := m.proxy(delay, withNewUID(home.UID)) //nolint:bodyclose // It is no response yet.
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
		return m.timed(
			ctx,
			m.plugin,
			append(flags, "--kubeconfig", path, "--contexts", strings.Join(names[:contexts], ","),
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

const namespacesPath = "/api/v1/namespaces"

func delay(r *http.Request) {
	if r.URL.Path == namespacesPath {
		r.Header.Del("Accept-Encoding")
	}
	time.Sleep(distance)
}

// withNewUID keeps the plugin from seeing that two contexts name one cluster.
func withNewUID(old types.UID) func(*http.Response) error {
	own := uuid.NewUUID()
	return func(r *http.Response) error {
		if r.Request.URL.Path != namespacesPath || r.Request.URL.Query().Has("watch") {
			return nil
		}
		defer r.Body.Close()
		body, err := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(old), []byte(own))))
		return err
	}
}
