package v130

import (
	"cmp"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules130 = []precheck.Rule{
	{
		ID: "xds-debug-auth", Minor: 30, Severity: api.SeverityNote, Advisory: true, Source: precheck.UpgradeNotes(30),
		Summary: "istiod refuses anonymous debug requests on port 15010, so istioctl --plaintext stops working.",
		Fix:     "Connect to port 15012 with credentials, or set ENABLE_DEBUG_ENDPOINT_AUTH=false on istiod.",
		OptOut:  precheck.OptOut{Flag: "ENABLE_DEBUG_ENDPOINT_AUTH"}, Backports: []string{"1.27.8", "1.28.5", "1.29.1"},
	},
	{
		ID: "cni-exclude-namespaces", Minor: 30, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(30),
		Summary: "These ambient workloads run in a namespace that the CNI agent excludes. The new agent takes them " +
			"out of the mesh, and with that out of mTLS and policy.",
		Fix:   "Remove the namespace from cni.excludeNamespaces before you upgrade the agent.",
		Match: ambientInExcludedNamespaces,
	},
	{
		ID: "cni-config-mode", Minor: 30, Severity: api.SeverityNote, Candidate: true,
		Source: precheck.UpgradeNotes(30),
		Summary: "Only root can read the CNI config files that the new agent writes, and these workloads mount them " +
			"as another user.",
		Fix:   "Set cni.env.CNI_CONF_GROUP_READ=true, and run the readers in the files' group.",
		Match: cniConfigReaders,
	},
	{
		ID: "untaint-auto-enabled", Minor: 30, Severity: api.SeverityNote, Source: precheck.UpgradeNotes(30),
		Summary: "The value taint.enabled is now enough to start the controller that removes the CNI taint from nodes.",
		Fix:     "Keep taint.enabled if you want that controller, and drop PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS.",
		Match: func(c *precheck.Check) {
			if setting, set := c.Planned().IstiodEnv("PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS"); set {
				c.Found(setting.Ref)
			}
			for _, path := range []string{"taint.enabled", "pilot.taint.enabled"} {
				if setting, _ := c.Planned().Value(path); setting.Is(true) {
					c.Found(setting.Ref)
				}
			}
		},
	},
	{
		ID: "default-hub-moved", Minor: 30, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:   precheck.ChangeNotes(30),
		Explains: []string{"global.hub"},
		Summary: "Unless told otherwise, 1.30 pulls its images from registry.istio.io/release, " +
			"which is retired as of December 2026.",
		Fix:   "Set global.hub in the overlay to docker.io/istio, or to your mirror.",
		Match: defaultHubMoved,
	},
	{
		ID: "retry-budget-percent", Minor: 30, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(30),
		Summary:   "A retryBudget without percent lets 20% of requests be retries, a hundred times as many as before.",
		Fix:       "Write out the percent that you want.",
		Backports: []string{"1.28.6", "1.29.2"},
		Match:     budgetsWithoutPercent,
		Parts:     []precheck.Part{{What: "subsets", Backports: []string{"1.29.2"}, Match: budgetsOverSubsets}},
	},
	{
		ID: "min-tls-version-mapping", Minor: 30, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(30),
		Summary: "Listeners now hold clients to the mesh's tlsDefaults.minProtocolVersion as written, " +
			"which may refuse some that connect today.",
		Fix:       "Make sure that all clients speak that TLS version, or lower it.",
		Backports: []string{"1.27.6", "1.28.4", "1.29.1"},
		Match: func(c *precheck.Check) {
			config := c.Planned().MeshConfig()
			if minimum, set := config.Text("tlsDefaults.minProtocolVersion"); set && minimum != "TLS_AUTO" {
				c.Found(config.Ref)
			}
		},
	},
	{
		ID: "authz-regex-escaped", Minor: 30, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(30),
		Summary: "These policies name callers with characters that used to act as a regular expression. " +
			"They now match only that exact text.",
		Fix:       "Spell out each namespace, service account or principal as a value of its own.",
		Backports: []string{"1.28.7", "1.29.3"},
		Match:     eachPolicyWithRegex(callerNamespacesAndPrincipals),
		Parts: []precheck.Part{{
			What: "service accounts", Backports: []string{"1.27.9", "1.28.6", "1.29.2"},
			Match: eachPolicyWithRegex(callerAccounts),
		}},
	},
	{
		ID: "route-without-backend", Severity: api.SeverityNote, Source: precheck.ChangeNotes(30),
		Summary: "These routes have a rule with no backend. It answers 404 on 1.30, and 500 on every other version.",
		Fix:     "Give the rule a backend, or check that no client or alert depends on the status.",
		Match:   routesWithoutBackend,
	},
}

func ambientInExcludedNamespaces(c *precheck.Check) {
	if c.CNI() == nil {
		return
	}
	excluded := []string{"kube-system"}
	if setting, set := c.CNIConfig("EXCLUDE_NAMESPACES"); set {
		excluded = precheck.CommaSeparated(setting.Value)
	}
	neverJoins := func(object api.Object) {
		c.Report(precheck.Hit{Severity: api.SeverityWarning, Objects: []api.Object{object},
			Summary: "These are labelled for ambient mode, but the CNI agent excludes their namespace, " +
				"so the new agent will not enrol their pods."})
	}
	for _, w := range c.Workloads() {
		redirected := func(pod *corev1.Pod) bool { return pod.Annotations["ambient.istio.io/redirection"] == "enabled" }
		switch {
		case !slices.Contains(excluded, w.Ref.Namespace):
		case slices.ContainsFunc(w.Pods, redirected):
			c.Found(w.Ref)
		case w.Template.Labels[mesh.DataplaneLabel] == mesh.Ambient:
			neverJoins(w.Ref)
		}
	}
	for _, name := range excluded {
		found := snapshot.Namespaces.Get(c.Snapshot, "", name)
		if found != nil && found.Labels[mesh.DataplaneLabel] == mesh.Ambient {
			neverJoins(snapshot.Namespaces.Ref(found))
		}
	}
}

func cniConfigReaders(c *precheck.Check) {
	agent := c.CNI()
	if agent == nil {
		return
	}
	directory := "/etc/cni/net.d"
	for _, volume := range agent.Template.Spec.Volumes {
		if volume.Name == "cni-net-dir" && volume.HostPath != nil {
			directory = strings.TrimSuffix(volume.HostPath.Path, "/")
		}
	}
	for _, w := range c.Workloads() {
		spec := &w.Template.Spec
		for _, volume := range spec.Volumes {
			if !w.IsCNI() && volume.HostPath != nil && strings.HasPrefix(volume.HostPath.Path+"/", directory+"/") &&
				mountedWithoutRoot(spec, volume.Name) {
				c.Found(w.Ref)
			}
		}
	}
}

func mountedWithoutRoot(spec *corev1.PodSpec, volume string) bool {
	pod := ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers),
		func(container corev1.Container) bool {
			own := ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
			nonRoot := ptr.Deref(cmp.Or(own.RunAsUser, pod.RunAsUser), 0) != 0 ||
				ptr.Deref(cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot), false)
			return nonRoot &&
				slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
					return mount.Name == volume
				})
		})
}

