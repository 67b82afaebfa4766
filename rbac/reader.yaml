# For status, precheck, snapshot and proxy-diff. It can write nothing, and read no Secret.
# Members of the group meshupgrade-readers get it. Change istio-system if Istio runs elsewhere.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: meshupgrade-reader
rules:
  - apiGroups: [""]
    resources: [namespaces, pods, services, configmaps, nodes]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies, ingresses, ingressclasses]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, clusterrolebindings]
    verbs: [list]
  - apiGroups:
      - networking.istio.io
      - security.istio.io
      - telemetry.istio.io
      - extensions.istio.io
      - install.istio.io
      - gateway.networking.k8s.io
      - gateway.networking.x-k8s.io
      - inference.networking.k8s.io
      - inference.networking.x-k8s.io
    resources: ["*"]
    verbs: [list]
  # Other products' objects that an upgrade can break. A kind that is not installed needs no right.
  - apiGroups: [argoproj.io]
    resources: [rollouts, applications]
    verbs: [list]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmrepositories, ocirepositories]
    verbs: [list]
  - apiGroups: [kyverno.io]
    resources: [policies, clusterpolicies]
    verbs: [list]
  - apiGroups: [policy.sigstore.dev]
    resources: [clusterimagepolicies]
    verbs: [list]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: meshupgrade-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: meshupgrade-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: meshupgrade-readers}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: meshupgrade-upgraders}
---
# proxy-diff and the gates reach istiod by port-forward. That opens istiod's debug endpoints,
# and every other port of the pods in this namespace, to the group.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: meshupgrade-reader
  namespace: istio-system
rules:
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: meshupgrade-reader
  namespace: istio-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: meshupgrade-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: meshupgrade-readers}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: meshupgrade-upgraders}
