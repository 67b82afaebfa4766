package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// helmMesh is a lab whose Istio is made of Helm releases in one namespace.
type helmMesh struct {
	*cluster
	namespace string
}

// helmValues holds the values that the upgrade has to carry, change or drop.
type helmValues struct {
	Revision        string
	RevisionTags    []string
	DefaultRevision string
	Global          struct{ Tag string }
	MeshConfig      struct{ AccessLogFile string }
}

func (m helmMesh) helm(t *testing.T, args ...string) string {
	t.Helper()
	return m.Run(t, m.Programs.Helm, append(args, "--namespace", m.namespace)...)
}

func (m helmMesh) install(t *testing.T, release, chart string, args ...string) {
	t.Helper()
	m.helm(t, append([]string{"install", release, filepath.Join(m.Programs.ChartsOld, chart), "--create-namespace"},
		args...)...)
}

func (m helmMesh) values(t *testing.T, release string) (values helmValues) {
	t.Helper()
	check(t, json.Unmarshal([]byte(m.helm(t, "get", "values", release, "-o", "json")), &values))
	values.RevisionTags = slices.Sorted(slices.Values(values.RevisionTags))
	return values
}

// charts maps each deployed release to its chart and version.
func (m helmMesh) charts(t *testing.T) map[string]string {
	t.Helper()
	var releases []struct{ Name, Chart string }
	check(t, json.Unmarshal([]byte(m.helm(t, "list", "--deployed", "-o", "json")), &releases))
	charts := map[string]string{}
	for _, release := range releases {
		charts[release.Name] = release.Chart
	}
	return charts
}

// upgradeInPlace is the user's next helm upgrade of a release.
func (m helmMesh) upgradeInPlace(t *testing.T, release, charts, chart string) {
	t.Helper()
	m.helm(t, "upgrade", release, filepath.Join(charts, chart), "--reuse-values")
}

// meshupgrade runs a writing command without istioctl. Only canary is told where the charts are.
func (m helmMesh) meshupgrade(t *testing.T, command string, more ...string) result {
	t.Helper()
	args := []string{command, "--yes", "--soak", "0s", "--timeout", "40s"}
	if command == "canary" || command == "promote" {
		args = append(args, "--skip-istioctl")
	}
	if command == "canary" {
		args = append(args, "--to", m.Programs.VersionNew, "--charts", m.Programs.ChartsNew)
	}
	return m.run(t, append(args, more...)...).succeeds()
}

// awaitProxies waits until each of the namespaces has one proxy, ready on revision.
func (m helmMesh) awaitProxies(t *testing.T, revision string, namespaces ...string) {
	t.Helper()
	want := map[string]map[string]int{}
	for _, namespace := range namespaces {
		want[namespace] = map[string]int{revision: 1}
	}
	lab.Eventually(t, func() error {
		if got := m.state(t).proxies(); !maps.EqualFunc(got, want, maps.Equal) {
			return fmt.Errorf("proxies are %v, want %v", got, want)
		}
		return nil
	})
}

// awaitNodeAgents waits until both nodes run istio-cni and ztunnel of a version, with ztunnel tied to the named istiod.
func (m helmMesh) awaitNodeAgents(t *testing.T, version, istiod string) {
	t.Helper()
	cni, ztunnel := "install-cni:"+version, "ztunnel:"+version+" "+istiod+"."+m.namespace+".svc:15012"
	lab.Eventually(t, func() error {
		pods, err := m.Client.CoreV1().Pods(m.namespace).
			List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name in (istio-cni, ztunnel)"})
		if err != nil {
			return err
		}
		var got []string
		for _, p := range pods.Items {
			agent := path.Base(strings.TrimSuffix(p.Spec.Containers[0].Image, "-distroless"))
			for _, variable := range p.Spec.Containers[0].Env {
				if variable.Name == "XDS_ADDRESS" {
					agent += " " + variable.Value
				}
			}
			if lab.PodReady(&p) {
				got = append(got, agent)
			}
		}
		if want := []string{cni, cni, ztunnel, ztunnel}; !slices.Equal(got, want) {
			return fmt.Errorf("ready node agents are %q, want %q", got, want)
		}
		return nil
	})
}

// wantRestored allows for the base chart, which stays upgraded, and whose labels the default validator carries.
func (m helmMesh) wantRestored(t *testing.T, before state) {
	t.Helper()
	now := m.state(t)
	for _, s := range []state{before, now} {
		validator := s.Webhooks["ValidatingWebhookConfiguration /istiod-default-validator"]
		labels := validator["metadata"].(map[string]any)["labels"].(map[string]any)
		delete(labels, "helm.sh/chart")
		delete(labels, "app.kubernetes.io/version")
	}
	equal(t, "setup", now.setup, before.setup)
	equal(t, "proxies", now.proxies(), before.proxies())
}

// keepsTags fails the test if the webhook or the Service of one of the user's tags is deleted while action runs.
func (m helmMesh) keepsTags(t *testing.T, action func()) {
	t.Helper()
	options := metav1.ListOptions{LabelSelector: tagKey + " in (default, prod)"}
	watchers := map[schema.GroupVersionResource]watch.Interface{}
	for _, resource := range []schema.GroupVersionResource{webhookResources[0], services} {
		watcher, err := m.Dynamic.Resource(resource).Watch(t.Context(), options)
		check(t, err)
		defer watcher.Stop()
		watchers[resource] = watcher
	}
	action()
	// Each watch is read up to the present state of every tag, so that it has missed nothing.
	for resource, watcher := range watchers {
		awaited := map[string]string{}
		for _, object := range m.list(t, options.LabelSelector, resource) {
			awaited[object.GetName()] = object.GetResourceVersion()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		_, err := watchtools.UntilWithoutRetry(ctx, watcher, func(event watch.Event) (bool, error) {
			object, ok := event.Object.(metav1.Object)
			if !ok || event.Type == watch.Deleted {
				return false, fmt.Errorf("a tag's %s: %s %v", resource.Resource, event.Type, event.Object)
			}
			if awaited[object.GetName()] == object.GetResourceVersion() {
				delete(awaited, object.GetName())
			}
			return len(awaited) == 0, nil
		})
		cancel()
		check(t, err)
	}
}

func (s setup) wantNoTrace(t *testing.T) {
	t.Helper()
	text := fmt.Sprint(s)
	if strings.Contains(text, "meshupgrade") || strings.Contains(text, "helm.sh/resource-policy") {
		t.Errorf("a label, tag or annotation of the plugin's is left: %s", text)
	}
}
