# Faults that only some releases of Istio have, roughly oldest first. docs/adding-a-release.md describes a row.
# Commits and paths are those of istio/istio. Both ends were read at the tags up to 1.29.6, 1.30.3 and 1.31.0-rc.0.
# Later ends come from the patch notes in istio/istio.io.

- id: probe-host-lost
  broken: [{first: 1.18.1, fixed: 1.18.3}]
  severity: warning
  source: https://github.com/istio/istio/issues/46087
  evidence: Only these tags of pilot/cmd/pilot-agent/status/server.go do not copy the request's Host.
  summary: The sidecar passes on these pods' HTTP probes without their Host header, so a server that needs it fails them.
  fix: 'Or annotate the pods sidecar.istio.io/rewriteAppHTTPProbers: "false", if their probe port takes plain text.'
  objects:
    - kind: sidecar
      where:
        - {field: "spec.containers.*.httpGet.httpHeaders.name", is: [Host]}
        - {annotation: sidecar.istio.io/rewriteAppHTTPProbers, is: ["false"], not: true}

- id: exportto-own-namespace
  broken: [{first: 1.20.0, fixed: 1.20.2}]
  severity: warning
  source: https://github.com/istio/istio/issues/48349
  evidence: 38a2a1f113d adds the brackets that setDestinationRules lacks from 1.20.0.
  summary: These name their own namespace in exportTo, which hides them from the other namespaces that they name.
  fix: Or write "." for the rule's own namespace.
  objects:
    - kind: DestinationRule
      where: [{field: spec.exportTo, is: [$namespace]}, {field: spec.exportTo, isNot: [$namespace, "."]}]