func defaultHubMoved(c *precheck.Check) {
	if facts, _ := c.Catalog.FactsOf(c.To); !release.RetiredHub(facts.Hub) {
		return
	}
	planned := c.Planned()
	hit := precheck.Hit{Candidate: c.To.AnyPatch || !c.To.Has(release.RetiredHubConfirmed)}
	if planned.Overlay != nil {
		if hub, set := planned.Value("global.hub"); !set {
			hit.Objects = []api.Object{hub.Ref}
		}
	} else if revision := planned.Revision; revision != nil && revision.Istiod() != nil &&
		revision.Name != c.ToRevision {
		// istioctl records its own default among the user's values, so only Helm's record proves a choice.
		_, chosen := precheck.ParseKey(revision.ValuesConfigMap, "original-values").Text("global.hub")
		onDefault := strings.HasPrefix(strings.TrimPrefix(revision.Istiod().Image, "docker.io/"), "istio/")
		if onDefault && (!chosen || revision.Installer != mesh.InstallerHelm) {
			hit.Objects = []api.Object{revision.Ref()}
		}
	}
	if len(hit.Objects) > 0 {
		c.Report(hit)
	}
}

func budgetsWithoutPercent(c *precheck.Check) {
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		if slices.ContainsFunc(precheck.TrafficPolicies(rule), func(p *networking.TrafficPolicy) bool {
			return p.GetRetryBudget() != nil && p.GetRetryBudget().GetPercent() == nil
		}) {
			c.Found(snapshot.DestinationRules.Ref(rule))
		}
	}
}

