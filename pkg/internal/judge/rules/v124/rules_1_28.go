package v124

import (
	"cmp"
	"slices"
	"time"

	networking "istio.io/api/networking/v1alpha3"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules128 = []precheck.Rule{
	{
		ID: "inferencepool-v1", Minor: 28, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(28),
		Summary: "istiod reads only InferencePools of inference.networking.k8s.io/v1, so routes to these alpha pools " +
			"lose their backend.",
		Fix: "Create each pool in inference.networking.k8s.io/v1, with endpointPickerRef.port.number, " +
			"and point its routes at that group.",
		Reads: []*snapshot.Resource{snapshot.InferencePools.Resource, snapshot.AlphaInferencePools.Resource},
		Match: inferencePoolsNotV1,
	},
	{
		ID: "ztunnel-nack-passthrough", Minor: 28, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(28),
		Summary: "Until ztunnel is upgraded it rejects ServiceEntries with resolution NONE from the new istiod. " +
			"One that is added meanwhile bypasses its waypoint.",
		Fix: "Add or edit no such entry until every ztunnel runs the new version.",
		Match: func(c *precheck.Check) {
			if c.Ambient() != nil {
				precheck.Each(snapshot.ServiceEntries, func(_ *precheck.Check, e *snapshot.ServiceEntry) bool {
					return e.Spec.GetResolution() == networking.ServiceEntry_NONE
				})(c)
			}
		},
	},
	{
		ID: "metric-rotation-removed", Minor: 28, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(28),
		Explains: []string{"METRIC_ROTATION_INTERVAL"},
		Summary: "METRIC_ROTATION_INTERVAL and METRIC_GRACEFUL_DELETION_INTERVAL no longer expire idle series, " +
			"so proxies may grow in memory.",
		Fix: "Annotate pods with sidecar.istio.io/statsEvictionInterval instead. On 1.28 keep it under 60s, " +
			"or the proxy may not start.",
		Match: func(c *precheck.Check) {
			// The other variable does nothing unless this one is above zero.
			const name = "METRIC_ROTATION_INTERVAL"
			istiod, _ := c.Running().IstiodEnv(name)
			for _, setting := range append(c.Running().ProxyEnv()[name], istiod) {
				if interval, err := time.ParseDuration(setting.Value); err == nil && interval > 0 {
					c.Found(setting.Ref)
				}
			}
		},
	},
	{
		ID: "seccomp-opt-in", Minor: 28, Severity: api.SeverityNote, Advisory: true, Source: precheck.UpgradeNotes(28),
		Summary: "The injector can give its containers a seccomp profile.",
		Fix:     "If you want one, set global.proxy.seccompProfile.type to RuntimeDefault.",
	},
	{
		ID: "mirror-host-suffix", Minor: 28, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(28),
		Summary: "These routes now mirror requests with the original Host. A receiver that looks for the -shadow " +
			"ending takes them for real traffic.",
		Fix:    "Check what the receivers do with the Host header, or set DISABLE_SHADOW_HOST_SUFFIX=false on istiod.",
		OptOut: precheck.OptOut{Flag: "DISABLE_SHADOW_HOST_SUFFIX", Compat: 27},
		Match:  mirroringRoutes,
	},
	{
		ID: "gateway-upstream-span", Minor: 28, Severity: api.SeverityNote, Source: precheck.ChangeNotes(28),
		Summary: "With this tracing config, gateways report one more span for each request that they forward.",
		Fix: "Allow for the volume. Up to 1.30, PILOT_SPAWN_UPSTREAM_SPAN_FOR_GATEWAY=false on istiod " +
			"turns it off.",
		OptOut: precheck.OptOut{Flag: "PILOT_SPAWN_UPSTREAM_SPAN_FOR_GATEWAY", Compat: 27},
		Match:  tracedGateways,
	},
	{
		ID: "gateway-secret-service-account", Minor: 28, Severity: api.SeverityBlocker,
		Source: precheck.ChangeNotes(28),
		Summary: "The pods of these Gateways run as another ServiceAccount than istiod expects, " +
			"so they are refused their TLS certificates.",
		Fix:       "Name the pods' account in the Gateway's annotation gateway.istio.io/service-account.",
		Backports: []string{"1.26.5", "1.27.2"},
		Match:     gatewaysOnOtherAccounts,
	},
	{
		ID: "istiod-pdb-conditional", Minor: 28, Severity: api.SeverityNote, Source: precheck.ChangeNotes(28),
		Summary: "An istiod that may run a single replica no longer gets a PodDisruptionBudget, " +
			"so a node drain can evict it.",
		Fix:   "Set autoscaleMin, or replicaCount, to 2 or more.",
		Reads: []*snapshot.Resource{snapshot.DisruptionBudgets.Resource, snapshot.Autoscalers.Resource},
		Match: budgetOfSingleIstiod,
	},
}

func inferencePoolsNotV1(c *precheck.Check) {
	if _, on := c.Running().IstiodFlag("ENABLE_GATEWAY_API_INFERENCE_EXTENSION", true); !on {
		return
	}
	precheck.Each(snapshot.AlphaInferencePools, func(c *precheck.Check, pool *snapshot.InferencePool) bool {
		return c.Sees(snapshot.InferencePools.Resource) &&
			snapshot.InferencePools.Get(c.Snapshot, pool.Namespace, pool.Name) == nil
	})(c)
	for _, pool := range snapshot.InferencePools.In(c.Snapshot) {
		picker := pool.Spec.EndpointPickerRef
		if picker != nil && cmp.Or(picker.Kind, "Service") == "Service" && picker.Port.Number == 0 {
			c.Report(precheck.Hit{Objects: []api.Object{snapshot.InferencePools.Ref(pool)},
				Summary: "These pools give no port for their endpoint picker, and istiod no longer falls back on 9002.",
				Fix:     "Set spec.endpointPickerRef.port.number."})
		}
	}
}

func mirroringRoutes(c *precheck.Check) {
	precheck.Each(snapshot.VirtualServices, func(_ *precheck.Check, service *snapshot.VirtualService) bool {
		return slices.ContainsFunc(service.Spec.GetHttp(), func(r *networking.HTTPRoute) bool {
			return r.GetMirror() != nil || len(r.GetMirrors()) > 0
		})
	})(c)
	for _, kind := range []snapshot.Kind[*snapshot.Route]{snapshot.HTTPRoutes, snapshot.GRPCRoutes} {
		for _, route := range c.Attached(kind) {
			if slices.ContainsFunc(route.Spec.Rules, func(r snapshot.RouteRule) bool {
				return slices.Contains(r.Filters, snapshot.RouteFilter{Type: "RequestMirror"})
			}) {
				c.Found(kind.Ref(route))
			}
		}
	}
}

func tracedGateways(c *precheck.Check) {
	if !slices.ContainsFunc(c.Meshed(), (*mesh.Workload).IsGateway) {
		return
	}
	if config := c.Planned().MeshConfig(); len(config.Find("defaultProviders.tracing")) > 0 {
		c.Found(config.Ref)
	}
	for _, config := range snapshot.Telemetries.In(c.Snapshot) {
		for _, tracing := range config.Spec.GetTracing() {
			if !tracing.GetDisableSpanReporting().GetValue() {
				c.Found(snapshot.Telemetries.Ref(config))
			}
		}
	}
}

func gatewaysOnOtherAccounts(c *precheck.Check) {
	accounts := map[[2]string][]string{}
	for _, w := range c.Meshed() {
		if name := w.Template.Labels[gatewayv1.GatewayNameLabelKey]; name != "" {
			key := [2]string{w.Ref.Namespace, name}
			accounts[key] = append(accounts[key], cmp.Or(w.Template.Spec.ServiceAccountName, "default"))
		}
	}
	for _, g := range c.KubeGateways() {
		if !precheck.IsManaged(g) ||
			!slices.ContainsFunc(g.Spec.Listeners, func(l gatewayv1.Listener) bool {
				return l.TLS != nil && len(l.TLS.CertificateRefs) > 0
			}) {
			continue
		}
		expected := g.Name + "-" + string(g.Spec.GatewayClassName)
		if g.Spec.GatewayClassName == "istio-waypoint" || g.Spec.GatewayClassName == "istio-east-west" {
			expected = g.Name
		}
		expected = cmp.Or(g.Annotations["gateway.istio.io/service-account"], expected)
		unexpected := func(account string) bool { return account != expected }
		if slices.ContainsFunc(accounts[[2]string{g.Namespace, g.Name}], unexpected) {
			c.Found(g.Ref())
		}
	}
}

func budgetOfSingleIstiod(c *precheck.Check) {
	from := c.From()
	if from == nil {
		return
	}
	istiod := from.Deployment
	budget := snapshot.DisruptionBudgets.Get(c.Snapshot, istiod.Namespace, istiod.Name)
	if budget == nil {
		return
	}
	fewest := istiod.Spec.Replicas
	if autoscaler := snapshot.Autoscalers.Get(c.Snapshot, istiod.Namespace, istiod.Name); autoscaler != nil {
		fewest = autoscaler.Spec.MinReplicas
	}
	if ptr.Deref(fewest, 1) <= 1 {
		c.Found(snapshot.DisruptionBudgets.Ref(budget))
	}
}
