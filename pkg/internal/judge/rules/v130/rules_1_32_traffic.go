package v130

import (
	"maps"
	"regexp"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules132Traffic = []precheck.Rule{
	{
		ID: "unhealthy-entry-endpoints", Minor: 32, Severity: api.SeverityNote, Source: precheck.UpgradeNotes(32),
		// The flag is older than this change, so having it on is no opt-in; Match looks at it instead.
		OptOut:    precheck.OptOut{Compat: 30},
		Backports: []string{"1.31.3"},
		Summary: "Unready pods and failing WorkloadEntries behind these used to be left out. " +
			"Proxies now list them as unhealthy endpoints.",
		Fix: "Check alerts on endpoint counts, or set " + autoSendUnhealthy + "=false on istiod.",
		Match: func(c *precheck.Check) {
			if _, off := c.Planned().IstiodFlag(autoSendUnhealthy, false); !off {
				precheck.Each(snapshot.ServiceEntries, func(_ *precheck.Check, entry *snapshot.ServiceEntry) bool {
					return entry.Spec.GetWorkloadSelector() != nil
				})(c)
				precheck.Each(snapshot.WorkloadGroups, func(_ *precheck.Check, group *snapshot.WorkloadGroup) bool {
					return group.Spec.GetProbe() != nil
				})(c)
			}
		},
	},
	{
		ID: "failure-percentage-inert", Minor: 32, Severity: api.SeverityNote, Source: precheck.ChangeNotes(32),
		Summary: "failurePercentageThreshold ejects nothing with fewer than 5 endpoints, and these hosts have fewer. " +
			"Older revisions ignore the field.",
		Fix:   "Keep consecutive5xxErrors above 0 as well.",
		Match: failurePercentageInert,
	},
	{
		ID: "outlier-error-codes", Minor: 32, Severity: api.SeverityNote, Source: precheck.ChangeNotes(32),
		Summary: "outlierDetectionHttpErrorCodes only says what counts as a consecutive error, " +
			"and both of those counters are off here.",
		Fix: "Set consecutive5xxErrors above 0.",
		Match: precheck.Each(snapshot.DestinationRules, func(_ *precheck.Check, rule *snapshot.DestinationRule) bool {
			return slices.ContainsFunc(precheck.TrafficPolicies(rule), func(policy *networking.TrafficPolicy) bool {
				return slices.ContainsFunc(outlierSettings(policy), func(o *networking.OutlierDetection) bool {
					// Left unset, the 5xx counter is on.
					return len(o.GetOutlierDetectionHttpErrorCodes()) > 0 && o.GetConsecutive_5XxErrors() != nil &&
						o.GetConsecutive_5XxErrors().GetValue() == 0 && o.GetConsecutiveGatewayErrors().GetValue() == 0
				})
			})
		}),
	},
	{
		ID: "backend-utilization-needs-orca", Minor: 32, Severity: api.SeverityNote, Candidate: true,
		Source: precheck.ChangeNotes(32),
		Summary: "backendUtilization takes turns evenly unless the servers report their load with ORCA. " +
			"Older revisions ignore the field.",
		Fix: "Have the servers send ORCA reports, or choose another load balancer.",
		Match: precheck.Each(snapshot.DestinationRules, func(_ *precheck.Check, rule *snapshot.DestinationRule) bool {
			return slices.ContainsFunc(precheck.TrafficPolicies(rule), func(policy *networking.TrafficPolicy) bool {
				return policy.GetLoadBalancer().GetBackendUtilization() != nil ||
					slices.ContainsFunc(policy.GetPortLevelSettings(),
						func(port *networking.TrafficPolicy_PortTrafficPolicy) bool {
							return port.GetLoadBalancer().GetBackendUtilization() != nil
						})
			})
		}),
	},
	{
		ID: "empty-workload-selector", Minor: 32, Severity: api.SeverityBlocker, Source: precheck.ChangeNotes(32),
		Backports: []string{"1.30.5", "1.31.1"},
		Summary: "These have a workloadSelector without labels. Today it picks every workload in the namespace; " +
			"after the upgrade the hosts have no endpoints.",
		Fix: "Give the selector the labels of the workloads that are meant.",
		Match: precheck.Each(snapshot.ServiceEntries, func(c *precheck.Check, entry *snapshot.ServiceEntry) bool {
			selector := entry.Spec.GetWorkloadSelector()
			return c.FromVersion.Has(release.EmptySelectorPicksAll) && selector != nil && len(selector.GetLabels()) == 0
		}),
	},
	{
		ID: "virtualservice-stricter", Minor: 32, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(32),
		Summary: "These have status 600 or a malformed gateway name. The new validator refuses that, " +
			"so they could not be applied again.",
		Fix:   "Use a status up to 599, and write gateways as NAME or NAMESPACE/NAME.",
		Match: precheck.Each(snapshot.VirtualServices, failsStricterValidation),
	},
	{
		ID: "listener-filter-merge-scoped", Minor: 32, Severity: api.SeverityNote, Source: precheck.ChangeNotes(32),
		Summary: "A MERGE into a listener filter used to spill over to other listeners and proxies. " +
			"It now changes only what it matches.",
		Fix: "If others need the change too, widen the match.",
		Match: precheck.EachPatch(func(p *precheck.Patch) bool {
			return p.GetApplyTo() == networking.EnvoyFilter_LISTENER_FILTER &&
				p.GetPatch().GetOperation() == networking.EnvoyFilter_Patch_MERGE
		}),
	},
}

// outlierSettings returns a policy's own setting and those for single ports; any may be nil.
func outlierSettings(policy *networking.TrafficPolicy) []*networking.OutlierDetection {
	settings := []*networking.OutlierDetection{policy.GetOutlierDetection()}
	for _, port := range policy.GetPortLevelSettings() {
		settings = append(settings, port.GetOutlierDetection())
	}
	return settings
}

func failurePercentageInert(c *precheck.Check) {
	const minimumHosts = 5
	uses := func(policy *networking.TrafficPolicy) bool {
		return slices.ContainsFunc(outlierSettings(policy), func(o *networking.OutlierDetection) bool {
			return o.GetFailurePercentageThreshold() != nil
		})
	}
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		if !slices.ContainsFunc(precheck.TrafficPolicies(rule), uses) {
			continue
		}
		ref, name := snapshot.DestinationRules.Ref(rule), precheck.ServiceFor(rule.Spec.GetHost(), rule.Namespace)
		service := snapshot.Services.Get(c.Snapshot, name.Namespace, name.Name)
		if service == nil || len(service.Spec.Selector) == 0 || !c.Sees(snapshot.Pods.Resource) {
			c.Report(precheck.Hit{Candidate: true, Objects: []api.Object{ref},
				Summary: "failurePercentageThreshold ejects nothing with fewer than 5 endpoints, " +
					"and those of these hosts cannot be counted. Older revisions ignore the field."})
			continue
		}
		// Each subset is a pool of its own, and inherits the rule's policy.
		for _, pool := range append([]*networking.Subset{nil}, rule.Spec.GetSubsets()...) {
			selector := maps.Clone(service.Spec.Selector)
			maps.Copy(selector, pool.GetLabels())
			inherits := pool.GetTrafficPolicy().GetOutlierDetection() == nil && uses(rule.Spec.GetTrafficPolicy())
			if (inherits || uses(pool.GetTrafficPolicy())) &&
				len(c.MeshAsRead().Select(service.Namespace, selector)) < minimumHosts {
				c.Found(ref)
			}
		}
	}
}

