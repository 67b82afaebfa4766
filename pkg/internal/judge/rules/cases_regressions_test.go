package rules

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	madeWorkload = "Deployment shop/x"
	madeService  = "Service shop/x"
	madeEntry    = "ServiceEntry shop/x"
	madeGateway  = "Gateway shop/x"
	madeRule     = "DestinationRule shop/x"
	madeRoute    = "VirtualService shop/x"
	madeRemote   = "Secret istio-system/west"
)

// made adds the object x to the namespace shop.
func made(r *snapshot.Resource, spec string) func(builder) { return istio(r, "shop/x", spec) }

func podsWith(namespace, annotations, containers string) func(builder) {
	return manifests(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: x},
  spec: {replicas: 1, template: {metadata: {annotations: {%s}}, spec: {containers: [%s]}}}}`,
		namespace, annotations, containers))
}

func podsAnnotated(annotations string) func(builder) {
	return podsWith("shop", annotations, "{name: app}")
}

func podsProbed(namespace, annotations, header string) func(builder) {
	return podsWith(namespace, annotations,
		"{name: app, readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: "+header+", value: a.test}]}}}")
}

func podsWithProxy(fields string) func(builder) {
	return podsWith("shop", "", "{name: app}, {name: istio-proxy, "+fields+"}")
}

func serviceX(spec string) func(builder) {
	return manifests("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: x}, spec: " + spec + "}")
}

func entryX(spec string) func(builder) { return made(snapshot.ServiceEntries.Resource, spec) }
func ruleX(spec string) func(builder)  { return made(snapshot.DestinationRules.Resource, spec) }
func routeX(spec string) func(builder) { return made(snapshot.VirtualServices.Resource, spec) }

func gatewayX(class, listener string) func(builder) {
	return made(snapshot.KubeGateways.Resource,
		"{gatewayClassName: "+class+", listeners: [{name: a, port: 80, "+listener+"}]}")
}

func serverX(server string) func(builder) {
	return made(snapshot.IstioGateways.Resource, "{servers: [{"+server+"}]}")
}

func routeXOn(parent string) func(builder) {
	return made(snapshot.HTTPRoutes.Resource, "{parentRefs: [{"+parent+"}]}")
}

func secretAt(namespace, name, labels string) func(builder) {
	return manifests(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s, labels: {%s}}}",
		namespace, name, labels))
}

func cniAlone(config ...string) func(builder) {
	return func(b builder) { b.NodeAgents(oldRev, "1.22.0", config...) }
}

var ambientMesh = ambient("1.22.0")

var _ = regressed("probe-host-lost", "1.18.0 !1.18.1 !1.18.2 1.18.3",
	fires("Host", warning, madeWorkload, podsProbed("shop", "", "host")),
	misses("another header", podsProbed("shop", "", "Accept")),
	misses("not rewritten", podsProbed("shop", `sidecar.istio.io/rewriteAppHTTPProbers: "false"`, "Host")),
	misses("no sidecar", func(b builder) { b.Namespace("plain") }, podsProbed("plain", "", "Host")),
)

var _ = regressed("exportto-own-namespace", "1.19.10 !1.20.0 !1.20.1 1.20.2",
	fires("own and another", warning, madeRule, ruleX("{exportTo: [shop, stock]}")),
	misses("own alone", ruleX("{exportTo: [shop]}")),
	misses("as a dot", ruleX("{exportTo: [., stock]}")),
)

var _ = regressed("wildcard-host-ignored",
	"1.18.6 !1.18.7 1.19.0 1.19.5 !1.19.6 !1.19.7 1.19.8 1.20.1 !1.20.2 !1.20.3 1.20.4 1.21.0",
	fires("for sidecars", warning, madeRoute, routeX(`{hosts: ["*.a.test"], http: [{}]}`)),
	fires("also for sidecars", warning, madeRoute, routeX(`{hosts: ["*.a.test"], gateways: [g, mesh], http: [{}]}`)),
	misses("for a gateway", routeX(`{hosts: ["*.a.test"], gateways: [g], http: [{}]}`)),
	misses("one host", routeX(`{hosts: [a.test], http: [{}]}`)),
)

func resolved(name, resolution, portName string, port int) func(builder) {
	return istio(snapshot.ServiceEntries.Resource, name,
		fmt.Sprintf("{hosts: [a.test], resolution: %s, ports: [{name: %s, number: %d}]}", resolution, portName, port))
}

var _ = regressed("round-robin-host-shared", "1.16.7 !1.17.0 !1.19.10 !1.20.3 1.20.4 1.21.0",
	fires("two namespaces", warning, madeEntry+", ServiceEntry stock/x",
		resolved("shop/x", "DNS_ROUND_ROBIN", "a", 80), resolved("stock/x", "DNS_ROUND_ROBIN", "a", 80)),
	misses("two ports",
		resolved("shop/x", "DNS_ROUND_ROBIN", "a", 80), resolved("stock/x", "DNS_ROUND_ROBIN", "a", 81)),
	misses("DNS", resolved("shop/x", "DNS", "a", 80), resolved("stock/x", "DNS", "a", 80)),
)

const (
	multusJSON = `k8s.v1.cni.cncf.io/networks: '[{"name": "fast"}]'`
	multus     = "pilot: {cni: {enabled: true, provider: multus}}"
)

var _ = regressed("multus-network-list", "1.18.7 !1.19.0 !1.23.5 1.23.6 !1.24.0 !1.24.3 1.24.4 !1.25.0 1.25.1",
	fires("as JSON", warning, madeWorkload, podsAnnotated(multusJSON)).overlaid(multus),
	fires("not chained", warning, madeWorkload, podsAnnotated(multusJSON)).
		overlaid("istio_cni: {enabled: true, chained: false}"),
	misses("as names", podsAnnotated("k8s.v1.cni.cncf.io/networks: fast")).overlaid(multus),
	misses("chained", podsAnnotated(multusJSON)).overlaid("istio_cni: {enabled: true, chained: true}"),
)

var _ = regressed("gateway-slow-handshake", "1.18.7 !1.19.0 !1.19.4 1.19.5 !1.20.0 1.20.1",
	fires("HTTPS", note, madeGateway, serverX("port: {protocol: HTTPS}")),
	misses("HTTP", serverX("port: {protocol: HTTP}")),
)

var _ = regressed("vm-locality-lost", "1.18.7 !1.19.0 !1.21.5 1.21.6 !1.22.0 !1.22.3 1.22.4",
	fires("left to the proxy", warning, "WorkloadGroup shop/x",
		made(snapshot.WorkloadGroups.Resource, "{template: {}}")),
	misses("in the template", made(snapshot.WorkloadGroups.Resource, "{template: {locality: a/b}}")),
)

var _ = regressed("serviceless-pod-listeners", "1.18.7 !1.19.0 !1.19.6 1.19.7 !1.20.0 !1.20.2 1.20.3",
	fires("any mesh", note, ""), misses("fixed").across("1.19.7", "1.20.3"),
)

var (
	toServiceX    = routeX("{http: [{route: [{destination: {host: x}}]}]}")
	externalNameX = serviceX("{type: ExternalName, externalName: a.test}")
	aliasingOff   = istiodEnv("ENABLE_EXTERNAL_NAME_ALIAS", "false")
)

var _ = regressed("externalname-route-broken", "1.19.10 !1.20.0 !1.20.6 1.20.7 !1.21.0 !1.21.2 1.21.3",
	fires("turned off", warning, madeRoute, toServiceX, externalNameX, aliasingOff),
	fires("off by default", warning, madeRoute, toServiceX, externalNameX),
	fires("off by profile", warning, madeRoute, toServiceX, externalNameX).across("1.20.7", "1.21.0").
		overlaid(`compatibilityVersion: "1.20"`),
	misses("on by default", toServiceX, externalNameX).across("1.20.7", "1.21.0"),
	misses("an ordinary Service", toServiceX, serviceX("{}")),
)

var _ = regressed("serviceentry-port-name-clash", "1.19.10 !1.20.0 !1.20.6 1.20.7 !1.21.0 !1.21.2 1.21.3",
	fires("one name", warning, madeEntry+", ServiceEntry shop/z",
		resolved("shop/x", "DNS", "a", 80), resolved("shop/z", "DNS", "a", 81)),
	misses("two names", resolved("shop/x", "DNS", "a", 80), resolved("shop/z", "DNS", "b", 81)),
	misses("two namespaces", resolved("shop/x", "DNS", "a", 80), resolved("stock/x", "DNS", "a", 81)),
)

var onOpenShift = manifests(`{apiVersion: v1, kind: Namespace,
  metadata: {name: any, annotations: {openshift.io/sa.scc.uid-range: 1000/10}}}`)

var _ = regressed("openshift-custom-proxy-user",
	"1.19.10 !1.20.0 1.20.1 1.20.6 !1.20.7 1.21.0 1.21.2 !1.21.3 1.22.0 !1.22.1 !1.23.0 1.23.1",
	fires("no user", warning, madeWorkload, onOpenShift, podsWithProxy("image: auto")),
	misses("its own user", onOpenShift, podsWithProxy("image: auto, securityContext: {runAsUser: 1009}")),
	misses("elsewhere", podsWithProxy("image: auto")),
)

var meshCapturesDNS = meshConfig(`defaultConfig: {proxyMetadata: {ISTIO_META_DNS_CAPTURE: "true"}}`)

var _ = regressed("headless-dns-stale", "1.20.1 !1.20.2 !1.20.3 1.20.4 1.21.0",
	fires("all HTTP", warning, madeService, meshCapturesDNS,
		serviceX("{clusterIP: None, ports: [{name: http-a, port: 1}, {name: b, appProtocol: grpc, port: 2}]}")),
	misses("one TCP", meshCapturesDNS,
		serviceX("{clusterIP: None, ports: [{name: http, port: 1}, {name: tcp, port: 2}]}")),
	misses("not captured", serviceX("{clusterIP: None, ports: [{name: http, port: 1}]}")),
)

func policyOn(key string) func(builder) {
	return made(snapshot.AuthorizationPolicies.Resource, `{rules: [{when: [{key: "`+key+`", values: [a]}]}]}`)
}

var _ = regressed("jwt-audience-list", "1.20.8 !1.21.0 !1.21.2 1.21.3 1.22.0",
	fires("audiences", warning, "AuthorizationPolicy shop/x", policyOn("request.auth.audiences")),
	misses("the claim", policyOn("request.auth.claims[aud]")),
)

var selectsNamespaces = meshConfig("discoverySelectors: [{matchLabels: {a: b}}]")

var _ = regressed("selectors-hide-gatewayclass", "1.21.6 !1.22.0 !1.22.1 1.22.2",
	fires("its own class", warning, madeGateway, selectsNamespaces, gatewayX("istio-edge", "protocol: HTTP")),
	misses("a built-in class", selectsNamespaces, gatewayX("istio", "protocol: HTTP")),
	misses("no selectors", gatewayX("istio-edge", "protocol: HTTP")),
	misses("scoping off", selectsNamespaces, gatewayX("istio-edge", "protocol: HTTP"),
		istiodEnv("ENABLE_ENHANCED_RESOURCE_SCOPING", "false")),
)

var _ = regressed("selectors-deadlock", "1.21.6 !1.22.0 !1.22.3 1.22.4",
	fires("selectors", warning, oldMesh, selectsNamespaces),
	misses("an empty list", meshConfig("discoverySelectors: []")),
)

const severalAddressReleases = "1.22.3 !1.22.4 1.22.5 !1.23.0 1.23.1 !1.24.0 !1.24.2 1.24.3"

func addressed(name, addresses, protocol string) func(builder) {
	return istio(snapshot.ServiceEntries.Resource, name,
		"{addresses: ["+addresses+"], ports: [{number: 443, protocol: "+protocol+"}]}")
}

var _ = regressed("serviceentry-range-after-address", severalAddressReleases,
	fires("address first", warning, madeEntry, addressed("shop/x", "192.0.2.1, 198.51.100.0/24", "HTTPS")),
	misses("range first", addressed("shop/x", "198.51.100.0/24, 192.0.2.1", "HTTPS")),
	misses("HTTP", addressed("shop/x", "192.0.2.1, 198.51.100.0/24", "HTTP")),
)

var twoAddresses = addressed("shop/x", "192.0.2.1, 192.0.2.2", "TCP")

var _ = regressed("serviceentry-address-shared", severalAddressReleases,
	fires("with an entry", warning, madeEntry, twoAddresses, addressed("stock/x", "192.0.2.2", "TCP")),
	fires("with a Service", warning, madeEntry, twoAddresses, serviceX("{clusterIP: 192.0.2.2, ports: [{port: 443}]}")),
	misses("on another port", twoAddresses, serviceX("{clusterIP: 192.0.2.2, ports: [{port: 80}]}")),
	misses("all of them", twoAddresses, addressed("stock/x", "192.0.2.1, 192.0.2.2", "TCP")),
)

var _ = regressed("cni-repair-follows-chained", "1.22.8 !1.23.0 !1.23.5 1.23.6 !1.24.0 !1.24.4 1.24.5 !1.25.1 1.25.2",
	fires("not chained", warning, cniSetRef, cniAlone("CHAINED_CNI_PLUGIN=false", "REPAIR_ENABLED=true")),
	fires("no repair", warning, cniSetRef, cniAlone("REPAIR_ENABLED=false")),
	misses("alike", cniAlone("CHAINED_CNI_PLUGIN=true", "REPAIR_ENABLED=true")),
)

func pinnedTo(tag string) func(builder) {
	return podsAnnotated(`sidecar.istio.io/proxyImage: "hub.test/proxyv2:` + tag + `"`)
}

var logsJSON = meshConfig("{accessLogEncoding: JSON, accessLogFile: /dev/stdout}")

var _ = regressed("json-log-old-proxy", "1.23.3 !1.23.4 !1.23.5 1.23.6",
	fires("by annotation", warning, madeWorkload, logsJSON, pinnedTo("1.22.8")),
	fires("by container", warning, madeWorkload, logsJSON, podsWithProxy(`image: "hub.test/proxyv2:1.22.8"`)),
	misses("a newer pin", logsJSON, pinnedTo("1.23.0")),
	misses("as text", meshConfig("accessLogFile: /dev/stdout"), pinnedTo("1.22.8")),
)

var _ = regressed("waypoint-status-address", "1.23.6 !1.24.0 1.24.1",
	fires("a waypoint", warning, madeGateway, gatewayX("istio-waypoint", "protocol: HBONE")),
	misses("an ingress", gatewayX("istio", "protocol: HTTP")),
)

var _ = regressed("cni-lost-privileges", "1.23.6 !1.24.0 !1.24.1 1.24.2",
	fires("CNI", warning, cniSetRef, cniAlone()), misses("no CNI"),
)

func webPort(port string) func(builder) {
	return serviceX("{selector: {app: web}, ports: [{port: 1, " + port + "}]}")
}

var _ = regressed("grpc-stream-memory", "1.23.6 !1.24.0 !1.24.4 1.24.5 !1.25.0 !1.25.1 1.25.2",
	fires("by name", warning, madeService, webPort("name: grpc-a")),
	fires("by appProtocol", warning, madeService, webPort("appProtocol: grpc")),
	misses("appProtocol wins", webPort("name: grpc, appProtocol: tcp")),
	misses("no sidecar", serviceX("{selector: {app: other}, ports: [{port: 1, name: grpc}]}")),
	misses("no retries", webPort("name: grpc"), istiodEnv("ENABLE_INBOUND_RETRY_POLICY", "false")),
)

var dualStackOn = istiodEnv("ISTIO_DUAL_STACK", "true")

var _ = regressed("dual-stack-ipv6-first", "1.23.6 !1.24.0 !1.24.5 1.24.6 !1.25.0 !1.25.2 1.25.3",
	fires("IPv6 first", warning, madeService, dualStackOn, serviceX("{ipFamilies: [IPv6, IPv4]}")),
	misses("IPv4 first", dualStackOn, serviceX("{ipFamilies: [IPv4, IPv6]}")),
	misses("one stack in Istio", serviceX("{ipFamilies: [IPv6, IPv4]}")),
)

var unreadyAndClose = serviceX("{publishNotReadyAddresses: true, trafficDistribution: PreferClose}")

var _ = regressed("not-ready-spreads", "1.23.6 !1.24.0 !1.28.7 1.28.8 !1.29.0 !1.29.3 1.29.4 !1.30.0 1.30.1",
	fires("both", warning, madeService, ambientMesh, unreadyAndClose),
	misses("no distribution", ambientMesh, serviceX("{publishNotReadyAddresses: true}")),
	misses("sidecars", unreadyAndClose),
)

func peerModes(meshMode, namespaceMode, mode, portMode string) func(builder) {
	return func(b builder) {
		ambientMesh(b)
		kind := snapshot.PeerAuthentications.Resource
		istio(kind, system+"/all", "{mtls: {mode: "+meshMode+"}}")(b)
		istio(kind, "ambient/all", "{mtls: {mode: "+namespaceMode+"}}")(b)
		istio(kind, "ambient/x", "{selector: {matchLabels: {app: app}}, mtls: {mode: "+mode+"}, "+
			`portLevelMtls: {"80": {mode: `+portMode+"}}}")(b)
	}
}

var _ = regressed("strict-port-skipped",
	"1.22.7 !1.22.8 1.23.0 1.23.4 !1.23.5 1.24.0 1.24.2 !1.24.3 !1.29.10 !1.30.7 1.30.8 !1.31.0 !1.31.3 1.31.4",
	fires("relaxed", warning, "PeerAuthentication ambient/x", peerModes("STRICT", "UNSET", "PERMISSIVE", "STRICT")),
	misses("a permissive mesh", peerModes("PERMISSIVE", "UNSET", "PERMISSIVE", "STRICT")),
	misses("a permissive namespace", peerModes("STRICT", "PERMISSIVE", "PERMISSIVE", "STRICT")),
	misses("inherited", peerModes("STRICT", "UNSET", "UNSET", "STRICT")),
	misses("no strict port", peerModes("STRICT", "UNSET", "PERMISSIVE", "DISABLE")),
)

var _ = regressed("root-bundle-split", "1.24.3 !1.24.4 1.24.5 1.25.0 !1.25.1 1.25.2",
	fires("a plugged-in CA", warning, "Secret istio-system/cacerts", secretAt(system, "cacerts", "")),
	misses("another's", secretAt("shop", "cacerts", "")),
)

const virtualInterface = "traffic.sidecar.istio.io/kubevirtInterfaces: k6t"

var _ = regressed("kubevirt-annotation-ignored", "1.24.6 !1.25.0 !1.26.4 1.26.5 !1.27.0 !1.27.1 1.27.2",
	fires("the old name", warning, madeWorkload, cniAlone(), podsAnnotated(virtualInterface)),
	misses("both names", cniAlone(), podsAnnotated(virtualInterface+", istio.io/reroute-virtual-interfaces: k6t")),
	misses("no CNI", podsAnnotated(virtualInterface)),
)

var _ = regressed("iptables-backend-flips", "1.24.6 !1.25.0 !1.25.3 1.25.4 1.26.0",
	fires("ambient", warning, cniSetRef, ambientMesh), misses("sidecars", cniAlone()),
)

const (
	openToAll = "protocol: HTTP, allowedRoutes: {namespaces: {from: All}}"
	anyHost   = `hostname: "*.a.test"`
)

var openListener = gatewayX("istio", openToAll+", "+anyHost)

var _ = regressed("open-listener-panic", "1.25.5 !1.26.0 1.26.1",
	fires("routed", blocker, madeGateway, openListener, routeXOn("name: x")),
	misses("no route", openListener),
	misses("a route on another listener", openListener, routeXOn("name: x, sectionName: b")),
	misses("a route on another port", openListener, routeXOn("name: x, port: 81")),
	misses("a route on a namesake", openListener, routeXOn("name: x, namespace: stock")),
	misses("no hostname", gatewayX("istio", openToAll), routeXOn("name: x")),
	misses("its own namespace", gatewayX("istio", anyHost), routeXOn("name: x")),
	misses("not Istio's", gatewayX("other", openToAll+", "+anyHost), routeXOn("name: x")),
)

var _ = regressed("httproute-edit-panic", "1.25.5 !1.26.0 !1.26.1 1.26.2",
	fires("routed", warning, madeGateway, gatewayX("istio", "protocol: HTTP"), routeXOn("name: x")),
	misses("no route", gatewayX("istio", "protocol: HTTP")),
	misses("not Istio's", gatewayX("other", "protocol: HTTP"), routeXOn("name: x")),
)

var _ = regressed("listenerset-certificates-refused", "1.27.1 !1.27.2 !1.27.3 1.27.4 !1.28.0 1.28.1",
	fires("a set", warning, "XListenerSet shop/x", made(snapshot.XListenerSets.Resource, "{parentRef: {name: x}}")),
	misses("a Gateway", gatewayX("istio", "protocol: HTTPS")),
)

var _ = regressed("gateway-deployment-skipped",
	"1.27.8 !1.27.9 1.28.0 1.28.5 !1.28.6 !1.28.10 1.29.0 1.29.1 !1.29.2 !1.29.6 1.29.7 !1.30.0 !1.30.3 1.30.4",
	fires("deployed by istiod", note, madeGateway, gatewayX("istio", "protocol: HTTP")),
	misses("deployed by hand", made(snapshot.KubeGateways.Resource,
		"{gatewayClassName: istio, addresses: [{type: Hostname, value: a.shop.svc}]}")),
)

var onAnotherNetwork = made(snapshot.WorkloadEntries.Resource, "{network: west}")

var _ = regressed("workloadentry-network-panic", "1.27.9 !1.28.0 !1.28.5 1.28.6 !1.29.0 1.29.1",
	fires("a network", warning, "WorkloadEntry shop/x", ambientMesh, onAnotherNetwork),
	misses("no network", ambientMesh, made(snapshot.WorkloadEntries.Resource, "{address: 192.0.2.1}")),
	misses("sidecars", onAnotherNetwork),
	misses("multi-network", ambientMesh, onAnotherNetwork, istiodEnv("AMBIENT_ENABLE_MULTI_NETWORK", "true")),
)

const marksRemote = `istio/multiCluster: "true"`

var remoteClusterCases = []ruleCase{
	fires("a remote cluster", warning, madeRemote, secretAt(system, "west", marksRemote)),
	misses("another istiod's", secretAt("shop", "west", marksRemote)),
	misses("only a CA", secretAt(system, "cacerts", "")),
}

var (
	_ = regressed("remote-mesh-config-panic", "1.28.10 !1.29.0 1.29.1", remoteClusterCases...)
	_ = regressed("remote-trust-domain-empty", "1.28.10 !1.29.0 !1.29.1 1.29.2", remoteClusterCases...)
	_ = regressed("remote-secret-deadlock", "1.28.10 !1.29.0 !1.29.2 1.29.3", remoteClusterCases...)
	_ = regressed("remote-secret-rotation", "1.29.6 !1.30.0 !1.30.3 1.30.4 1.31.0", remoteClusterCases...)
)

var _ = regressed("mounted-certificate-stale", "1.28.10 !1.29.0 !1.29.2 1.29.3 !1.30.0 !1.30.2 1.30.3",
	fires("a client's", warning, madeRule, ruleX("{subsets: [{trafficPolicy: {tls: {clientCertificate: /a.pem}}}]}")),
	fires("a gateway's", warning, madeGateway, serverX("tls: {serverCertificate: /a.pem}")),
	fires("a sidecar's", warning, "Sidecar shop/x",
		made(snapshot.Sidecars.Resource, "{ingress: [{tls: {serverCertificate: /a.pem}}]}")),
	misses("from istiod", serverX("tls: {credentialName: a}"), ruleX("{trafficPolicy: {tls: {credentialName: a}}}")),
)

var _ = regressed("hbone-old-proxy", "1.29.1 !1.29.2 !1.29.4 1.29.5 !1.30.0 !1.30.1 1.30.2",
	fires("by annotation", warning, madeWorkload, ambientMesh, pinnedTo("1.29.1")),
	fires("by container", warning, madeWorkload, ambientMesh, podsWithProxy(`image: "hub.test/proxyv2:1.28.4"`)),
	misses("a newer pin", ambientMesh, pinnedTo("1.29.10")),
	misses("sidecars", pinnedTo("1.29.1")),
)

const hashed = "loadBalancer: {consistentHash: {httpHeaderName: x-user}}"

var _ = regressed("ring-hash-stale", "1.29.6 !1.30.0 1.30.1",
	fires("the host", warning, madeRule, ruleX("{trafficPolicy: {"+hashed+"}}")),
	fires("a port of a subset", warning, madeRule,
		ruleX("{subsets: [{trafficPolicy: {portLevelSettings: [{"+hashed+"}]}}]}")),
	misses("round robin", ruleX("{trafficPolicy: {loadBalancer: {simple: ROUND_ROBIN}}}")),
)

var _ = regressed("merged-metrics-protobuf", "1.29.6 !1.30.0 !1.30.1 1.30.2",
	fires("any mesh", note, ""), misses("there already").across("1.30.0", "1.30.1"),
)

var _ = regressed("virtualservice-metadata-push", "1.29.6 !1.30.0 !1.30.2 1.30.3",
	fires("a route", note, "", toServiceX), misses("none"),
)

var _ = regressed("empty-selector-picks-all", "1.29.10 !1.30.0 !1.30.4 1.30.5 !1.31.0 1.31.1",
	fires("empty", warning, madeEntry, entryX("{workloadSelector: {}}")),
	misses("with a label", entryX("{workloadSelector: {labels: {a: b}}}")),
	misses("none", entryX("{hosts: [a.test]}")),
)

var _ = regressed("peer-metadata-stale", "1.30.2 !1.30.3 !1.30.4 1.30.5 !1.31.0 1.31.1",
	fires("ambient", note, "", ambientMesh), misses("sidecars"),
	misses("turned off", ambientMesh, istiodEnv("AMBIENT_SCOPED_ADDRESS_PUSHES", "false")),
)

func usesWaypointOfShop(b builder) { b.Namespace("far", "istio.io/use-waypoint-namespace=shop") }

var onWaypoint = made(snapshot.Telemetries.Resource, "{targetRefs: [{kind: Gateway, name: x}]}")

var _ = regressed("waypoint-telemetry-dropped", "1.30.2 !1.30.3 !1.30.7 1.30.8 !1.31.0 !1.31.3 1.31.4 1.32.0",
	fires("targeted", warning, "Telemetry shop/x", usesWaypointOfShop, onWaypoint),
	misses("the whole namespace", usesWaypointOfShop, made(snapshot.Telemetries.Resource, "{}")),
	misses("no user elsewhere", onWaypoint),
)

var _ = regressed("configmap-full-push", "1.30.8 !1.31.0 !1.31.3 1.31.4 1.32.0",
	fires("any mesh", note, ""), misses("fixed").across("1.30.8", "1.31.4"),
)
