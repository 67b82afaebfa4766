package review

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/waves"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Terms are what a command is asked to do.
type Terms struct {
	Verb string
	api.Upgrade
	scope.Scope
	// Held are the namespaces that stay, for this run's exclusions or an earlier one's.
	Held                            []string
	Waves                           waves.List
	Strategy                        policy.Strategy
	OnFailure                       string
	Gates                           step.Gates
	Evict, NodeAgents, KeepRevision bool
}

const digestBytes = 8

// Digest stands for a plan. It is taken of the terms and of all that takes part on either revision, which
// decide the steps, and not of the steps: those shrink as the run goes on.
func Digest(m *mesh.Mesh, t Terms) string {
	g := t.Gates
	lines := []string{
		fmt.Sprintf("%s %s %s %s", t.Verb, t.To, t.FromRevision, t.ToRevision),
		fmt.Sprint(sorted(t.Namespaces), sorted(t.Tags), t.Waves, t.Strategy, t.OnFailure),
		fmt.Sprint(t.Evict, t.NodeAgents, t.KeepRevision, g.Soak, g.Runs(step.GateConnected)),
	}
	if g.Joined && !g.Runs(step.GatePeers) {
		lines = append(lines, "without peers")
	}
	if g.Runs(step.GateTraffic) {
		lines = append(lines, fmt.Sprintf("traffic %g %d %t %q %q",
			g.MaxErrorIncrease, g.MinRequests, g.RequireTraffic, g.Prometheus, g.PrometheusMatcher))
	}
	if g.Runs(step.GateQuery) {
		lines = append(lines, fmt.Sprintf("query %q %q", g.Prometheus, g.Queries))
	}
	if g.Runs(step.GateCommand) {
		lines = append(lines, fmt.Sprintf("command %q", g.Command))
	}
	sum := sha256.Sum256([]byte(strings.Join(append(lines, sorted(t.participants(m))...), "\n")))
	return hex.EncodeToString(sum[:digestBytes])
}

func sorted(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

func (t Terms) involves(revision string) bool {
	return revision == t.FromRevision || revision == t.ToRevision
}

// participants goes by labels and templates alone, never by pods.
func (t Terms) participants(m *mesh.Mesh) (names []string) {
	add := func(namespace string, name ...any) {
		inScope := len(t.Namespaces) == 0 || len(t.Tags) > 0 || slices.Contains(t.Namespaces, namespace)
		if inScope && !slices.Contains(t.Held, namespace) {
			names = append(names, fmt.Sprint(name...))
		}
	}
	for _, tag := range m.Tags {
		// A mesh without revisions only gets its default tag on the way.
		if !tag.Ours() && tag.Name != mesh.Default && t.involves(tag.Revision) {
			add("", "tag ", tag.Name)
		}
	}
	for _, namespace := range snapshot.Namespaces.In(m.Snapshot) {
		if name := namespace.Name; t.involves(m.Routing.NamespaceInjector(name).Revision) {
			add(name, "namespace ", name)
		}
	}
	for _, gateway := range m.Gateways {
		if t.involves(gateway.Owner) {
			add(gateway.Namespace, gateway.Ref())
		}
	}
	for _, w := range m.Workloads {
		if t.moves(w) {
			deployment, _ := w.Object.(*appsv1.Deployment)
			add(w.Ref.Namespace, w.Ref, deployment != nil && deployment.Spec.Paused)
		}
	}
	return names
}

func (t Terms) moves(w *mesh.Workload) bool {
	switch {
	case !w.Lasting(), w.Role == mesh.RoleKubeGateway, w.Role == mesh.RoleWaypoint, t.ExcludesWorkload(w):
		return false
	case w.Role == mesh.RoleNodeAgent:
		return t.NodeAgents
	case w.Role == mesh.RoleComponentGateway:
		return t.involves(w.Object.GetLabels()[mesh.RevisionLabel])
	}
	return t.involves(w.Injection.Revision)
}
