package workflow

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/precheck"
)

// waives reports whether the flags or the journal waive a rule for an object.
func (j *job) waives(rule string, object api.Object) bool {
	texts := j.Waive
	if j.record().Active() {
		texts = mergeWaivers(j.record().Waivers, texts)
	}
	waivers, err := precheck.ParseWaivers(texts)
	return err == nil && waivers.Waives(rule, object)
}

// gitOwner names the controller that installed a revision from Git, unless that is waived.
func (j *job) gitOwner(revision *mesh.Revision) string {
	if j.waives(precheck.GitOpsOwned, revision.Ref()) {
		return ""
	}
	return mesh.GitOwner(revision.Deployment)
}

func (j *job) handOff(summary string, revision *mesh.Revision, reason, fix string) error {
	j.report.Next = "do that, then run the same command again"
	return &execute.Stop{Outcome: api.OutcomeNeedsPerson, Summary: summary, Problems: []api.Problem{{Object: revision.Ref(), Reason: reason, Fix: fix}}}
}

// refuseOthersInstall stops canary where installing the new revision is someone else's job.
func (j *job) refuseOthersInstall(u upgrade) error {
	const summary = "The new control plane is not the plugin's to install. Nothing was changed."
	if step := u.source.Installer.VendorStep(u.To.String()); step != "" {
		err := j.handOff(summary, u.source, fmt.Sprintf("this control plane is managed (%s), so only status, precheck and snapshot apply", u.source.Installer), step)
		j.report.Next = plugin + " precheck --to " + u.To.String()
		return err
	}
	install := fmt.Sprintf("bring the CRDs (the base chart) to %s, and add a second istiod %[1]s with the same values, revision: %q and no revisionTags",
		u.To, u.Revision)
	switch owner := j.gitOwner(u.source); {
	case j.mesh.Revision(u.Revision) != nil:
	case owner != "":
		return j.handOff(summary, u.source, owner+" owns the control plane", "commit this: "+install)
	case u.source.Installer == mesh.InstallerUnknown:
		return j.handOff(summary, u.source, "neither istioctl nor Helm installed it, and installers must not be mixed", "with the tool that did, "+install)
	}
	return nil
}

// refuseOthersRemoval stops finalize where removing the old revision is someone else's job.
func (j *job) refuseOthersRemoval() error {
	old := j.mesh.Revision(j.record().FromRevision)
	if old == nil {
		return nil
	}
	summary := "Nothing depends on revision " + old.Name + " any more, but it is not the plugin's to remove."
	if owner := j.gitOwner(old); owner != "" {
		return j.handOff(summary, old, owner+" owns it", "commit the removal of this istiod, keeping the base chart and its CRDs")
	}
	if old.Installer != mesh.InstallerIstioctl && j.record().Helm == nil {
		return j.handOff(summary, old, "neither istioctl nor a Helm release of the plugin's knowing installed it", "remove it with the tool that did, keeping the CRDs")
	}
	return nil
}

// checkRemoteUsers keeps a revision that other clusters or virtual machines may use, as one cluster's objects cannot show them.
func (j *job) checkRemoteUsers(ctx context.Context, m *mesh.Mesh, name string) error {
	revision := m.Revision(name)
	if revision == nil {
		return nil
	}
	servesOthers, _ := mesh.Env(revision.Istiod(), "EXTERNAL_ISTIOD")
	remotes, unreadable := j.Cluster.Kube.CoreV1().Secrets(m.IstioNamespace).List(ctx, metav1.ListOptions{LabelSelector: "istio/multiCluster=true", Limit: 1})
	if servesOthers != "true" && unreadable == nil && len(remotes.Items) == 0 {
		return nil
	}
	stop := &execute.Stop{Outcome: api.OutcomeBlocked, Summary: "Revision " + name + " may serve other clusters, so it stays installed."}
	if name == j.record().ToRevision {
		stop.Outcome = api.OutcomeNeedsPerson
	}
	proxies, err := health.ConnectedProxies(ctx, j.Cluster, m.IstioNamespace, name)
	for _, proxy := range proxies {
		stop.Problems = append(stop.Problems, api.Problem{Object: api.Object{Kind: "Proxy", Name: proxy}, Reason: "it is connected to this revision", Fix: "move it on its own cluster"})
	}
	doubt := api.Problem{Object: revision.Ref(), Fix: "make sure that no other cluster's webhooks, tags or pods name it, then pass --waive " + precheck.RemoteClusters}
	switch {
	case len(proxies) > 0:
		return stop
	case j.waives(precheck.RemoteClusters, revision.Ref()):
		return nil
	case err != nil:
		doubt.Reason = "its connections could not be read: " + err.Error()
	case servesOthers == "true":
		doubt.Reason = "it is set to serve remote clusters, whose webhooks and idle workloads cannot be seen from here"
	default:
		return nil
	}
	stop.Problems = append(slices.Clip(stop.Problems), doubt)
	return stop
}
