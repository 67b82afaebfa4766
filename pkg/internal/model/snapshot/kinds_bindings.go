package snapshot

import rbacv1 "k8s.io/api/rbac/v1"

// The bindings, which show who relies on an account or a role that a chart drops.
var (
	RoleBindings = define[rbacv1.RoleBinding](Resource{
		Group: rbacv1.GroupName, Version: "v1", Kind: "RoleBinding", Plural: "rolebindings", OnDemand: true,
	})
	ClusterRoleBindings = define[rbacv1.ClusterRoleBinding](Resource{
		Group: rbacv1.GroupName, Version: "v1", Kind: "ClusterRoleBinding", Plural: "clusterrolebindings",
		OnDemand: true})
)
