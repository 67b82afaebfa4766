# One entry for each Istio minor. A bare number is a minor: 33 means 1.33.
# Sources: istio.io's support table and announcements, and istio/istio at each .0 tag.
# deletedFlags has each variable that istiod or the agent stops reading, with the value that the minor behaves as.
# That need not be its last default. idleFlags were unread already, or only tuned what another variable turned on.
- minor: 16
  kubernetes: {first: 22, last: 25}
  kubernetesTested: {first: 16, last: 21}
  hub: docker.io/istio
- minor: 17
  kubernetes: {first: 23, last: 26}
  kubernetesTested: {first: 16, last: 22}
  hub: docker.io/istio
  deletedFlags:
    TELEMETRY_USE_NATIVE_STATS: "true"
- minor: 18
  kubernetes: {first: 24, last: 27}
  kubernetesTested: {first: 20, last: 23}
  hub: docker.io/istio
  deletedFlags:
    ISTIO_GATEWAY_STRIP_HOST_PORT: "false"
- minor: 19
  kubernetes: {first: 25, last: 28}
  kubernetesTested: {first: 21, last: 24}
  hub: docker.io/istio
  deletedFlags:
    AUTO_RELOAD_PLUGIN_CERTS: "true"
    ENABLE_AUTO_MTLS_CHECK_POLICIES: "true"
    ENABLE_LEGACY_FSGROUP_INJECTION: "false"
    ENABLE_LEGACY_LB_ALGORITHM_DEFAULT: "false"
    ENABLE_WASM_TELEMETRY: "false"
    ISTIO_AGENT_DUAL_STACK: "false"
    ISTIO_DEFAULT_REQUEST_TIMEOUT: "0s"
    ISTIO_METADATA_DISCOVERY: "false"
    PILOT_ENABLE_ISTIO_TAGS: "true"
    PILOT_ENABLE_LEGACY_AUTO_PASSTHROUGH: "false"
    PILOT_ENABLE_LEGACY_ISTIO_MUTUAL_CREDENTIAL_NAME: "false"
    PILOT_ENABLE_PROTOCOL_SNIFFING_FOR_INBOUND: "true"
    PILOT_ENABLE_PROTOCOL_SNIFFING_FOR_OUTBOUND: "true"
    PILOT_INBOUND_PROTOCOL_DETECTION_TIMEOUT: "0s"
    PILOT_LEGACY_INGRESS_BEHAVIOR: "false"
    PILOT_PARTIAL_FULL_PUSHES: "true"
    PILOT_USE_ENDPOINT_SLICE: "true"
    PRIORITIZED_LEADER_ELECTION: "true"
    REWRITE_TCP_PROBES: "true"
    SIDECAR_IGNORE_PORT_IN_HOST_MATCH: "true"
    SPIFFE_BUNDLE_ENDPOINTS: ""
  successors: {ISTIO_AGENT_DUAL_STACK: ISTIO_DUAL_STACK}
- minor: 20
  kubernetes: {first: 25, last: 29}
  kubernetesTested: {first: 23, last: 24}
  hub: docker.io/istio
  deletedFlags:
    PILOT_ENABLE_DESTINATION_RULE_INHERITANCE: "false"
- minor: 21
  kubernetes: {first: 26, last: 29}
  kubernetesTested: {first: 23, last: 25}
  profiles: {first: 20, last: 20}
  hub: docker.io/istio
  deletedFlags:
    BOOTSTRAP_XDS_AGENT: "false"
    PILOT_ENABLE_INBOUND_PASSTHROUGH: "true"
- minor: 22
  kubernetes: {first: 27, last: 30}
  kubernetesTested: {first: 23, last: 26}
  profiles: {first: 20, last: 21}
  hub: docker.io/istio
  deletedFlags:
    NATIVE_METADATA_EXCHANGE: "true"
    PILOT_ENABLE_AMBIENT_CONTROLLERS: "false"
    PILOT_ENABLE_HBONE: "false"
    PILOT_ENABLE_HEADLESS_SERVICE_POD_LISTENERS: "true"
    PILOT_XDS_SEND_TIMEOUT: "0s"
    VERIFY_SDS_CERTIFICATE: "true"
  successors: {PILOT_ENABLE_AMBIENT_CONTROLLERS: PILOT_ENABLE_AMBIENT, PILOT_ENABLE_HBONE: PILOT_ENABLE_AMBIENT}
