package app

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// remoteUse is what one cluster can tell about a revision's users in others.
type remoteUse struct {
	// doubt says why there may be users that do not show, or is empty.
	doubt   string
	proxies []string
}

// checkRemoteUsers keeps a revision that other clusters may use. The caller has seen that nothing in this one does.
func (j *job) checkRemoteUsers(ctx context.Context, m *mesh.Mesh, name string) error {
	revision := m.Revision(name)
	if revision == nil {
		return nil
	}
	var use remoteUse
	servesOthers, _ := mesh.Env(revision.Istiod(), "EXTERNAL_ISTIOD")
	remotes, unreadable := j.Cluster.Kube.CoreV1().Secrets(m.IstioNamespace).List(ctx, metav1.ListOptions{LabelSelector: "istio/multiCluster=true"})
	switch {
	case servesOthers == "true":
		use.doubt = "it is set to serve remote clusters, whose webhooks and idle workloads cannot be seen from here"
	case unreadable != nil:
		// It is not set to serve others, so its connections are evidence enough.
	case len(remotes.Items) > 0:
		use.doubt = "Secret " + remotes.Items[0].Name + " joins it to another cluster, whose webhooks and idle workloads cannot be seen from here"
	default:
		return nil
	}
	var err error
	if use.proxies, err = gate.ConnectedProxies(ctx, j.Cluster, m.IstioNamespace, name); err != nil {
		use.doubt = "its connections could not be read: " + err.Error()
	}
	return j.judgeRemoteUse(revision, use)
}

// judgeRemoteUse lets a waiver lift a doubt, but never excuse a proxy that is connected.
func (j *job) judgeRemoteUse(revision *mesh.Revision, use remoteUse) error {
	stop := &execute.Stop{Outcome: api.OutcomeBlocked, Summary: "Revision " + revision.Name + " may serve other clusters, so it stays installed."}
	if revision.Name == j.record().ToRevision {
		stop.Outcome = api.OutcomeNeedsPerson
	}
	for _, proxy := range use.proxies {
		stop.Problems = append(stop.Problems, api.Problem{
			Object: api.Object{Kind: "Proxy", Name: proxy}, Reason: "it is connected to this revision", Fix: "move it on its own cluster",
		})
	}
	if use.doubt != "" && !j.waives(precheck.RemoteClusters, revision.Ref()) {
		stop.Problems = append(stop.Problems, api.Problem{
			Object: revision.Ref(), Reason: use.doubt,
			Fix: "make sure that no other cluster's webhooks, tags or pods name it, then pass --waive " + precheck.RemoteClusters,
		})
	}
	if len(stop.Problems) == 0 {
		return nil
	}
	return stop
}
