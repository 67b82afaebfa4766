package app

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// installRights are the ones most often missing among the many that istioctl and Helm need.
var installRights = []kube.Right{
	{Verb: "create", Group: admissionv1.GroupName, Resource: "mutatingwebhookconfigurations"},
	{Verb: "patch", Group: admissionv1.GroupName, Resource: "validatingwebhookconfigurations"},
	{Verb: "patch", Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"},
	{Verb: "create", Group: "rbac.authorization.k8s.io", Resource: "clusterroles"},
}

func journalRights(namespace string) []kube.Right {
	var rights []kube.Right
	for _, kind := range []kube.Right{{Resource: "configmaps"}, {Resource: "secrets"}, {Group: "coordination.k8s.io", Resource: "leases"}} {
		kind.Namespace, kind.Verb = namespace, "create"
		rights = append(rights, kind)
		kind.Name, kind.Verb = journal.Name, "update"
		rights = append(rights, kind)
	}
	return rights
}

// permissionFindings names the rights that nearly every upgrade needs and the caller lacks.
// The writing commands check their own plan instead.
func (s *Session) permissionFindings(ctx context.Context, istioNamespace string) []api.Finding {
	missing, err := s.Cluster.Lacks(ctx, slices.Concat([]kube.Right{
		{Verb: "patch", Resource: "namespaces"},
		{Verb: "patch", Group: "apps", Resource: "deployments"},
		{Verb: "create", Resource: "pods"},
		{Verb: "create", Resource: "pods/portforward", Namespace: istioNamespace},
	}, installRights, journalRights(istioNamespace)))
	var lacking []string
	for _, right := range missing {
		lacking = append(lacking, right.String())
	}
	if err != nil {
		lacking = append(lacking, "ask what it may do")
	}
	if len(lacking) == 0 {
		return nil
	}
	return []api.Finding{precheck.PermissionsMissing(lacking)}
}

// missingRights returns what the plan needs and the caller lacks. A right that is held everywhere costs one question.
func (j *job) missingRights(ctx context.Context, p *plan.Plan) ([]kube.Right, error) {
	wanted := journalRights(j.mesh.IstioNamespace)
	for _, write := range p.Writes() {
		guess, _ := meta.UnsafeGuessKindToResource(write.GroupKind().WithVersion(""))
		right := kube.Right{Verb: write.Verb, Group: write.Group, Resource: guess.Resource, Namespace: write.Namespace}
		if known := snapshot.Lookup(write.Group, write.Kind); known != nil {
			right.Resource = known.Plural
		}
		if right.Resource = path.Join(right.Resource, write.Subresource); write.Verb != "create" {
			right.Name = write.Name
		}
		wanted = append(wanted, right)
	}
	if len(plan.Actions[plan.Install](p.Stages...)) > 0 {
		wanted = append(wanted, installRights...)
	}
	if len(plan.Actions[plan.Gate](p.Stages...)) > 0 && j.Health.Runs(gate.GateConnected) {
		wanted = append(wanted, kube.Right{Verb: "create", Resource: "pods/portforward", Namespace: j.mesh.IstioNamespace})
	}
	everywhere := func(r kube.Right) kube.Right {
		return kube.Right{Verb: r.Verb, Group: r.Group, Resource: r.Resource}
	}
	broad := sets.New[kube.Right]()
	for _, right := range wanted {
		broad.Insert(everywhere(right))
	}
	lacking, err := j.Cluster.Lacks(ctx, broad.UnsortedList())
	if err != nil {
		return nil, err
	}
	narrow := slices.DeleteFunc(sets.New(wanted...).UnsortedList(), func(r kube.Right) bool { return !slices.Contains(lacking, everywhere(r)) })
	slices.SortFunc(narrow, func(a, b kube.Right) int { return strings.Compare(a.String(), b.String()) })
	return j.Cluster.Lacks(ctx, narrow)
}

// checkRights stops a command that would fail halfway. A dry run only says so.
func (j *job) checkRights(ctx context.Context, p *plan.Plan) error {
	missing, err := j.missingRights(ctx, p)
	if err != nil || len(missing) == 0 {
		return err
	}
	if j.DryRun {
		p.Notes = append(p.Notes, fmt.Sprintf("This identity could not run the plan: it lacks %d of the rights, such as to %s.", len(missing), missing[0]))
		return nil
	}
	stop := &execute.Stop{Outcome: api.OutcomeBlocked, Summary: "This identity lacks rights that the plan needs. Nothing was changed."}
	user := api.Object{Kind: "User", Name: j.Cluster.User(ctx)}
	for _, right := range missing {
		stop.Problems = append(stop.Problems, api.Problem{Object: user, Reason: "it may not " + right.String()})
	}
	j.report.Next = "get those rights, then run the same command again"
	return stop
}
