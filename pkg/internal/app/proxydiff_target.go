package app

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/xds"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var shortKinds = map[string]string{
	"po": "pod", "deploy": "deployment", "sts": "statefulset", "ds": "daemonset", "cj": "cronjob",
	"rs": "replicaset", "rc": "replicationcontroller", "gtw": "gateway",
}

// splitName reads NAME and TYPE/NAME, in which kubectl allows a short name, a plural and a group.
// The kind is in lower case.
func splitName(text string) (kind, name string) {
	kind, name, typed := strings.Cut(text, "/")
	if !typed {
		return "pod", text
	}
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	return cmp.Or(shortKinds[kind], strings.TrimSuffix(kind, "s")), name
}

// placesOf lists what a name can mean: itself in the namespace, or else NAME.NAMESPACE.
func placesOf(name, namespace string) []api.Object {
	places := []api.Object{{Namespace: namespace, Name: name}}
	if dot := strings.LastIndex(name, "."); dot >= 0 {
		places = append(places, api.Object{Namespace: name[dot+1:], Name: name[:dot]})
	}
	return places
}

func (t PreviewTarget) workloads(m *mesh.Mesh, namespace string) ([]*mesh.Workload, error) {
	if t.Name != "" {
		w, err := findWorkload(m, t.Name, namespace)
		return []*mesh.Workload{w}, err
	}
	workloads := slices.DeleteFunc(m.Meshed(), func(w *mesh.Workload) bool {
		return !w.HasProxy() || !t.AllNamespaces && w.Ref.Namespace != namespace
	})
	switch {
	case len(workloads) > 0:
		return workloads, nil
	case t.AllNamespaces:
		return nil, fmt.Errorf("no workload of this cluster has a proxy; see: %s status", phases.Plugin)
	}
	return nil, fmt.Errorf("no workload in namespace %s has a proxy; name another with -n, or use -A", namespace)
}

func findWorkload(m *mesh.Mesh, text, namespace string) (*mesh.Workload, error) {
	kind, name := splitName(text)
	if kind == "pod" {
		pod, err := findProxy(m, text, namespace)
		if err != nil {
			return nil, err
		}
		// The pod is previewed as it is, which need not be as its controller would make the next one.
		owner := workloadAt(m, strings.ToLower(mesh.OwnerOf(pod).Kind), mesh.OwnerOf(pod))
		w := *owner
		w.Ref, w.Pods, w.Template = snapshot.Pods.Ref(pod), []*corev1.Pod{pod}, owner.Template.DeepCopy()
		w.Template.Labels = pod.Labels
		return &w, nil
	}
	for _, place := range placesOf(name, namespace) {
		if w := workloadAt(m, kind, place); w != nil && w.HasProxy() {
			return w, nil
		} else if w != nil {
			return nil, fmt.Errorf("%s has no Envoy proxy, and would get none; name a workload that is in the mesh",
				w.Ref)
		}
	}
	return nil, fmt.Errorf("namespace %s has no workload %s; check the name and -n, "+
		"and write it as POD or TYPE/NAME, such as deploy/web", namespace, text)
}

func workloadAt(m *mesh.Mesh, kind string, place api.Object) *mesh.Workload {
	is := func(o api.Object) bool {
		return strings.EqualFold(o.Kind, kind) && o.Namespace == place.Namespace && o.Name == place.Name
	}
	for _, w := range m.Workloads {
		if is(w.Ref) {
			return w
		}
	}
	for _, gateway := range m.Gateways {
		if is(gateway.Ref()) {
			return gateway.Workload
		}
	}
	return nil
}

