package mesh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Dependents lists everything that would break if the revision were removed. Move is the command
// that takes things off it, for use in the fixes; it leaves the held namespaces alone until they are named.
func (m *Mesh) Dependents(revision, move string, held ...string) []api.Problem {
	problems := m.Residents(revision, move, held...)
	for _, caller := range append(m.Callers(revision), m.configuringRevisions(revision)...) {
		listed := func(p api.Problem) bool { return p.Object == caller.Object }
		if !caller.Derived || !slices.ContainsFunc(problems, listed) {
			problems = append(problems, api.Problem{
				Object: caller.Object, Reason: "it leads to " + revision + ": " + caller.String(),
				Fix: cmp.Or(caller.fix, repoint),
			})
		}
	}
	return problems
}

// Residents are the dependents that run on the revision or are labelled for it, without those that only name it.
func (m *Mesh) Residents(revision, move string, held ...string) []api.Problem {
	var problems []api.Problem
	run := func(namespace string) string {
		if slices.Contains(held, namespace) {
			return "its namespace is held; run: " + move + " --namespaces " + namespace
		}
		return "run: " + move
	}
	for _, tag := range m.Tags {
		if tag.Touches(revision) {
			fix := run("")
			if tag.Name == HoldTag && len(held) > 0 {
				fix += " --namespaces " + strings.Join(held, ",")
			}
			problems = append(problems, api.Problem{
				Object: tag.Ref(), Reason: fmt.Sprintf("tag %s points at %s", tag.Name, revision), Fix: fix,
			})
		}
	}
	for _, webhook := range m.Webhooks() {
		tagged := slices.ContainsFunc(problems, func(p api.Problem) bool { return p.Object == webhook.Ref })
		if !webhook.Own && !tagged && slices.Contains(webhook.Revisions, revision) &&
			webhook.Ref.Name != DefaultValidator {
			problems = append(problems, api.Problem{
				Object: webhook.Ref, Reason: "it calls " + Suffixed("istiod", revision),
				Fix: "point it at the revision that stays, or delete it",
			})
		}
	}
	for _, namespace := range snapshot.Namespaces.In(m.Snapshot) {
		labels := LabelsOf(namespace.Labels)
		if namespace.DeletionTimestamp != nil {
			continue // It takes no new pod.
		}
		if labels.Name() == revision && m.Tag(revision) == nil ||
			m.Routing.NamespaceInjector(namespace.Name).Revision == revision {
			reason := fmt.Sprintf("it is on %s (%s)", revision, labels)
			problems = append(problems, api.Problem{
				Object: snapshot.Namespaces.Ref(namespace), Reason: reason, Fix: run(namespace.Name),
			})
		}
	}
	for _, gateway := range m.Gateways {
		if gateway.Owner == revision {
			problems = append(problems, api.Problem{
				Object: gateway.Ref(), Reason: "revision " + revision + " programs it", Fix: run(gateway.Namespace),
			})
		}
	}
	for _, w := range m.Workloads {
		if reason, fix := m.dependency(w, revision, run); reason != "" {
			problems = append(problems, api.Problem{Object: w.Ref, Reason: reason, Fix: fix})
		}
	}
	return append(problems, m.connectedEntries(revision)...)
}

// connectedEntries lists the virtual machines that istiod has noted as connected to a revision's pods.
func (m *Mesh) connectedEntries(name string) (problems []api.Problem) {
	revision := m.Revision(name)
	for _, entry := range snapshot.WorkloadEntries.In(m.Snapshot) {
		istiod := entry.Annotations["istio.io/workloadController"]
		if revision != nil && entry.Annotations["istio.io/disconnectedAt"] == "" &&
			slices.ContainsFunc(revision.Pods, func(pod *corev1.Pod) bool { return pod.Name == istiod }) {
			problems = append(problems, api.Problem{
				Object: snapshot.WorkloadEntries.Ref(entry), Reason: "its proxy is connected to " + istiod,
				Fix: "point the machine's discovery address at the revision that stays, and restart its proxy",
			})
		}
	}
	return problems
}

