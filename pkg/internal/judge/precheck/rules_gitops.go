package precheck

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// The rules whose waivers also steer the writing commands.
const (
	GitOpsOwned    = "gitops-owned"
	RemoteClusters = "remote-clusters"
)

var _ = register(Rule{
	ID: GitOpsOwned, Severity: api.SeverityNote, Source: canaryGuide,
	Summary: "Argo CD or Flux owns these. Where one must change, the plugin prints what to commit and exits 5.",
	Fix:     "Commit each change when asked, or write directly with --waive gitops-owned after pausing the sync.",
	Match: func(c *Check) {
		owned := func(r *snapshot.Resource, object metav1.Object) {
			if mesh.GitOwner(object) != "" {
				c.Found(r.Ref(object))
			}
		}
		for _, namespace := range snapshot.Namespaces.In(c.Snapshot) {
			if mesh.LabelsOf(namespace.Labels) != (mesh.InjectionLabels{}) {
				owned(snapshot.Namespaces.Resource, namespace)
			}
		}
		for _, webhook := range snapshot.MutatingWebhooks.In(c.Snapshot) {
			if webhook.Labels[mesh.TagLabel] != "" {
				owned(snapshot.MutatingWebhooks.Resource, webhook)
			}
		}
		if from := c.in.From; from != nil && from.GitOwner() != "" {
			c.Found(from.Ref())
		}
	},
})