- minor: 23
  kubernetes: {first: 27, last: 30}
  kubernetesTested: {first: 23, last: 26}
  profiles: {first: 20, last: 22}
  hub: docker.io/istio
  unverified: [kubernetesTested]
  deletedFlags:
    ENABLE_OPTIMIZED_CONFIG_REBUILD: "true"
    ENABLE_OTEL_BUILTIN_RESOURCE_LABELS: "false"
    GKE_CLUSTER_URL: ""
    ISTIO_ENABLE_OPTIMIZED_SERVICE_PUSH: "true"
    PILOT_DISTRIBUTION_HISTORY_RETENTION: "1m"
    PILOT_ENABLE_CONFIG_DISTRIBUTION_TRACKING: "false"
    STACKDRIVER_AUDIT_LOG: "false"
    USE_EXTERNAL_WORKLOAD_SDS: "false"
  idleFlags: [PILOT_DISTRIBUTION_HISTORY_RETENTION]
- minor: 24
  kubernetes: {first: 28, last: 31}
  kubernetesTested: {first: 23, last: 27}
  profiles: {first: 21, last: 23}
  hub: docker.io/istio
  deletedFlags:
    ENABLE_EXTERNAL_NAME_ALIAS: "true"
    PERSIST_OLDEST_FIRST_HEURISTIC_FOR_VIRTUAL_SERVICE_HOST_MATCHING: "false"
    PILOT_ENABLE_STATUS: "false"
    REQUIRE_3P_TOKEN: "false"
    VERIFY_CERTIFICATE_AT_CLIENT: "true"
  idleFlags: [REQUIRE_3P_TOKEN]
- minor: 25
  kubernetes: {first: 29, last: 32}
  kubernetesTested: {first: 24, last: 28}
  profiles: {first: 22, last: 24}
  hub: docker.io/istio
  deletedFlags:
    ENABLE_ENHANCED_RESOURCE_SCOPING: "true"
    ENABLE_RESOLUTION_NONE_TARGET_PORT: "true"
    PROXY_XDS_DEBUG_VIA_AGENT: "false"
    PROXY_XDS_DEBUG_VIA_AGENT_PORT: "15004"
  idleFlags: [PROXY_XDS_DEBUG_VIA_AGENT_PORT]
- minor: 26
  kubernetes: {first: 29, last: 33}
  kubernetesTested: {first: 24, last: 28}
  profiles: {first: 23, last: 25}
  hub: docker.io/istio
  deletedFlags:
    ENABLE_AUTO_SNI: "true"
    ENABLE_DEFERRED_CLUSTER_CREATION: "true"
    ENABLE_DELIMITED_STATS_TAG_REGEX: "true"
- minor: 27
  kubernetes: {first: 29, last: 33}
  kubernetesTested: {first: 24, last: 28}
  profiles: {first: 24, last: 26}
  hub: docker.io/istio
  deletedFlags:
    BYPASS_OVERLOAD_MANAGER_FOR_STATIC_LISTENERS: "true"
    ENABLE_DEFERRED_STATS_CREATION: "true"
    ENABLE_INBOUND_RETRY_POLICY: "true"
    EXCLUDE_UNSAFE_503_FROM_DEFAULT_RETRY: "true"
    PILOT_STATUS_BURST: "500"
    PILOT_STATUS_QPS: "100"
    PILOT_STATUS_UPDATE_INTERVAL: "500ms"
  idleFlags: [PILOT_STATUS_BURST, PILOT_STATUS_QPS, PILOT_STATUS_UPDATE_INTERVAL]
- minor: 28
  kubernetes: {first: 30, last: 34}
  kubernetesTested: {first: 25, last: 29}
  profiles: {first: 25, last: 27}
  hub: docker.io/istio
  deletedFlags:
    METRIC_GRACEFUL_DELETION_INTERVAL: "5m"
    METRIC_ROTATION_INTERVAL: "0s"
  idleFlags: [METRIC_GRACEFUL_DELETION_INTERVAL]
- minor: 29
  kubernetes: {first: 31, last: 35}
  kubernetesTested: {first: 26, last: 30}
  profiles: {first: 25, last: 28}
  hub: docker.io/istio
- minor: 30
  kubernetes: {first: 32, last: 36}
  kubernetesTested: {first: 27, last: 31}
  profiles: {first: 25, last: 29}
  hub: registry.istio.io/release
- minor: 31
  kubernetes: {first: 32, last: 37}
  kubernetesTested: {first: 27, last: 31}
  profiles: {first: 25, last: 30}
  hub: docker.io/istio
  deletedFlags:
    PILOT_SPAWN_UPSTREAM_SPAN_FOR_GATEWAY: "true"
- minor: 32
  kubernetes: {first: 33, last: 37}
  profiles: {first: 25, last: 30}
  hub: docker.io/istio
  unverified: [kubernetesTested, profiles]