func (m *Mesh) dependency(w *Workload, revision string, runIn func(string) string) (reason, fix string) {
	run := runIn(w.Ref.Namespace)
	installedWith := w.Object != nil && w.Object.GetLabels()[OwnerNamespaceLabel] != "" &&
		w.Object.GetLabels()[RevisionLabel] == revision
	pods := w.Proxies()[revision]
	switch {
	case w.Role == RoleNodeAgent && (installedWith || pods > 0):
		return "this node agent belongs to " + revision, nodeAgentFix(w, runIn(""))
	case w.Role == RoleComponentGateway && installedWith:
		return "this gateway belongs to " + revision + " and would be deleted with it", run
	case pods > 0 && !w.Runs(revision):
		return "its pods on " + revision + " are still terminating", "wait for them to end"
	case pods > 0:
		reason = fmt.Sprintf("%d of its %d pods run a proxy of %s", pods, len(w.Pods), revision)
		if obstacle := cmp.Or(m.templateObstacle(w, revision), w.RestartObstacle()); obstacle != nil {
			return reason + ", and " + obstacle.Reason, obstacle.Fix
		}
		return reason, run
	case w.Injection.Revision == revision && m.Routing.NamespaceInjector(w.Ref.Namespace).Revision != revision:
		reason = "its pod template asks for " + revision
		if obstacle := m.templateObstacle(w, revision); obstacle != nil {
			return reason + ", and " + obstacle.Reason, obstacle.Fix
		}
		return reason, run
	}
	return "", ""
}

func nodeAgentFix(w *Workload, run string) string {
	switch {
	case w.Object == nil || GitOwner(w.Object) != "" ||
		w.Object.GetLabels()[OwnerNamespaceLabel] == "" && ReleaseOf(w.Object).Name == "":
		return "upgrade it with the tool that installed it"
	case strings.HasSuffix(run, "promote"):
		return run + " --node-agents"
	}
	return run
}

// templateObstacle says what in a workload's own spec keeps it on a revision, whatever the plugin does.
func (m *Mesh) templateObstacle(w *Workload, revision string) *Obstacle {
	if image := w.PinnedImage(); image != "" {
		pinned := release.OfImage(image)
		if !slices.ContainsFunc(m.Revisions, func(r *Revision) bool {
			return r.Name != revision && r.Version.Compare(pinned) == 0
		}) {
			return &Obstacle{
				Reason: "its template pins the proxy image " + image,
				Fix:    "remove the pin, or change it to the version that stays",
			}
		}
	}
	chooses := w.Injection.Revision == revision && w.Injection.Tag == "" &&
		m.Routing.NamespaceInjector(w.Ref.Namespace).Revision == ""
	if chooses && w.Template.Labels[RevisionLabel] == revision && selectsOnInjection(w.Selector()) {
		return &Obstacle{
			Reason: "its revision label is part of its selector, which cannot be changed",
			Fix:    "recreate it with " + RevisionLabel + " naming the revision that stays",
		}
	}
	return nil
}

// Webhook is a mutating or validating webhook configuration.
type Webhook struct {
	Ref     api.Object
	Clients []admissionv1.WebhookClientConfig
	// Revisions are those of this mesh that it calls.
	Revisions []string
	// Own is true for a revision's own injector or validator, which is installed and removed with it.
	Own bool
}

// Webhooks returns every webhook configuration of the cluster.
func (m *Mesh) Webhooks() []Webhook {
	var all []Webhook
	add := func(ref api.Object, label string, clients []admissionv1.WebhookClientConfig) {
		webhook := Webhook{Ref: ref, Clients: clients}
		for _, client := range clients {
			if revision := revisionCalled(client); revision != "" && m.calledBy(client) &&
				!slices.Contains(webhook.Revisions, revision) {
				webhook.Revisions = append(webhook.Revisions, revision)
			}
		}
		named := strings.HasPrefix(ref.Name, "istio-sidecar-injector") || strings.HasPrefix(ref.Name, "istio-validator")
		webhook.Own = named && slices.Equal(webhook.Revisions, []string{label})
		all = append(all, webhook)
	}
	for _, w := range snapshot.MutatingWebhooks.In(m.Snapshot) {
		var clients []admissionv1.WebhookClientConfig
		for _, entry := range w.Webhooks {
			clients = append(clients, entry.ClientConfig)
		}
		add(snapshot.MutatingWebhooks.Ref(w), w.Labels[RevisionLabel], clients)
	}
	for _, w := range snapshot.ValidatingWebhooks.In(m.Snapshot) {
		var clients []admissionv1.WebhookClientConfig
		for _, entry := range w.Webhooks {
			clients = append(clients, entry.ClientConfig)
		}
		add(snapshot.ValidatingWebhooks.Ref(w), w.Labels[RevisionLabel], clients)
	}
	return all
}
