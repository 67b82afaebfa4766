package refused

import (
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	extensions "istio.io/api/extensions/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	networkingv1beta1 "istio.io/api/networking/v1beta1"
	security "istio.io/api/security/v1beta1"
	telemetry "istio.io/api/telemetry/v1alpha1"
	istiotype "istio.io/api/type/v1beta1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

type (
	tcpPool   = networking.ConnectionPoolSettings_TCPSettings
	keepalive = networking.ConnectionPoolSettings_TCPSettings_TcpKeepalive
)

type targeting interface {
	proto.Message
	GetTargetRefs() []*istiotype.PolicyTargetReference
}

const maxLabelValue = 63

// byCRDs is read from crd-all.gen.yaml of the base chart. Where the validator changed with it, the row is only here.
var byCRDs = []refusal{
	{
		in:   release.Between("1.20", ""),
		what: "give a value to a variable that comes from the HOST", fix: "Remove the value.",
		find: within(func(v *extensions.EnvVar) bool {
			return v.GetValueFrom() == extensions.EnvValueSource_HOST && v.GetValue() != ""
		}, plugins),
	},
	{
		in:   release.Between("1.20", ""),
		what: "have over 256 variables, a value of over 2,048 characters, or a name of over 256",
		fix:  "Move long values into pluginConfig.",
		find: within(func(p *extensions.WasmPlugin) bool {
			long := func(v *extensions.EnvVar) bool { return len(v.GetName()) > 256 || len(v.GetValue()) > 2048 }
			env := p.GetVmConfig().GetEnv()
			return len(p.GetPluginName()) > 256 || len(env) > 256 || slices.ContainsFunc(env, long)
		}, plugins),
	},
	{
		in:   release.Between("1.23", "1.23.6 1.24.4 1.25.1"),
		what: "turn tcp.idleTimeout off with 0s", fix: "Write a long time, such as 8760h.",
		find: within(func(p *tcpPool) bool { return tooShort(p.GetIdleTimeout()) }, destinations, sidecars),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have a tcpKeepalive time or interval below 1ms", fix: "Leave it out, or write at least 1s.",
		find: within(func(k *keepalive) bool { return tooShort(k.GetTime()) || tooShort(k.GetInterval()) },
			destinations, sidecars),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have a warmupDurationSecs below 1ms", fix: "Leave it out.",
		find: within(func(s *networking.LoadBalancerSettings) bool { return tooShort(s.GetWarmupDurationSecs()) },
			destinations),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have a reportingInterval below 1ms", fix: "Leave it out.",
		find: within(func(m *telemetry.Metrics) bool { return tooShort(m.GetReportingInterval()) }, telemetries),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have a JWT rule with a timeout below 1ms", fix: "Leave it out.",
		find: within(func(r *security.JWTRule) bool { return tooShort(r.GetTimeout()) }, tokens),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have both jwks and jwksUri in one rule", fix: "Keep the one that has the issuer's current keys.",
		find: within(func(r *security.JWTRule) bool { return r.GetJwks() != "" && r.GetJwksUri() != "" }, tokens),
	},
	{
		in:   release.Between("1.23", ""),
		what: "copy a claim to a header whose name has more than letters, digits, - and _", fix: "Rename the header.",
		find: within(func(c *security.ClaimToHeader) bool { return !plainName.MatchString(c.GetHeader()) }, tokens),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have a port above 65535 in portLevelMtls", fix: "Remove that port.",
		find: within(func(p *security.PeerAuthentication) bool {
			return slices.ContainsFunc(slices.Collect(maps.Keys(p.GetPortLevelMtls())),
				func(port uint32) bool { return port > 65535 })
		}, peers),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have a matchLabels value of over 63 characters", fix: "No pod can have that label; correct it.",
		find: within(func(s *istiotype.WorkloadSelector) bool { return longValue(s.GetMatchLabels(), maxLabelValue) },
			policies, peers, tokens, telemetries, plugins, proxyConfigs, destinations),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have a variable of over 2,048 characters", fix: "Set it in the annotation proxy.istio.io/config.",
		find: within(func(p *networkingv1beta1.ProxyConfig) bool {
			return longValue(p.GetEnvironmentVariables(), 2048)
		}, proxyConfigs),
	},
	{
		in:   release.Between("1.23", "1.23.1"),
		what: "have a template with neither an address nor a network", fix: "Name the network in the template.",
		find: within(nowhere, groups),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have over 4,096 endpoints", fix: "Make them WorkloadEntries, and select those.",
		find: within(func(e *networking.ServiceEntry) bool { return len(e.GetEndpoints()) > 4096 }, entries),
	},
	{
		in:   release.Between("1.24", ""),
		what: "have over 256 hosts, addresses or ports", fix: "Split each into several.",
		find: within(func(e *networking.ServiceEntry) bool {
			return max(len(e.GetHosts()), len(e.GetAddresses()), len(e.GetPorts())) > 256
		}, entries),
	},
	{
		in:   release.Between("1.24", ""),
		what: "have a workloadSelector value of over 63 characters", fix: "No pod can have that label; correct it.",
		find: within(func(s *networking.WorkloadSelector) bool { return longValue(s.GetLabels(), maxLabelValue) },
			entries, sidecars, filters),
	},
	{
		in:   release.Between("1.24", ""),
		what: "have over 16 targetRefs", fix: "Split each into several.",
		find: each(func(config snapshot.IstioConfig) bool {
			return len(config.Message().(targeting).GetTargetRefs()) > 16
		}, policies, tokens, telemetries, plugins, filters),
	},
	{
		in:   release.Between("1.24", ""),
		what: "have both a workloadSelector and targetRefs", fix: "Keep one of the two.",
		find: each(func(config snapshot.IstioConfig) bool {
			filter := config.Message().(*networking.EnvoyFilter)
			return filter.GetWorkloadSelector() != nil && len(filter.GetTargetRefs()) > 0
		}, filters),
	},
	{
		in:   release.Between("1.25", ""),
		what: "have over 512 rules, or over 512 sources in one", fix: "Split each into several.",
		find: within(func(p *security.AuthorizationPolicy) bool {
			return len(p.GetRules()) > 512 ||
				slices.ContainsFunc(p.GetRules(), func(r *security.Rule) bool { return len(r.GetFrom()) > 512 })
		}, policies),
	},

	{
		in: release.Between("1.23", ""), invalid: true,
		what: "have neither an address nor a network", fix: "Give each an address.",
		find: within(nowhere, snapshot.WorkloadEntries.Resource, entries),
	},
	{
		in: release.Between("1.23", ""), invalid: true,
		what: "have portLevelMtls without a selector", fix: "Select the workloads that have those ports.",
		find: within(func(p *security.PeerAuthentication) bool {
			return len(p.GetPortLevelMtls()) > 0 && len(p.GetSelector().GetMatchLabels()) == 0
		}, peers),
	},
	{
		in: release.Between("1.23", ""), invalid: true,
		what: "have a wildcard in their selector", fix: "Write the labels out.",
		find: within(func(s *istiotype.WorkloadSelector) bool {
			for key, value := range s.GetMatchLabels() {
				if strings.Contains(key+value, "*") {
					return true
				}
			}
			return false
		}, policies, peers, tokens, telemetries, plugins, proxyConfigs, destinations),
	},
	{
		in: release.Between("1.24", ""), invalid: true,
		what: "have endpoints with a workloadSelector or resolution NONE, or several with DNS_ROUND_ROBIN",
		fix:  "Remove the endpoints, or change the resolution.",
		find: within(func(e *networking.ServiceEntry) bool {
			n, resolution := len(e.GetEndpoints()), e.GetResolution()
			return n > 0 && (e.GetWorkloadSelector() != nil || resolution == networking.ServiceEntry_NONE) ||
				n > 1 && resolution == networking.ServiceEntry_DNS_ROUND_ROBIN
		}, entries),
	},
	{
		in: release.Between("1.24", ""), invalid: true,
		what: "repeat a port's name or number", fix: "List each port once.",
		find: within(func(e *networking.ServiceEntry) bool {
			names, numbers := map[string]bool{}, map[uint32]bool{}
			for _, port := range e.GetPorts() {
				names[port.GetName()], numbers[port.GetNumber()] = true, true
			}
			return min(len(names), len(numbers)) < len(e.GetPorts())
		}, entries),
	},
}

func tooShort(d *durationpb.Duration) bool { return d != nil && d.AsDuration() < time.Millisecond }

func nowhere(e *networking.WorkloadEntry) bool { return e.GetAddress() == "" && e.GetNetwork() == "" }

func longValue(values map[string]string, limit int) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(values)), func(v string) bool { return len(v) > limit })
}
