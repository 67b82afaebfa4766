package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// teamFiles maps a path inside a folder to its content.
type teamFiles map[string]string

// teamApps has a namespace that follows a tag, one that names the old revision, and a pod template that names it.
var teamApps = "# The shop.\n" + webIn("shop", revisionKey+": prod") +
	webIn("stock", revisionKey+": "+oldRevision) + `---
apiVersion: v1
kind: Namespace
metadata:
  name: office
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: till
  namespace: office
spec:
  selector:
    matchLabels:
      app: till
  template:
    metadata:
      labels:
        app: till
        istio.io/rev: "` + oldRevision + `"  # pinned
    spec:
      containers:
      - name: till
        image: shop.example/till:1.0
`

// teamNamespaces are those of teamApps and the gateway's.
var teamNamespaces = []string{istioNamespace, "office", "shop", "stock"}

func (f teamFiles) write(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range f {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func readTeamFiles(t *testing.T, dir string) teamFiles {
	t.Helper()
	files := teamFiles{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	}))
	return files
}

// differences names the files that were added, changed or removed.
func (f teamFiles) differences(other teamFiles) []string {
	both := maps.Clone(f)
	maps.Copy(both, other)
	maps.DeleteFunc(both, func(name, _ string) bool { return f[name] == other[name] })
	return slices.Sorted(maps.Keys(both))
}

// teamMesh is a lab whose mesh is deployed from a folder.
type teamMesh struct {
	*cluster
	checkout string
	// firstRevision is the one that the folder installs before any upgrade.
	firstRevision string
	// namespaces each have one pod with a proxy.
	namespaces []string
	// canaryArgs tell canary what to install from.
	canaryArgs []string
}

// args returns the command line of an unattended run that reports in JSON.
func (m teamMesh) args(command string, more ...string) []string {
	args := []string{command, "-o", "json"}
	if command != "status" {
		args = append(args, "--yes", "--soak", "0s", "--timeout", "60s", "--istioctl", m.Programs.IstioctlNew)
	}
	if command == "canary" || command == "promote" {
		args = append(args, "--skip-istioctl")
	}
	if command == "canary" {
		args = slices.Concat(args, []string{"--to", m.Programs.VersionNew}, m.canaryArgs)
	}
	return append(args, more...)
}

// edit runs a command with --checkout. It must change the files that it names and no other, or none in a dry run.
func (m teamMesh) edit(t *testing.T, command string, more ...string) (result, api.Sources) {
	t.Helper()
	before := readTeamFiles(t, m.checkout)
	r := m.run(t, append(m.args(command, more...), "--checkout", m.checkout)...)
	var sources api.Sources
	if command == "status" {
		sources = decode[api.StatusReport](r).Sources
	} else {
		sources = decode[api.RunReport](r).Sources
	}
	var named []string
	if sources.Checkout != nil && !slices.Contains(more, "--dry-run") {
		named = slices.Sorted(slices.Values(sources.Checkout.Files))
	}
	equal(t, "the files that "+command+" changed", before.differences(readTeamFiles(t, m.checkout)), named)
	return r, sources
}

// sourceField returns the old and the new text of one of a change's fields, which are empty if it has none.
func sourceField(t *testing.T, change api.SourceChange, key string) (before, after string) {
	t.Helper()
	for _, field := range change.Fields {
		if field.Key == key && field.Old != nil {
			check(t, json.Unmarshal(field.Old, &before))
		}
		if field.Key == key && field.New != nil {
			check(t, json.Unmarshal(field.New, &after))
		}
	}
	return before, after
}

func (m teamMesh) versionOf(revision string) string {
	if revision == m.newRevision {
		return m.Programs.VersionNew
	}
	return m.Programs.VersionOld
}

// wantSound replaces every proxy's pod, and fails the test unless the mesh then works on revision.
// The control planes must be that one and the idle ones.
func (m teamMesh) wantSound(t *testing.T, revision string, idle ...string) {
	t.Helper()
	want := map[string][]string{}
	for _, installed := range append(idle, revision) {
		want["istiod "+installed] = []string{"pilot:" + m.versionOf(installed)}
	}
	for _, namespace := range m.namespaces {
		want[namespace+" "+revision] = []string{"proxyv2:" + m.versionOf(revision)}
	}
	now := m.state(t)
	equal(t, "control planes", now.Revisions, slices.Sorted(slices.Values(append(idle, revision))))
	for tag, target := range now.Tags {
		equal(t, "the target of the tag "+tag, target, revision)
	}
	m.awaitRollouts(t)
	for _, namespace := range m.namespaces {
		check(t, m.Client.CoreV1().Pods(namespace).DeleteCollection(t.Context(),
			metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0)},
			metav1.ListOptions{LabelSelector: "app!=istiod"}))
	}
	var got map[string][]string
	lab.Eventually(t, func() (err error) {
		got, err = m.istioImages(t)
		return err
	})
	equal(t, "Istio's containers", got, want)
	m.awaitValidators(t)
	m.wantRoutesValidated(t)
}

func (m teamMesh) awaitRollouts(t *testing.T) {
	t.Helper()
	lab.Eventually(t, func() error {
		list, err := m.Client.AppsV1().Deployments(metav1.NamespaceAll).List(t.Context(), metav1.ListOptions{})
		check(t, err)
		for _, d := range list.Items {
			if s := d.Status; s.ObservedGeneration != d.Generation || s.Replicas != *d.Spec.Replicas ||
				s.UpdatedReplicas != s.Replicas || s.ReadyReplicas != s.Replicas {
				return fmt.Errorf("%s/%s has the status %+v", d.Namespace, d.Name, s)
			}
		}
		return nil
	})
}

// istioImages lists Istio's containers by "istiod REVISION" or "NAMESPACE REVISION", once each Deployment has one
// pod and that is ready.
func (m teamMesh) istioImages(t *testing.T) (map[string][]string, error) {
	t.Helper()
	pods, err := m.Client.CoreV1().Pods(metav1.NamespaceAll).List(t.Context(), metav1.ListOptions{})
	check(t, err)
	live := slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
	if want := len(m.list(t, "", deployments)); len(live) != want {
		return nil, fmt.Errorf("%d pods for %d Deployments", len(live), want)
	}
	images := map[string][]string{}
	for _, p := range live {
		if !lab.PodReady(&p) {
			return nil, fmt.Errorf("%s/%s is not ready: %+v", p.Namespace, p.Name, p.Status.ContainerStatuses)
		}
		key := p.Namespace + " " + proxyRevision(p)
		if p.Labels["app"] == "istiod" {
			key = "istiod " + p.Labels[revisionKey]
		}
		for _, container := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
			if container.Name == "istio-proxy" || container.Name == "discovery" {
				images[key] = append(images[key], path.Base(strings.TrimSuffix(container.Image, "-distroless")))
			}
		}
	}
	return images, nil
}

func (m teamMesh) wantRoutesValidated(t *testing.T) {
	t.Helper()
	create := func(spec string) result {
		cmd := m.Command(t.Context(), m.Programs.Kubectl, "create", "--dry-run=server", "-n", "shop", "-f", "-")
		cmd.Stdin = strings.NewReader(
			"apiVersion: networking.istio.io/v1\nkind: VirtualService\nmetadata: {name: web}\nspec: " + spec)
		return finish(t, cmd)
	}
	create("{hosts: [web], http: [{route: [{destination: {host: web}}]}]}").succeeds()
	create("{hosts: [web]}").exits(1).says(`validation.istio.io" denied the request`)
}