func budgetsOverSubsets(c *precheck.Check) {
	budgeted := func(p *networking.TrafficPolicy) bool { return p.GetRetryBudget() != nil }
	hasPolicy := func(s *networking.Subset) bool { return s.GetTrafficPolicy() != nil }
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		if slices.ContainsFunc(precheck.TrafficPolicies(rule), budgeted) &&
			slices.ContainsFunc(rule.Spec.GetSubsets(), hasPolicy) {
			c.Report(precheck.Hit{Objects: []api.Object{snapshot.DestinationRules.Ref(rule)},
				Summary: "The retryBudget of these rules now also limits subsets that have a traffic policy of their " +
					"own, where it used to get lost.",
				Fix: "Check that the budget suits each subset, or give the subset its own."})
		}
	}
}

// eachPolicyWithRegex reports the policies in whose rules values finds a character of a regular expression.
func eachPolicyWithRegex(values func(*security.Rule) []string) func(*precheck.Check) {
	return precheck.Each(snapshot.AuthorizationPolicies, func(_ *precheck.Check, p *snapshot.AuthorizationPolicy) bool {
		return slices.ContainsFunc(p.Spec.GetRules(), func(rule *security.Rule) bool {
			return strings.ContainsAny(strings.Join(values(rule), ""), `\+?()|[]{}^$`)
		})
	})
}

func conditionValues(rule *security.Rule, key string) (values []string) {
	for _, when := range rule.GetWhen() {
		if when.GetKey() == key {
			values = slices.Concat(values, when.GetValues(), when.GetNotValues())
		}
	}
	return values
}

func callerAccounts(rule *security.Rule) []string {
	names := conditionValues(rule, "source.serviceAccount")
	for _, from := range rule.GetFrom() {
		names = slices.Concat(names, from.GetSource().GetServiceAccounts(), from.GetSource().GetNotServiceAccounts())
	}
	return names
}

func callerNamespacesAndPrincipals(rule *security.Rule) []string {
	names, principals := conditionValues(rule, "source.namespace"), conditionValues(rule, "source.principal")
	for _, from := range rule.GetFrom() {
		source := from.GetSource()
		names = slices.Concat(names, source.GetNamespaces(), source.GetNotNamespaces())
		principals = slices.Concat(principals, source.GetPrincipals(), source.GetNotPrincipals())
	}
	// Of principals, only those that match by their ending were made into a regular expression.
	return append(names, slices.DeleteFunc(principals, func(p string) bool { return !strings.HasPrefix(p, "*") })...)
}

func routesWithoutBackend(c *precheck.Check) {
	for _, route := range c.Attached(snapshot.HTTPRoutes) {
		empty := slices.ContainsFunc(route.Spec.Rules, func(rule snapshot.RouteRule) bool {
			return len(rule.BackendRefs) == 0 &&
				!slices.Contains(rule.Filters, snapshot.RouteFilter{Type: "RequestRedirect"})
		})
		if empty && c.KnowsFromVersion() &&
			c.FromVersion.Has(release.NoBackendAnswers404) != c.To.Has(release.NoBackendAnswers404) {
			c.Found(snapshot.HTTPRoutes.Ref(route))
		}
	}
}