// findProxy returns the pod of that name, which must run an Envoy.
func findProxy(m *mesh.Mesh, text, namespace string) (*corev1.Pod, error) {
	kind, name := splitName(text)
	if kind != "pod" {
		return nil, fmt.Errorf("%s is not a pod; name two pods to compare live proxies, or one workload to preview it",
			text)
	}
	for _, place := range placesOf(name, namespace) {
		pod := snapshot.Pods.Get(m.Snapshot, place.Namespace, place.Name)
		switch {
		case pod == nil:
		case mesh.Finished(pod):
			return nil, fmt.Errorf("pod %s/%s has finished; name a running pod, or its workload", pod.Namespace,
				pod.Name)
		case mesh.RevisionOf(pod) == "":
			return nil, fmt.Errorf("pod %s/%s has no proxy; name a pod with an %s container", pod.Namespace, pod.Name,
				mesh.ProxyContainer)
		case slices.Contains(mesh.Proxy(&pod.Spec).Args, "ztunnel"):
			return nil, fmt.Errorf("pod %s/%s is a ztunnel, which has no Envoy config; name a sidecar, "+
				"a gateway or a waypoint", pod.Namespace, pod.Name)
		default:
			return pod, nil
		}
	}
	return nil, fmt.Errorf(
		"namespace %s has no pod %s; check the name and -n, or name a workload, such as deploy/%[2]s", namespace, name)
}

func revisionNamed(m *mesh.Mesh, flag, name string) (*mesh.Revision, error) {
	if revision := cmp.Or(m.Revision(name), m.Revision(m.Routing.Resolve(name))); revision != nil {
		return revision, nil
	}
	return nil, fmt.Errorf("revision %s is not installed; pass one of %s to %s", name, revisionNames(m.Revisions), flag)
}

func revisionNames(revisions []*mesh.Revision) string {
	var names []string
	for _, revision := range revisions {
		names = append(names, revision.Name)
	}
	return strings.Join(names, ", ")
}

// inUse splits the revisions other than except by whether one of the workloads uses them.
func inUse(m *mesh.Mesh, workloads []*mesh.Workload, except string) (used, unused []*mesh.Revision) {
	for _, revision := range m.Revisions {
		switch {
		case revision.Name == except:
		case slices.ContainsFunc(workloads, func(w *mesh.Workload) bool {
			return xds.RevisionOf(m, w, except) == revision.Name
		}):
			used = append(used, revision)
		default:
			unused = append(unused, revision)
		}
	}
	return used, unused
}

func (t PreviewTarget) newRevision(
	m *mesh.Mesh, sides api.Upgrade, workloads []*mesh.Workload,
) (*mesh.Revision, error) {
	if len(m.Revisions) < 2 {
		return nil, fmt.Errorf("there is no second revision to compare %s with; install one with: "+
			"%s canary --to VERSION", revisionNames(m.Revisions), phases.Plugin)
	}
	if name := cmp.Or(t.Revision, sides.ToRevision); name != "" {
		return revisionNamed(m, "--revision", name)
	}
	used, candidates := inUse(m, workloads, "")
	if t.FromRevision != "" {
		from, err := revisionNamed(m, "--from-revision", t.FromRevision)
		if err != nil {
			return nil, err
		}
		candidates = slices.DeleteFunc(slices.Concat(used, candidates),
			func(r *mesh.Revision) bool { return r == from })
	} else if a, b := m.Revisions[0], m.Revisions[1]; len(m.Revisions) == 2 && a.Version.Known() && b.Version.Known() &&
		a.Version.Compare(b.Version) != 0 {
		// The later release is the new side, also for workloads that have moved to it.
		return slices.MaxFunc(m.Revisions, func(a, b *mesh.Revision) int { return a.Version.Compare(b.Version) }), nil
	}
	if len(candidates) != 1 {
		return nil, fmt.Errorf("cannot tell which revision is the new one; pass one of %s to --revision",
			revisionNames(m.Revisions))
	}
	return candidates[0], nil
}

func (t PreviewTarget) oldRevision(
	m *mesh.Mesh, sides api.Upgrade, workloads []*mesh.Workload, to *mesh.Revision,
) (*mesh.Revision, error) {
	if t.FromRevision != "" {
		from, err := revisionNamed(m, "--from-revision", t.FromRevision)
		if from == to {
			return nil, fmt.Errorf("both sides are revision %s; pass another to --revision or --from-revision", to.Name)
		}
		return from, err
	}
	candidates, unused := inUse(m, workloads, to.Name)
	if len(candidates) == 0 {
		candidates = unused
	}
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	if from := m.Revision(sides.FromRevision); slices.Contains(candidates, from) {
		return from, nil
	}
	return nil, fmt.Errorf("cannot tell which revision is the old one; pass one of %s to --from-revision",
		revisionNames(candidates))
}
