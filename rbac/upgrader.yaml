# With reader.yaml: for everything after the install, on a mesh that istioctl installed.
# Members of the group meshupgrade-upgraders get it. Change istio-system if Istio runs elsewhere.
# Whoever may edit webhooks and workloads can take over the cluster: this guards against mistakes, not attackers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: meshupgrade-upgrader
rules:
  # Relabel and restart.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, watch, patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, patch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, watch, patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [get, patch]
  # Pods are created only as dry runs, to see who would inject them, and evicted with --evict or by a rollback under a full quota.
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch, create]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # The gates read the proxies' counters.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # A wave that fails has one pod's events and proxy log put into the report.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Tags.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, create, update, patch, delete]
  # Find and remove a revision.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    verbs: [list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [get, list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: meshupgrade-upgrader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: meshupgrade-upgrader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: meshupgrade-upgraders}
---
# The journal, the lock, istioctl's gateways and the revisions' own objects.
# Repeat this Role and its binding in any other namespace that holds a gateway of istioctl's.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: meshupgrade-upgrader
  namespace: istio-system
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, services, serviceaccounts]
    verbs: &all [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: *all
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: *all
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: *all
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: *all
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: *all
  - apiGroups: [networking.istio.io]
    resources: [envoyfilters]
    verbs: [get, delete]
  # A revision's route for remote clusters, and the dry run with which finalize proves that config is still validated.
  - apiGroups: [networking.istio.io]
    resources: [virtualservices]
    verbs: [create, delete]
  # On a remote cluster, the address of its primary.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: meshupgrade-upgrader
  namespace: istio-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: meshupgrade-upgrader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: meshupgrade-upgraders}
