package health

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Proof returns the proof of a revision, with one pod for each webhook through which it injects.
// Real templates are preferred, as they are known to pass the namespace's other admission rules.
func Proof(m *mesh.Mesh, revision string) step.VerifyRevision {
	proof := step.VerifyRevision{Revision: revision}
	covered := map[string]bool{}
	try := func(namespace string, template *corev1.PodTemplateSpec) {
		injection := m.Routing.Inject(namespace, template)
		if injection.Revision == revision && !covered[injection.Tag] && !m.Terminating(namespace) {
			covered[injection.Tag] = true
			proof.Probes = append(proof.Probes, step.Probe{
				Workload: api.Object{Kind: snapshot.Namespaces.Kind, Name: namespace}, Namespace: namespace,
				Template: template, Revision: revision,
			})
		}
	}
	for _, w := range m.Workloads {
		if w.Role == mesh.RoleApp && w.Ref.Kind == snapshot.Deployments.Kind && w.ReadyPods() > 0 {
			try(w.Ref.Namespace, w.Template)
		}
	}
	template := &corev1.PodTemplateSpec{}
	template.Spec.Containers = []corev1.Container{{Name: "probe", Image: "registry.k8s.io/pause"}}
	template.Labels = map[string]string{mesh.RevisionLabel: revision, mesh.InjectLabel: "true"}
	if len(proof.Probes) == 0 {
		try(m.IstioNamespace, template)
	}
	for _, namespace := range snapshot.Namespaces.In(m.Snapshot) {
		if len(proof.Probes) == 0 {
			try(namespace.Name, template)
		}
	}
	return proof
}
