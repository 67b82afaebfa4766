package workflow

import (
	"context"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/cluster"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/precheck"
)

func journalRights(namespace string) []cluster.Right {
	var rights []cluster.Right
	for _, kind := range []cluster.Right{{Resource: "configmaps"}, {Resource: "secrets"}, {Group: "coordination.k8s.io", Resource: "leases"}} {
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
	missing, err := s.Cluster.Lacks(ctx, append([]cluster.Right{
		{Verb: "patch", Resource: "namespaces"},
		{Verb: "patch", Group: "apps", Resource: "deployments"},
		{Verb: "create", Resource: "pods"},
		{Verb: "create", Resource: "pods/portforward", Namespace: istioNamespace},
		{Verb: "create", Group: admissionv1.GroupName, Resource: "mutatingwebhookconfigurations"},
		{Verb: "patch", Group: admissionv1.GroupName, Resource: "validatingwebhookconfigurations"},
		{Verb: "patch", Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"},
		{Verb: "create", Group: "rbac.authorization.k8s.io", Resource: "clusterroles"},
	}, journalRights(istioNamespace)...))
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
