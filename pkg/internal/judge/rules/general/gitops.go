package general

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var gitOpsRules = []precheck.Rule{
	{
		ID: precheck.GitOpsOwned, Severity: api.SeverityNote, Source: precheck.CanaryGuide,
		Summary: "Argo CD or Flux owns these. Where one must change, the plugin prints what to commit and exits 5.",
		Fix:     "Commit each change when asked, or write directly with --waive gitops-owned after pausing the sync.",
		Match: func(c *precheck.Check) {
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
			if from := c.FromIfSeen(); from != nil && from.GitOwner() != "" {
				c.Found(from.Ref())
			}
		},
	},
}
