package rules

import (
	"fmt"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// stricter is one row of a table of refusals. Its versions are the last that accepts and the first that refuses.
type stricter struct {
	versions string
	kind     *snapshot.Resource
	// spec is refused with bad in the place of its %s, and accepted with good.
	spec, bad, good string
}

func (s stricter) with(value string) func(builder) {
	return istio(s.kind, "shop/x", fmt.Sprintf(s.spec, value))
}

// refusals gives each row a case that fires, and its twin.
func refusals(rule string, want api.Severity, rows ...stricter) struct{} {
	for _, row := range rows {
		from, to, _ := strings.Cut(row.versions, " ")
		name := fmt.Sprintf("%s %.40s", row.kind.Kind, row.bad)
		cases(rule,
			fires(name, want, row.kind.Kind+" shop/x", row.with(row.bad)).across(from, to),
			misses(name+" twin", row.with(row.good)).across(from, to))
	}
	return struct{}{}
}

// listOf has n items, in which %d is each one's number.
func listOf(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "%d", fmt.Sprint(i))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func letters(n int) string { return strings.Repeat("a", n) }

const (
	tcpSpec    = "{host: a, trafficPolicy: {connectionPool: {tcp: %s}}}"
	lbSpec     = "{host: a, trafficPolicy: {loadBalancer: %s}}"
	jwtSpec    = "{jwtRules: [{issuer: a, %s}]}"
	claimSpec  = "{jwtRules: [{issuer: a, outputClaimToHeaders: [{claim: a, header: %s}]}]}"
	pathSpec   = "{rules: [{to: [{operation: {paths: ['%s']}}]}]}"
	matchSpec  = "{hosts: [a], http: [{match: [%s], route: [{destination: {host: a}}]}]}"
	corsSpec   = "{hosts: [a], http: [{corsPolicy: {allowHeaders: [%s]}, route: [{destination: {host: a}}]}]}"
	probeSpec  = "{template: {network: a}, probe: {httpGet: {port: 80, httpHeaders: [{name: %s}]}}}"
	serverSpec = "{selector: {a: b}, servers: [{hosts: [a.test], %s}]}"
	httpsPort  = "port: {number: 443, name: a, protocol: HTTPS}, "
	edgeRef    = "{group: gateway.networking.k8s.io, kind: Gateway, name: g%d}"
)

var (
	zeroIdle = stricter{
		"1.22.8 1.23.0", snapshot.DestinationRules.Resource, tcpSpec, "{idleTimeout: 0s}", "{idleTimeout: 1h}",
	}
	methodHeader = stricter{
		"1.22.8 1.23.0", snapshot.VirtualServices.Resource, matchSpec,
		"{headers: {':method': {exact: GET}}}", "{headers: {x_method: {exact: GET}}}",
	}
	underscore = stricter{"1.24.3 1.24.4", snapshot.RequestAuthentications.Resource, claimSpec, "x_a", "x-a"}
)

var _ = refusals("crd-cel-validation", warning, zeroIdle,
	stricter{"1.19.10 1.20.0", snapshot.WasmPlugins.Resource,
		"{url: a, vmConfig: {env: [{name: A, value: b, valueFrom: %s}]}}", "HOST", "INLINE"},
	stricter{"1.19.10 1.20.0", snapshot.WasmPlugins.Resource, "{url: a, pluginName: %s}", letters(257), letters(256)},
	stricter{"1.22.8 1.23.0", snapshot.Sidecars.Resource, "{inboundConnectionPool: {tcp: {idleTimeout: %s}}}",
		"0s", "1s"},
	stricter{"1.22.8 1.23.0", snapshot.DestinationRules.Resource,
		"{host: a, subsets: [{name: a, trafficPolicy: {connectionPool: {tcp: {tcpKeepalive: {time: %s}}}}}]}",
		"0s", "1s"},
	stricter{"1.22.8 1.23.0", snapshot.DestinationRules.Resource, lbSpec,
		"{warmupDurationSecs: 0s}", "{warmupDurationSecs: 1s}"},
	stricter{"1.22.8 1.23.0", snapshot.Telemetries.Resource, "{metrics: [{reportingInterval: %s}]}", "0s", "5s"},
	stricter{"1.22.8 1.23.0", snapshot.RequestAuthentications.Resource, jwtSpec, "timeout: 0s", "timeout: 1s"},
	stricter{"1.22.8 1.23.0", snapshot.RequestAuthentications.Resource, jwtSpec,
		"jwks: a, jwksUri: 'https://a.test'", "jwksUri: 'https://a.test'"},
	stricter{"1.22.8 1.23.0", snapshot.RequestAuthentications.Resource, claimSpec, "x.a", "x_a"},
	stricter{"1.22.8 1.23.0", snapshot.PeerAuthentications.Resource,
		"{selector: {matchLabels: {a: b}}, portLevelMtls: {'%s': {mode: DISABLE}}}", "65536", "65535"},
	stricter{"1.22.8 1.23.0", snapshot.AuthorizationPolicies.Resource, "{selector: {matchLabels: {a: %s}}}",
		letters(64), letters(63)},
	stricter{"1.22.8 1.23.0", snapshot.ProxyConfigs.Resource, "{environmentVariables: {A: %s}}",
		letters(2049), letters(2048)},
	stricter{"1.22.8 1.23.0", snapshot.WorkloadGroups.Resource,
		"{template: %s}", "{serviceAccount: a}", "{network: a}"},
	stricter{"1.22.8 1.23.0", snapshot.ServiceEntries.Resource, "{hosts: [a.test], resolution: DNS, endpoints: %s}",
		listOf(4097, "{address: a}"), listOf(4096, "{address: a}")},
	stricter{"1.23.6 1.24.0", snapshot.ServiceEntries.Resource, "{hosts: %s}",
		listOf(257, "h%d.test"), listOf(256, "h%d.test")},
	stricter{"1.23.6 1.24.0", snapshot.EnvoyFilters.Resource, "{workloadSelector: {labels: {a: %s}}}",
		letters(64), letters(63)},
	stricter{"1.23.6 1.24.0", snapshot.AuthorizationPolicies.Resource, "{targetRefs: %s}",
		listOf(17, edgeRef), listOf(16, edgeRef)},
	stricter{"1.23.6 1.24.0", snapshot.EnvoyFilters.Resource, "{workloadSelector: {labels: {a: b}}, %s}",
		"targetRefs: " + listOf(1, edgeRef), ""},
	stricter{"1.24.6 1.25.0", snapshot.AuthorizationPolicies.Resource, "{rules: %s}",
		listOf(513, "{}"), listOf(512, "{}")},
)

var _ = refusals("crd-cel-validation", note,
	stricter{"1.22.8 1.23.0", snapshot.WorkloadEntries.Resource, "{%s: a}", "locality", "address"},
	stricter{"1.22.8 1.23.0", snapshot.PeerAuthentications.Resource, "{portLevelMtls: {'80': {mode: DISABLE}}, %s}",
		"", "selector: {matchLabels: {a: b}}"},
	stricter{"1.22.8 1.23.0", snapshot.AuthorizationPolicies.Resource,
		"{selector: {matchLabels: {a: %s}}}", "'*'", "b"},
	stricter{"1.23.6 1.24.0", snapshot.ServiceEntries.Resource,
		"{hosts: [a.test], resolution: %s, endpoints: [{address: a}]}", "NONE", "DNS"},
	stricter{"1.23.6 1.24.0", snapshot.ServiceEntries.Resource,
		"{hosts: [a.test], ports: [{name: a, number: 1}, {name: %s, number: 2}]}", "a", "b"},
)

var _ = refusals("validator-stricter", warning, methodHeader, underscore,
	stricter{"1.19.10 1.20.0", snapshot.IstioGateways.Resource, serverSpec,
		"port: {number: 80, name: a, protocol: HTTP, targetPort: 8080}", "port: {number: 80, name: a, protocol: HTTP}"},
	stricter{"1.19.10 1.20.0", snapshot.Sidecars.Resource,
		"{egress: [{hosts: ['*/*'], port: {number: 80, protocol: HTTP, %s}}]}", "targetPort: 81", ""},
	stricter{"1.19.10 1.20.0", snapshot.IstioGateways.Resource,
		fmt.Sprintf(serverSpec, "port: {number: 0, name: a, protocol: HTTP}, bind: '%s'"), "10.0.0.1", "unix:///a"},
	stricter{"1.19.10 1.20.0", snapshot.DestinationRules.Resource,
		fmt.Sprintf(lbSpec, "{localityLbSetting: {failover: [{from: a, to: b}], failoverPriority: [%s]}}"),
		"topology.kubernetes.io/zone", "topology.istio.io/network"},
	stricter{"1.21.6 1.22.0", snapshot.AuthorizationPolicies.Resource, pathSpec, "/users/{id}", "/users/*"},
	stricter{"1.21.6 1.22.0", snapshot.AuthorizationPolicies.Resource, pathSpec, "/{*}/a*", "/{*}/a"},
	stricter{"1.21.6 1.22.0", snapshot.DestinationRules.Resource,
		fmt.Sprintf(lbSpec, "{consistentHash: {useSourceIp: true, maglev: {tableSize: %s}}}"), "65536", "65537"},
	stricter{"1.21.6 1.22.0", snapshot.VirtualServices.Resource, matchSpec,
		"{queryParams: {a: {prefix: ''}}}", "{uri: {prefix: ''}}"},
	stricter{"1.21.6 1.22.0", snapshot.VirtualServices.Resource, matchSpec,
		"{withoutHeaders: {a: {regex: ''}}}", "{withoutHeaders: {a: {regex: '*'}}}"},
	stricter{"1.21.6 1.22.0", snapshot.VirtualServices.Resource,
		"{http: [{match: [{uri: {regex: '%s'}}], route: [{destination: {host: a}}]}]}", "/(?!a)", "/(a)"},
	stricter{"1.22.3 1.22.4", snapshot.VirtualServices.Resource, "{hosts: [a], gateways: [g, %s], http: [{match: " +
		"[{headers: {'@request.auth.claims.a': {}}}], route: [{destination: {host: a}}]}]}", "mesh", "h"},
	stricter{"1.22.8 1.23.0", snapshot.VirtualServices.Resource, corsSpec, "x.a", "'*'"},
	stricter{"1.22.8 1.24.6", snapshot.VirtualServices.Resource, corsSpec, "'x-a, x-b'", "x.a"},
	stricter{"1.22.8 1.23.0", snapshot.DestinationRules.Resource, tcpSpec,
		"{idleTimeout: 1.0005s}", "{idleTimeout: 1.5s}"},
	stricter{"1.22.8 1.23.0", snapshot.WorkloadGroups.Resource, probeSpec, "x.a", "x_a"},
	stricter{"1.23.4 1.23.5", snapshot.AuthorizationPolicies.Resource, pathSpec, "/{**}/a/{*}", "/{*}/a/{**}"},
	stricter{"1.24.2 1.24.3", snapshot.AuthorizationPolicies.Resource, pathSpec, "/{*}/a?b", "/a?b"},
	stricter{"1.24.3 1.24.4", snapshot.WorkloadGroups.Resource, probeSpec, "x_a", "x-a"},
	stricter{"1.26.8 1.27.0", snapshot.IstioGateways.Resource,
		fmt.Sprintf(serverSpec, httpsPort+"tls: {mode: SIMPLE, serverCertificate: sds, privateKey: sds, %s}"),
		"credentialName: a", ""},
	stricter{"1.30.1 1.30.2", snapshot.AuthorizationPolicies.Resource,
		"{rules: [{from: [{source: {trustDomains: ['%s']}}]}]}", "a.*.test", "*.test"},
)

var _ = cases("crd-cel-validation",
	fires("first good patch", warning, "DestinationRule shop/x", zeroIdle.with(zeroIdle.bad)).
		across("1.22.8", "1.23.5").saying("go to 1.23.6"),
	misses("refused already", zeroIdle.with(zeroIdle.bad)).across("1.23.0", "1.24.0"),
	misses("that patch", zeroIdle.with(zeroIdle.bad)).across("1.22.8", "1.23.6"),
	fires("fix given up", warning, "DestinationRule shop/x", zeroIdle.with(zeroIdle.bad)).
		across("1.24.4", "1.25.0").saying("go to 1.25.1"),
	misses("later minor", zeroIdle.with(zeroIdle.bad)).across("1.24.4", "1.26.0"),
)

func annotatedRoutes(key string) func(builder) {
	return manifests("{apiVersion: networking.istio.io/v1, kind: VirtualService, spec: {}, " +
		"metadata: {namespace: shop, name: x, annotations: {" + key + ": a}}}")
}

var _ = cases("validator-stricter",
	fires("no good patch of the minor", warning, "VirtualService shop/x", methodHeader.with(methodHeader.bad)).
		across("1.22.8", "1.23.6").saying("go to 1.24.4"),
	misses("the good patch", methodHeader.with(methodHeader.bad)).across("1.22.8", "1.24.4"),
	fires("fix given up", warning, "RequestAuthentication shop/x", underscore.with(underscore.bad)).
		across("1.26.5", "1.27.1").saying("go to 1.27.2"),
	fires("annotation", warning, "VirtualService shop/x", annotatedRoutes("internal.istio.io/parents")).
		across("1.26.8", "1.27.0"),
	misses("other annotation", annotatedRoutes("example.test/parents")).across("1.26.8", "1.27.0"),
)
