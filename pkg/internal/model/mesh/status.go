package mesh

import (
	"maps"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Status describes the mesh, without the upgrade that it may be in.
func (m *Mesh) Status() *api.StatusReport {
	report := &api.StatusReport{
		TypeMeta: api.Type("StatusReport"), Cluster: m.Snapshot.Cluster, Kubernetes: m.Snapshot.KubeVersion,
		IstioNamespace: m.IstioNamespace, Phase: api.PhaseNone,
		Tags: []api.TagStatus{}, Namespaces: []api.NamespaceStatus{}, Gateways: []api.GatewayStatus{},
	}
	proxies, byNamespace := map[string]int{}, map[string]map[string]int{}
	for _, w := range m.Meshed() {
		counts := w.Proxies()
		if byNamespace[w.Ref.Namespace] == nil {
			byNamespace[w.Ref.Namespace] = map[string]int{}
		}
		for revision, n := range counts {
			proxies[revision] += n
			byNamespace[w.Ref.Namespace][revision] += n
		}
		if w.IsGateway() {
			report.Gateways = append(report.Gateways, api.GatewayStatus{
				Object: w.Ref, Type: string(w.Role), Ready: w.ReadyPods(), Replicas: w.Replicas, Proxies: counts,
			})
		}
	}
	for _, w := range m.Workloads {
		if w.Role == RoleNodeAgent {
			version := release.OfImage(w.Template.Spec.Containers[0].Image)
			report.NodeAgents = append(report.NodeAgents, api.NodeAgentStatus{
				Object: w.Ref, Version: version.String(), Ready: w.ReadyPods(), Replicas: w.Replicas,
			})
		}
	}
	followers := map[string]int{}
	for _, namespace := range snapshot.Namespaces.In(m.Snapshot) {
		labels, injector := LabelsOf(namespace.Labels), m.Routing.NamespaceInjector(namespace.Name)
		followers[injector.Tag]++
		counts, meshed := byNamespace[namespace.Name]
		if meshed || labels.Rev != nil || injector.Revision != "" || namespace.Labels[DataplaneLabel] == Ambient {
			status := api.NamespaceStatus{
				Name: namespace.Name, Labels: labels.Pairs(), Revision: injector.Revision, Proxies: map[string]int{},
			}
			status.Ambient = namespace.Labels[DataplaneLabel] == Ambient
			maps.Copy(status.Proxies, counts)
			report.Namespaces = append(report.Namespaces, status)
		}
	}
	for _, tag := range m.Tags {
		report.Tags = append(report.Tags, api.TagStatus{
			Name: tag.Name, Revision: tag.Revision, Namespaces: followers[tag.Name],
		})
	}
	report.Revisions = m.revisionStatuses(proxies)
	for _, unseen := range m.Unseen() {
		report.Unseen = append(report.Unseen, unseen.Object.Kind+": "+unseen.Reason)
	}
	return report
}

func (m *Mesh) revisionStatuses(proxies map[string]int) []api.RevisionStatus {
	names := slices.Collect(maps.Keys(proxies))
	for _, revision := range m.Revisions {
		names = append(names, revision.Name)
	}
	slices.Sort(names)
	statuses := []api.RevisionStatus{}
	for _, name := range slices.Compact(names) {
		status := api.RevisionStatus{Name: name, Tags: []string{}, Proxies: proxies[name]}
		if revision := m.Revision(name); revision != nil {
			status.Installed = true
			status.Version, status.Installer = revision.Version.String(), string(revision.Installer)
			status.GitOwner, status.Remote = revision.GitOwner(), revision.Remote()
			status.Ready, status.Replicas = len(revision.ReadyPods()), revision.Replicas()
			if revision.Served {
				status.Primary = m.Primary.Snapshot.Cluster
			}
		}
		for _, tag := range m.Tags {
			if tag.Revision == name {
				status.Tags = append(status.Tags, tag.Name)
			}
		}
		statuses = append(statuses, status)
	}
	return statuses
}