// Istio's labels, unlike those of Kubernetes, may have capitals.
const istioDNSLabel = "[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?"

var wellFormedGateway = regexp.MustCompile("^" + istioDNSLabel + "(/" + istioDNSLabel + "|([.]" + istioDNSLabel +
	")*[.]?)$")

func failsStricterValidation(c *precheck.Check, service *snapshot.VirtualService) bool {
	const refusedStatus = 600
	gateways := slices.Clone(service.Spec.GetGateways())
	for _, route := range service.Spec.GetHttp() {
		if route.GetFault().GetAbort().GetHttpStatus() == refusedStatus ||
			route.GetDirectResponse().GetStatus() == refusedStatus {
			return true
		}
		for _, match := range route.GetMatch() {
			gateways = append(gateways, match.GetGateways()...)
		}
	}
	for _, route := range service.Spec.GetTls() {
		for _, match := range route.GetMatch() {
			gateways = append(gateways, match.GetGateways()...)
		}
	}
	for _, route := range service.Spec.GetTcp() {
		for _, match := range route.GetMatch() {
			gateways = append(gateways, match.GetGateways()...)
		}
	}
	return slices.ContainsFunc(gateways, func(name string) bool {
		return !wellFormedGateway.MatchString(name) && !precheck.Unfilled(c.Snapshot, name)
	})
}
