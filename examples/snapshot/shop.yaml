# A shop on Istio 1.31 with things to fix before 1.32. It is a snapshot cut down and
# written as YAML; "snapshot" itself writes JSON. From the root of the repository:
#
#   kubectl meshupgrade precheck --to 1.32.0 --snapshot examples/snapshot
apiVersion: meshupgrade/v1
kind: Snapshot
formatVersion: 1
cluster: shop
kubernetes: v1.34.1
seen: [
  rollouts.argoproj.io,
  namespaces, pods, services, deployments.apps, statefulsets.apps, daemonsets.apps, jobs.batch, cronjobs.batch,
  configmaps/istio.io/rev, mutatingwebhookconfigurations.admissionregistration.k8s.io,
  validatingwebhookconfigurations.admissionregistration.k8s.io, gateways.gateway.networking.k8s.io,
  envoyfilters.networking.istio.io, virtualservices.networking.istio.io, destinationrules.networking.istio.io,
  gateways.networking.istio.io, serviceentries.networking.istio.io, sidecars.networking.istio.io,
  workloadentries.networking.istio.io, workloadgroups.networking.istio.io, proxyconfigs.networking.istio.io,
  authorizationpolicies.security.istio.io, peerauthentications.security.istio.io,
  requestauthentications.security.istio.io, telemetries.telemetry.istio.io, wasmplugins.extensions.istio.io,
  trafficextensions.extensions.istio.io, xbackendtrafficpolicies.gateway.networking.x-k8s.io,
  rolebindings.rbac.authorization.k8s.io, clusterrolebindings.rbac.authorization.k8s.io,
  networkpolicies.networking.k8s.io, customresourcedefinitions.apiextensions.k8s.io, nodes,
  horizontalpodautoscalers.autoscaling, poddisruptionbudgets.policy, httproutes.gateway.networking.k8s.io,
  grpcroutes.gateway.networking.k8s.io, tlsroutes.gateway.networking.k8s.io, tcproutes.gateway.networking.k8s.io,
  listenersets.gateway.networking.k8s.io, backendtlspolicies.gateway.networking.k8s.io,
  xlistenersets.gateway.networking.x-k8s.io, inferencepools.inference.networking.k8s.io,
  inferencepools.inference.networking.x-k8s.io, istiooperators.install.istio.io,
  referencepolicies.gateway.networking.k8s.io, secrets/cacerts, applications.argoproj.io,
  helmrepositories.source.toolkit.fluxcd.io, ocirepositories.source.toolkit.fluxcd.io, clusterpolicies.kyverno.io,
  policies.kyverno.io, clusterimagepolicies.policy.sigstore.dev]
items:
  # The control plane.
  - {apiVersion: v1, kind: Namespace, metadata: {name: istio-system}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: istiod-1-31-0, namespace: istio-system, labels: &istiod {app: istiod, istio.io/rev: 1-31-0}}
    spec:
      template:
        metadata: {labels: {<<: *istiod, sidecar.istio.io/inject: "false"}}
        spec: &istiod-pod
          containers:
            - name: discovery
              image: docker.io/istio/pilot:1.31.0
              env: [{name: ENABLE_GATEWAY_API_HTTPROUTE_AUTH, value: "true"}]
  - apiVersion: v1
    kind: Pod
    metadata:
      name: istiod-1-31-0-6d4f-x2k8p
      namespace: istio-system
      labels: {<<: *istiod, pod-template-hash: 6d4f}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: istiod-1-31-0-6d4f, controller: true}]
    spec: *istiod-pod
    status: {conditions: [{type: Ready, status: "True"}]}
  - apiVersion: v1
    kind: Service
    metadata: {name: istiod-1-31-0, namespace: istio-system, labels: *istiod}
    spec: {selector: *istiod, ports: [{name: https-webhook, port: 443}]}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: istio-1-31-0, namespace: istio-system, labels: {istio.io/rev: 1-31-0}}
    data: {mesh: "trustDomain: cluster.local"}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: values-1-31-0, namespace: istio-system, labels: {istio.io/rev: 1-31-0}}
    data: {original-values: '{"revision": "1-31-0"}'}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata: {name: istio-revision-tag-prod, labels: {istio.io/rev: 1-31-0, istio.io/tag: prod}}
    webhooks:
      - name: rev.namespace.sidecar-injector.istio.io
        clientConfig: {service: {name: istiod-1-31-0, namespace: istio-system}}
        namespaceSelector: {matchLabels: {istio.io/rev: prod}}

  # The shop. This Deployment's two app labels differ, and it pins its proxy's image.
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {istio.io/rev: prod}}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      template:
        metadata:
          labels: {app: web, app.kubernetes.io/name: storefront}
          annotations: {sidecar.istio.io/proxyImage: "docker.io/istio/proxyv2:1.31.0"}
        spec:
          containers: [{name: web, image: "shop.example/web:1.0"}]

  # A patch that is placed by the name of the gateway's RBAC filter.
  - apiVersion: networking.istio.io/v1alpha3
    kind: EnvoyFilter
    metadata: {name: rate-limit, namespace: istio-system}
    spec:
      configPatches:
        - applyTo: HTTP_FILTER
          match:
            context: GATEWAY
            listener:
              filterChain:
                filter: {name: envoy.filters.network.http_connection_manager, subFilter: {name: envoy.filters.http.rbac}}
          patch: {operation: INSERT_BEFORE, value: {name: envoy.filters.http.local_ratelimit}}

  # A route that only the old revision reads.
  - apiVersion: networking.istio.io/v1
    kind: VirtualService
    metadata: {name: web, namespace: shop, labels: {istio.io/rev: 1-31-0}}
    spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}

  # A method in lower case.
  - apiVersion: security.istio.io/v1
    kind: AuthorizationPolicy
    metadata: {name: no-deletes, namespace: shop}
    spec: {action: DENY, rules: [{to: [{operation: {methods: [delete]}}]}]}
objects: 12