- id: wildcard-host-ignored
  broken: [{first: 1.18.7, fixed: 1.19.0}, {first: 1.19.6, fixed: 1.19.8}, {first: 1.20.2, fixed: 1.20.4}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/49364
  evidence: route.go gains mostSpecificWildcardIndex at each first tag, and dcba152c0bd corrects its use.
  summary: Sidecars can lose the HTTP routes of a wildcard host that matches no Service or ServiceEntry.
  fix: Or add a ServiceEntry for the wildcard host.
  objects:
    - kind: VirtualService
      where:
        - {field: spec.hosts, matches: '^\*'}
        - {field: spec.http}
        - anyOf: [{field: spec.gateways, not: true}, {field: spec.gateways, is: [mesh]}]

- id: round-robin-host-shared
  broken: [{first: 1.17.0, fixed: 1.20.4}]
  severity: warning
  source: https://github.com/istio/istio/issues/49315
  evidence: serviceentry/store.go keys on the bare host from 1.17.0, until 8bea55549ac adds the namespace.
  summary: These DNS_ROUND_ROBIN entries share a host and port across namespaces, and only one of them gets its endpoint.
  fix: Or give them the resolution DNS.
  objects: [{kind: sharedRoundRobinHost}]

- id: multus-network-list
  broken: [{first: 1.19.0, fixed: 1.23.6}, {first: 1.24.0, fixed: 1.24.4}, {first: 1.25.0, fixed: 1.25.1}]
  severity: warning
  source: https://github.com/istio/istio/pull/55352
  evidence: The injection template passes default/istio-cni from 1.19.0, and 0ef43a8ae53 splits it for JSON.
  summary: >-
    These list their Multus networks as JSON. The injector adds Istio's own under a name that Multus cannot find, so new
    pods do not start.
  fix: Or write the annotation k8s.v1.cni.cncf.io/networks as names with commas between.
  objects: [{kind: sidecar, where: [{annotation: k8s.v1.cni.cncf.io/networks, matches: '\]\s*$'}]}]
  given:
    - kind: values
      where: [{anyOf: [{field: "**.provider", is: [multus]}, {field: istio_cni.chained, is: ["false"]}]}]

- id: gateway-slow-handshake
  broken: [{first: 1.19.0, fixed: 1.19.5}, {first: 1.20.0, fixed: 1.20.1}]
  severity: note
  source: https://github.com/istio/istio/pull/47994
  evidence: 9b3a1fb4dc7 brings the timeout to gateways, and 39b53072579 takes it away.
  summary: These gateways fail a client that connects and waits more than 15 seconds before its TLS handshake.
  fix: It matters to clients that open connections ahead of their use.
  objects: [{kind: Gateway.networking.istio.io, where: [{field: spec.servers.port.protocol, is: [HTTPS, TLS]}]}]

- id: vm-locality-lost
  broken: [{first: 1.19.0, fixed: 1.21.6}, {first: 1.22.0, fixed: 1.22.4}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/51800
  evidence: b16889d4ff1 stops reading the node's locality, and 5b37465ef24 reads it again.
  summary: Machines that register through these groups get a WorkloadEntry without the locality that their proxy reports.
  fix: Or set locality in the group's template.
  objects: [{kind: WorkloadGroup, where: [{field: spec.template.locality, not: true}]}]

- id: serviceless-pod-listeners
  broken: [{first: 1.19.0, fixed: 1.19.7}, {first: 1.20.0, fixed: 1.20.3}]
  severity: note
  source: https://github.com/istio/istio/issues/48814
  evidence: endpointslice.go loses its filter on the proxy's addresses in 1.19.0, and abc23876555 puts it back.
  summary: A pod that no Service selects gets inbound config for every Service of its namespace, which can conflict.
  fix: Or give such pods a Service.

- id: externalname-route-broken
  broken: [{first: 1.20.0, fixed: 1.20.7}, {first: 1.21.0, fixed: 1.21.3}]
  severity: warning
  source: https://github.com/istio/istio/pull/50571
  evidence: GetDestinationCluster follows the alias whatever the flag says from 1.20.0, until 6f31e356a68.
  summary: >-
    These route to an ExternalName Service while aliasing is off. The route names the cluster of the Service's target,
    which exists only if the mesh knows that host and port.
  fix: Or add a ServiceEntry for the target.
  objects: [{kind: routeToUnaliasedService}]

- id: serviceentry-port-name-clash
  broken: [{first: 1.20.0, fixed: 1.20.7}, {first: 1.21.0, fixed: 1.21.3}]
  severity: warning
  source: https://github.com/istio/istio/issues/50478
  evidence: CopyEndpoints groups by port name from 1.20.0, until 1f3ce64cce4.
  summary: These give one host the same port name for different numbers, so each port gets the endpoints of both.
  fix: Or give each port a name of its own.
  objects: [{kind: clashingPortName}]

- id: openshift-custom-proxy-user
  broken:
    - {first: 1.20.0, fixed: 1.20.1}
    - {first: 1.20.7, fixed: 1.21.0}
    - {first: 1.21.3, fixed: 1.22.0}
    - {first: 1.22.1, fixed: 1.23.1}
  severity: warning
  source: https://github.com/istio/istio/issues/52614
  evidence: f5bffe43385 resets the user, 31cc7b4932c removes that, and 986d3a0fe4f resets it again.
  summary: >-
    OpenShift gives the istio-proxy container of these templates the application's user, and the injector keeps it. The
    application's outbound traffic then skips the proxy.
  fix: Or take istio-proxy out of the template, and set what it changed by annotations.
  objects:
    - kind: sidecar
      where:
        - field: spec.containers
          where:
            - {field: name, is: [istio-proxy]}
            - {field: image, is: [auto]}
            - {field: securityContext.runAsUser, not: true}
  given: [{kind: Namespace, where: [{annotation: openshift.io/sa.scc.uid-range}]}]

- id: headless-dns-stale
  broken: [{first: 1.20.2, fixed: 1.20.4}]
  severity: warning
  source: https://github.com/istio/istio/pull/49463
  evidence: endpointslice.go skips the full push for pureHTTP from 1.20.2, until 090a78817a0.
  summary: These headless Services have only HTTP ports, so the DNS answers of sidecars miss the pods that are added later.
  fix: Or add a TCP port to the Service.
  objects:
    - kind: Service
      where:
        - {field: spec.clusterIP, is: [None]}
        - {field: spec.ports}
        - field: spec.ports
          not: true
          where:
            - {field: appProtocol, matches: '(?i)^(http2?|grpc(-web)?|kubernetes.io/h2c)$', not: true}
            - {field: name, matches: '(?i)^(http2?|grpc)(-|$)', not: true}
  given: [{kind: meshConfig, where: [{field: defaultConfig.proxyMetadata.ISTIO_META_DNS_CAPTURE, is: ["true"]}]}]

- id: jwt-audience-list
  broken: [{first: 1.21.0, fixed: 1.21.3}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/49913
  evidence: authz/model/generator.go matches aud as a string from 1.21.0, until 74325cae51a.
  summary: >-
    These test request.auth.audiences, which no longer matches a token whose aud is a list. An ALLOW then refuses the
    caller, and a DENY lets it in.
  fix: Or test request.auth.claims[aud].
  objects: [{kind: AuthorizationPolicy, where: [{field: spec.rules.when.key, is: [request.auth.audiences]}]}]

- id: selectors-hide-gatewayclass
  broken: [{first: 1.22.0, fixed: 1.22.2}]
  severity: warning
  source: https://github.com/istio/istio/pull/51497
  evidence: crdclient/client.go filters cluster-wide kinds by namespace from 1.22.0, until 98a9461211a.
  summary: With discoverySelectors istiod sees no GatewayClass, so it drops these Gateways, whose class is not built in.
  fix: Or give them the class istio.
  objects:
    - kind: gateway
      where: [{field: spec.gatewayClassName, isNot: [istio, istio-remote, istio-waypoint]}]
  given: [&selectors {kind: meshConfig, where: [{field: discoverySelectors}]}]
  unless: [{kind: "istiod:ENABLE_ENHANCED_RESOURCE_SCOPING", where: &off [{is: ["false"]}]}]

- id: selectors-deadlock
  broken: [{first: 1.22.0, fixed: 1.22.4}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/pull/52425
  evidence: pkg/kube/namespace/filter.go calls its handlers under its lock from 1.22.0, until 8d39df6f188.
  summary: istiod can deadlock when a namespace with an Ingress or a Gateway stops matching these discoverySelectors.
  fix: Or restart istiod after taking such a namespace out.
  objects: [*selectors]

- id: serviceentry-range-after-address
  broken: &severalAddresses
    - {first: 1.22.4, fixed: 1.22.5}
    - {first: 1.23.0, fixed: 1.23.1}
    - {first: 1.24.0, fixed: 1.24.3}
  severity: warning
  source: https://github.com/istio/istio/issues/52944
  evidence: &severalAddressesEvidence >-
    Only these tags of serviceentry/conversion.go make one service of all addresses. 05468d6be3e, 70cd603b5fe and
    0176b5ab3e0 undo it.
  summary: >-
    These list an address and then a CIDR range. Sidecars that see them reject their listeners, and new ones never get
    ready.
  fix: Or put the ranges into a ServiceEntry of their own.
  objects: [{kind: rangeAfterAddress}]

- id: serviceentry-address-shared
  broken: *severalAddresses
  severity: warning
  source: https://github.com/istio/istio/issues/52847
  evidence: *severalAddressesEvidence
  summary: >-
    These have several addresses, and share one with another ServiceEntry or Service on the same port. Sidecars that see
    both reject their listeners, or lose the other addresses.
  fix: Or list each address only once.
  objects: [{kind: sharedAddress}]

- id: cni-repair-follows-chained
  broken: [{first: 1.23.0, fixed: 1.23.6}, {first: 1.24.0, fixed: 1.24.5}, {first: 1.25.0, fixed: 1.25.2}]
  severity: warning
  source: https://github.com/istio/istio/pull/55665
  evidence: The CNI chart's ConfigMap takes REPAIR_ENABLED from chained from 1.23.0, until 4937b330e25.
  summary: >-
    The CNI chart turns the repair of pods on or off by the value chained, and ignores repair.enabled. Here the two
    differ.
  fix: Or set REPAIR_ENABLED in the ConfigMap istio-cni-config after each install, and restart the agent.
  objects: [{kind: repairUnlikeChained}]

- id: json-log-old-proxy
  broken: [{first: 1.23.4, fixed: 1.23.6}]
  severity: warning
  source: https://github.com/istio/istio/pull/55115
  evidence: The default JSON format has UPSTREAM_CLUSTER_RAW from 1.23.4, and c2170d54189 keeps it from older proxies.
  summary: These pin a proxy older than 1.23, which rejects the default JSON access log format and the listeners with it.
  fix: Or remove the pin.
  objects:
    - {kind: proxy, where: [{annotation: sidecar.istio.io/proxyImage, matches: &before23 ':1\.(1\d|2[0-2])\.'}]}
    - kind: proxy
      where: [{field: spec.containers, where: [{field: name, is: [istio-proxy]}, {field: image, matches: *before23}]}]
  given:
    - kind: meshConfig
      where:
        - {field: accessLogEncoding, is: [JSON]}
        - {field: accessLogFile, matches: .}
        - {field: accessLogFormat, matches: ., not: true}

- id: waypoint-status-address
  broken: [{first: 1.24.0, fixed: 1.24.1}]
  severity: warning
  source: https://github.com/istio/istio/issues/53883
  evidence: Only 1.24.0 indexes waypoints by hostname alone; a3b003b9534 adds their addresses.
  summary: istiod finds no services for a waypoint whose status holds an IP address, as older releases write it.
  fix: Otherwise expect these waypoints to fail requests while they move.
  objects: [{kind: gateway, where: [{field: spec.gatewayClassName, is: [istio-waypoint]}]}]

- id: cni-lost-privileges
  broken: [{first: 1.24.0, fixed: 1.24.2}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/53849
  evidence: The CNI DaemonSet is unprivileged from 1.24.0. It leaves AppArmor in 1.24.1, and gains DAC_OVERRIDE in 1.24.2.
  summary: >-
    The CNI agent cannot write to host folders that root does not own, and in 1.24.0 AppArmor can block it. Pods on such
    nodes do not start.
  fix: Or add the capability DAC_OVERRIDE and an unconfined AppArmor profile to its DaemonSet.
  objects: [{kind: cni}]

- id: grpc-stream-memory
  broken: [{first: 1.24.0, fixed: 1.24.5}, {first: 1.25.0, fixed: 1.25.2}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/pull/55690
  evidence: ENABLE_INBOUND_RETRY_POLICY is on by default from 1.24.0, and 55697bd494a leaves gRPC out of it.
  summary: The sidecars of these gRPC Services buffer streams in order to retry them, so long streams raise their memory.
  fix: Or set ENABLE_INBOUND_RETRY_POLICY=false on istiod.
  objects:
    - {kind: sidecarService, where: [{field: spec.ports.appProtocol, matches: '(?i)^grpc(-web)?$'}]}
    - kind: sidecarService
      where: [{field: spec.ports, where: [{field: name, matches: '(?i)^grpc(-|$)'}, {field: appProtocol, not: true}]}]
  unless: [{kind: "istiod:ENABLE_INBOUND_RETRY_POLICY", where: *off}]

- id: dual-stack-ipv6-first
  broken: [{first: 1.24.0, fixed: 1.24.6}, {first: 1.25.0, fixed: 1.25.3}]
  severity: warning
  source: https://github.com/istio/istio/issues/56183
  evidence: GetAddressForProxy prefers IPv4 from 1.24.0, and dd9ce71a152 keeps the Service's order.
  summary: These Services put IPv6 before IPv4. Their listeners get the IPv4 address twice, and not the IPv6 one.
  fix: Or recreate them with IPv4 first.
  objects:
    - kind: Service
      where:
        - {field: spec.ipFamilies, first: true, is: [IPv6]}
        - {field: spec.ipFamilies, is: [IPv4]}
        - {field: spec.clusterIP, is: [None], not: true}
  given: [{kind: "istiod:ISTIO_DUAL_STACK", where: &on [{is: ["true"]}]}]

- id: not-ready-spreads
  broken: [{first: 1.24.0, fixed: 1.28.8}, {first: 1.29.0, fixed: 1.29.4}, {first: 1.30.0, fixed: 1.30.1}]
  severity: warning
  source: https://github.com/istio/istio/issues/60422
  evidence: ambient/services.go writes HealthPolicy into a shared value from 1.24.0, until 51182ea2e6f.
  summary: >-
    These publish addresses that are not ready, and have a traffic distribution. ztunnel then sends to unready pods of
    every other Service with that distribution.
  fix: Or take the traffic distribution off these Services.
  objects:
    - kind: Service
      where:
        - {field: spec.publishNotReadyAddresses, is: ["true"]}
        - {field: spec.internalTrafficPolicy, is: [Local], not: true}
        - anyOf:
            - {field: spec.trafficDistribution}
            - {annotation: networking.istio.io/traffic-distribution, matches: '(?i)^prefer'}
  given: [{kind: ambient}]

- id: strict-port-skipped
  broken:
    - {first: 1.22.8, fixed: 1.23.0}
    - {first: 1.23.5, fixed: 1.24.0}
    - {first: 1.24.3, fixed: 1.30.8}
    - {first: 1.31.0, fixed: 1.31.4}
  severity: warning
  source: https://github.com/istio/istio/security/advisories/GHSA-rr2c-p22p-6r9r
  evidence: c002abc8adf brings the condition with the missing brackets. The notes of 1.30.8 and 1.31.4 give the fix.
  summary: >-
    These relax a STRICT mesh for a workload, but keep a port STRICT. ztunnel is not told of that port, and lets plain
    text reach it.
  fix: Or make the policy STRICT, and list the ports that are not.
  objects: [{kind: exemptUnderStrictMesh}]
  given: [{kind: ambient}]

- id: root-bundle-split
  broken: [{first: 1.24.4, fixed: 1.24.5}, {first: 1.25.1, fixed: 1.25.2}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/55793
  evidence: security/pkg/server/ca/server.go splits the whole chain from each first tag, until 78557104d38.
  summary: If this Secret's root-cert.pem holds several roots, workloads trust only the last of them.
  fix: It does not matter with a single root.
  objects: [{kind: cacerts}]

- id: kubevirt-annotation-ignored
  broken: [{first: 1.25.0, fixed: 1.26.5}, {first: 1.27.0, fixed: 1.27.2}]
  severity: warning
  source: https://github.com/istio/istio/issues/57662
  evidence: cni/pkg/plugin/sidecar_redirect.go overwrites the old annotation's value from 1.25.0, until 7e1d1ebbe8e.
  summary: The CNI plugin ignores kubevirtInterfaces, so traffic from these pods' virtual interfaces is not treated as outbound.
  fix: Or also annotate the pods istio.io/reroute-virtual-interfaces, with the same value.
  objects:
    - kind: sidecar
      where:
        - {annotation: traffic.sidecar.istio.io/kubevirtInterfaces}
        - {annotation: istio.io/reroute-virtual-interfaces, not: true}
  given: [{kind: cni}]

- id: iptables-backend-flips
  broken: [{first: 1.25.0, fixed: 1.25.4}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/pull/56470
  evidence: The note of 663a7c303a0 places the fault on the way from 1.24 to 1.25. Its fix is at every tag from 1.25.4.
  summary: The new CNI agent can choose another iptables backend than holds a node's rules, which interrupts ambient traffic.
  fix: Or drain each node before its agent is replaced.
  objects: [{kind: cni}]
  given: [{kind: ambient}]

- id: open-listener-panic
  broken: [{first: 1.26.0, fixed: 1.26.1}]
  severity: blocker
  source: https://github.com/istio/istio/issues/56300
  evidence: a6b73ac14f1 lets referenceAllowed take a hostname without a namespace.
  summary: These have a route on a listener with a hostname that is open to all namespaces, which makes istiod panic.
  fix: Or let the listener choose its namespaces with a selector.
  objects: [{kind: routedOpenListener}]

- id: httproute-edit-panic
  broken: [{first: 1.26.0, fixed: 1.26.2}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/56456
  evidence: route_collections.go gives two merged routes one key from 1.26.0, until db0f06f2af4.
  summary: istiod can crash or lose routes when the hostnames of an HTTPRoute on these Gateways change.
  fix: Or replace such a route with one of another name, instead of editing it.
  objects: [{kind: gateway, where: [{field: spec.listeners.protocol, is: [HTTP, HTTPS]}]}]
  given: [{kind: HTTPRoute}]

- id: listenerset-certificates-refused
  broken: [{first: 1.27.2, fixed: 1.27.4}, {first: 1.28.0, fixed: 1.28.1}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/pull/57984
  evidence: gateway_collection.go expects an account named after the set from each first tag, until 44bd16d3060.
  summary: A gateway is refused the certificates of listeners that come from these sets.
  fix: Or move listeners that end TLS into the Gateway itself.
  objects: [{kind: XListenerSet}]

- id: gateway-deployment-skipped
  broken:
    - {first: 1.27.9, fixed: 1.28.0}
    - {first: 1.28.6, fixed: 1.29.0}
    - {first: 1.29.2, fixed: 1.29.7}
    - {first: 1.30.0, fixed: 1.30.4}
  severity: note
  source: https://github.com/istio/istio/issues/61095
  evidence: 55c313b23e9 fails a Gateway until istiod is ready, and 24228f50564 waits instead.
  summary: An istiod that is slow to start can give up on the Deployments of these Gateways.
  fix: If a Gateway's pods do not follow it, change one of its annotations.
  objects: [{kind: gateway, where: [{field: spec.addresses.type, is: [Hostname], not: true}]}]

- id: workloadentry-network-panic
  broken: [{first: 1.28.0, fixed: 1.28.6}, {first: 1.29.0, fixed: 1.29.1}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/pull/59326
  evidence: ambient/workloads.go leaves a workload of another network unprepared from 1.28.0, until f1c06db931b.
  summary: In an ambient mesh, istiod crashes if one of these is on another network than the cluster.
  fix: It does not matter for entries on the cluster's own network.
  objects: [{kind: WorkloadEntry, where: [{field: spec.network}]}]
  given: [{kind: ambient}]
  unless: [{kind: "istiod:AMBIENT_ENABLE_MULTI_NETWORK", where: *on}]

- id: remote-mesh-config-panic
  broken: [{first: 1.29.0, fixed: 1.29.1}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/59153
  evidence: multicluster.go watches each remote's mesh config from 1.29.0, and 035ed68fe59 survives its absence.
  summary: istiod crashes if it may not read the mesh config of one of these clusters, as their older reader role has it.
  fix: &readerRole Or first let the reader account of each remote cluster get, list and watch ConfigMaps.
  objects: [{kind: remoteCluster}]

- id: remote-trust-domain-empty
  broken: [{first: 1.29.0, fixed: 1.29.2}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/59474
  evidence: multicluster.go watches each remote's mesh config from 1.29.0, and 7e1ee657b53 falls back on the local one.
  summary: >-
    istiod reads the mesh config of these clusters. Where an older reader role forbids that, it expects an empty trust
    domain, and mutual TLS to that cluster fails.
  fix: *readerRole
  objects: [{kind: remoteCluster}]

- id: remote-secret-deadlock
  broken: [{first: 1.29.0, fixed: 1.29.3}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/59875
  evidence: The watcher that 1.29.0 brought keeps a remote's client from shutting down, until c55428035e4.
  summary: When one of these Secrets changes, istiod can hang, and stop following that cluster's endpoints.
  fix: &restartIstiod Or restart istiod after each change to them.
  objects: [{kind: remoteCluster}]

- id: mounted-certificate-stale
  broken: [{first: 1.29.0, fixed: 1.29.3}, {first: 1.30.0, fixed: 1.30.3}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/59912
  evidence: secretcache.go watches the targets of links from 1.29.0, and 80e35e0b7dd also watches ..data.
  summary: >-
    These take a certificate from a file. If that is a mounted Secret, the proxy misses its second and later renewals,
    and keeps the old one until it expires.
  fix: Or restart the pods after each renewal.
  objects:
    - {kind: DestinationRule, where: [{field: "spec.**.tls.clientCertificate"}]}
    - kind: Gateway.networking.istio.io Sidecar
      where: [{field: "spec.*.tls", where: [{field: serverCertificate}, {field: credentialName, not: true}]}]

- id: hbone-old-proxy
  broken: [{first: 1.29.2, fixed: 1.29.5}, {first: 1.30.0, fixed: 1.30.2}]
  severity: warning
  source: https://github.com/istio/istio/pull/60504
  evidence: Listeners use istio.hashable_string from 1.29.2, and 762923087e8 keeps it from older proxies.
  summary: These pin a sidecar older than 1.29.2, which rejects the HBONE listener that it gets in an ambient mesh.
  fix: Or remove the pin.
  objects:
    - kind: sidecar
      where: [{annotation: sidecar.istio.io/proxyImage, matches: &before29 ':1\.(2[0-8]\.|29\.[01]\b)'}]
    - kind: sidecar
      where: [{field: spec.containers, where: [{field: name, is: [istio-proxy]}, {field: image, matches: *before29}]}]
  given: [{kind: ambient}]

- id: ring-hash-stale
  broken: [{first: 1.30.0, fixed: 1.30.1}]
  severity: warning
  source: https://github.com/istio/istio/issues/60312
  evidence: fffdfc4b3b9 turns off an Envoy feature that 1.30.0 brought.
  summary: With consistentHash, pods that are added later get no traffic. Neither proxy-diff nor a gate can see that.
  fix: Or use another load balancer for now.
  objects: [{kind: DestinationRule, where: [{field: "spec.**.consistentHash"}]}]

- id: merged-metrics-protobuf
  broken: [{first: 1.30.0, fixed: 1.30.2}]
  severity: note
  source: https://github.com/istio/istio/issues/60322
  evidence: The Envoy of 1.30.0 can answer in protobuf, and 29c3997ef04 stops asking it to.
  summary: A Prometheus that asks for protobuf, as it does for native histograms, cannot parse the merged metrics on port 15020.
  fix: Or leave PrometheusProto out of that job's scrape_protocols.

- id: virtualservice-metadata-push
  broken: [{first: 1.30.0, fixed: 1.30.3}]
  severity: note
  source: https://github.com/istio/istio/issues/60629
  evidence: The note of 48b1e66307a says that 1.30 brought it.
  summary: A change to only the labels or annotations of a VirtualService pushes config to every proxy.
  fix: Or give istiod more CPU, if a deploy tool rewrites many of them.
  given: [{kind: VirtualService}]

- id: remote-secret-rotation
  broken: [{first: 1.30.0, fixed: 1.30.4}]
  severity: warning
  source: https://github.com/istio/istio/issues/61043
  evidence: UpdateRegistry swaps a remote's registry from 1.30.0. 5b3d8e36d7a ends its deadlock, and 1.30.4 its losses.
  summary: When one of these Secrets changes, istiod can miss it, or lose that cluster's endpoints and network gateways.
  fix: *restartIstiod
  objects: [{kind: remoteCluster}]

- id: empty-selector-picks-all
  broken: [{first: 1.30.0, fixed: 1.30.5}, {first: 1.31.0, fixed: 1.31.1}]
  severity: warning
  source: https://istio.io/latest/news/releases/1.30.x/announcing-1.30.5/
  evidence: serviceentry/conversion.go selects with krt.FilterLabel from 1.30.0. The notes of 1.30.5 and 1.31.1 give the fix.
  summary: These have a workloadSelector without labels, which starts to pick every workload of the namespace.
  fix: Or give the selector the labels of the workloads that are meant.
  objects: [{kind: ServiceEntry, where: [{field: spec.workloadSelector, where: [{field: "labels.*", not: true}]}]}]

- id: peer-metadata-stale
  broken: [{first: 1.30.3, fixed: 1.30.5}, {first: 1.31.0, fixed: 1.31.1}]
  severity: note
  source: https://istio.io/latest/news/releases/1.30.x/announcing-1.30.5/
  evidence: AMBIENT_SCOPED_ADDRESS_PUSHES exists from 1.30.3. The notes of 1.30.5 and 1.31.1 give the fix.
  summary: In an ambient mesh, Envoy proxies miss updates about new workloads, so their telemetry cannot name those peers.
  fix: Or set AMBIENT_SCOPED_ADDRESS_PUSHES=false on istiod.
  given: [{kind: ambient}]
  unless: [{kind: "istiod:AMBIENT_SCOPED_ADDRESS_PUSHES", where: *off}]

- id: waypoint-telemetry-dropped
  broken: [{first: 1.30.3, fixed: 1.30.8}, {first: 1.31.0, fixed: 1.31.4}]
  severity: warning
  candidate: true
  source: https://github.com/istio/istio/issues/61538
  evidence: cccc841b30f looks in the Service's namespace alone. The notes of 1.30.8 and 1.31.4 give the fix.
  summary: If these select a waypoint, their logs, metrics and traces stop for the Services that use it from another namespace.
  fix: Or make them apply to the waypoint's whole namespace.
  objects:
    - kind: Telemetry
      where: [{anyOf: [{field: "spec.*.kind", is: [Gateway]}, {field: "spec.selector.matchLabels.*"}]}]
  given: [{kind: Namespace Service ServiceEntry, where: [{label: istio.io/use-waypoint-namespace}]}]

- id: configmap-full-push
  broken: [{first: 1.31.0, fixed: 1.31.4}]
  severity: note
  source: https://github.com/istio/istio/issues/62523
  evidence: The notes of 1.31.4 say that 1.31 brought it.
  summary: A change to a ConfigMap with CA certificates, as each new namespace gets, rebuilds the config of every proxy.
  fix: Or give istiod more CPU, if namespaces come and go often.
