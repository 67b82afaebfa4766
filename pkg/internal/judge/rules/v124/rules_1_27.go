package v124

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const nativeSidecarsFlag = "ENABLE_NATIVE_SIDECARS"

var retryFlags = []string{"EXCLUDE_UNSAFE_503_FROM_DEFAULT_RETRY", "ENABLE_INBOUND_RETRY_POLICY"}

var rules127 = []precheck.Rule{
	{
		ID: "native-sidecars", Minor: 27, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(27),
		Summary: "At their next restart these pods get istio-proxy as an init container, where tools that look among " +
			"the ordinary containers miss it.",
		Fix: `Try one workload first. To keep the old layout, annotate pods with sidecar.istio.io/nativeSidecar: ` +
			`"false", or set ENABLE_NATIVE_SIDECARS=false on istiod.`,
		OptOut: precheck.OptOut{Flag: nativeSidecarsFlag, Compat: 26},
		Reads:  []*snapshot.Resource{snapshot.Nodes.Resource},
		Match:  nativeSidecars,
	},
	{
		ID: "lightstep-removed", Minor: 27, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(27),
		Explains: []string{"extensionProviders.lightstep"},
		Summary:  "Spans stop reaching the Lightstep extension provider.",
		Fix:      "Replace it with an opentelemetry provider.",
		Match: func(c *precheck.Check) {
			if config := c.Planned().MeshConfig(); len(config.Find("extensionProviders.lightstep")) > 0 {
				c.Found(config.Ref)
			}
		},
	},
	{
		ID: "cacerts-must-be-complete", Minor: 27, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  precheck.ChangeNotes(27),
		Summary: "The new istiod does not start while Secret cacerts holds only part of a certificate authority.",
		Fix: "Find out which root signs your workloads today, since it may be a self-signed one. " +
			"Then add the missing keys for that root.",
		Backports: []string{"1.26.1"}, Reads: []*snapshot.Resource{snapshot.CACerts.Resource},
		Match: cacertsIncomplete,
	},
	{
		ID: "no-pod-lookup-by-ip", Minor: 27, Severity: api.SeverityWarning, Candidate: true,
		Source: precheck.ChangeNotes(27),
		Summary: "These hand-written proxies may not tell istiod their pod's name, and istiod no longer falls back " +
			"on their address.",
		Fix: "Fill POD_NAME and POD_NAMESPACE from metadata.name and metadata.namespace, " +
			"or set ENABLE_PROXY_FIND_POD_BY_IP=true on istiod.",
		OptOut: precheck.OptOut{Flag: "ENABLE_PROXY_FIND_POD_BY_IP", Value: true},
		Match:  proxiesWithoutPodName,
	},
	{
		ID: "retry-flags-removed", Minor: 27, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(27),
		Explains: retryFlags,
		Summary: "istiod ignores EXCLUDE_UNSAFE_503_FROM_DEFAULT_RETRY and ENABLE_INBOUND_RETRY_POLICY, " +
			"so the retry defaults of 1.24 take effect.",
		Fix: "Leave the variable out of the new revision's settings. Where requests are safe to repeat, add 503 to " +
			"the conditions in retryOn.",
		Match: func(c *precheck.Check) {
			for _, name := range retryFlags {
				precheck.EachFlagSetter(name, false)(c)
			}
		},
	},
	{
		ID: "prefer-close-no-subzone", Minor: 27, Severity: api.SeverityNote, Source: precheck.ChangeNotes(27),
		Summary: "Traffic to these PreferClose Services spreads over the whole zone instead of staying in the " +
			"caller's subzone.",
		Fix:   "To keep it in the subzone, list topology.istio.io/subzone in a DestinationRule's failoverPriority.",
		Reads: []*snapshot.Resource{snapshot.Nodes.Resource},
		Match: preferCloseAcrossSubzones,
	},
	{
		ID: "grafana-dashboard-uids", Minor: 27, Severity: api.SeverityNote, Candidate: true,
		Source:  precheck.UpgradeNotes(27),
		Summary: "Istio's Grafana dashboards now have fixed UIDs, and the links between them need those.",
		Fix:     "Load the new release's dashboards, and update your bookmarks.",
		Match:   grafanaDashboardMounts,
	},
	{
		ID: "gateway-multiple-certs", Minor: 27, Severity: api.SeverityNote, Advisory: true,
		Source:  precheck.UpgradeNotes(27),
		Summary: "One gateway server can offer both an RSA and an ECDSA certificate.",
		Fix:     "Nothing to do. Wait until after finalize to use it.",
	},
}

func nativeSidecars(c *precheck.Check) {
	moving := slices.DeleteFunc(c.Meshed(), func(w *mesh.Workload) bool {
		return w.IsGateway() || w.Injection.Revision == "" ||
			w.Template.Annotations["sidecar.istio.io/nativeSidecar"] == "false" ||
			len(w.Pods) > 0 &&
				!slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
					return mesh.Container(pod.Spec.Containers, mesh.ProxyContainer) != nil
				})
	})
	if len(moving) == 0 {
		return
	}
	// As the injector does, go by the node that a pod names, and otherwise by all of them.
	capable, allCapable := map[string]bool{}, true
	report := c.Report
	if _, forced := c.Planned().IstiodFlag(nativeSidecarsFlag, true); !forced {
		nodes := snapshot.Nodes.In(c.MeshAsRead().Snapshot)
		if len(nodes) == 0 {
			if !kubeletsMayBeNative(c) {
				return
			}
			report = func(hit precheck.Hit) {
				hit.Candidate, hit.Summary = true, cmp.Or(hit.Summary, c.Rule.Summary)+
					" The nodes were not seen. If every node runs Kubernetes 1.33 or later, this applies."
				c.Report(hit)
			}
		}
		for _, node := range nodes {
			kubelet, err := release.Parse(node.Status.NodeInfo.KubeletVersion)
			capable[node.Name] = err == nil && kubelet.Has(release.KubeletNativeSidecars)
			allCapable = allCapable && capable[node.Name]
		}
	}
	for _, w := range moving {
		native, named := capable[w.Template.Spec.NodeName]
		switch {
		case !native && (named || !allCapable):
		case podSpecSays(&w.Template.Spec, "quitquitquit"):
			report(precheck.Hit{Objects: []api.Object{w.Ref},
				Summary: "These workloads stop their own proxy through quitquitquit. It becomes a native sidecar, " +
					"which Kubernetes restarts until the application has exited."})
		default:
			report(precheck.Hit{Objects: []api.Object{w.Ref}})
		}
	}
	if !c.HasHits() {
		return
	}
	for _, webhooks := range snapshot.MutatingWebhooks.In(c.Snapshot) {
		if !mesh.IsInjector(webhooks) && slices.ContainsFunc(webhooks.Webhooks, mutatesPods) {
			c.Report(precheck.Hit{Objects: []api.Object{snapshot.MutatingWebhooks.Ref(webhooks)}, Candidate: true,
				Summary: "These webhooks also edit pods. They may fail to find istio-proxy among the init " +
					"containers, or strip its restartPolicy so that the pod never starts."})
		}
	}
}

// kubeletsMayBeNative goes by the API server, than which no kubelet is newer.
func kubeletsMayBeNative(c *precheck.Check) bool {
	server, err := release.Parse(c.Snapshot.KubeVersion)
	if err != nil {
		c.Sees(snapshot.Nodes.Resource)
	}
	return err == nil && server.Has(release.KubeletNativeSidecars)
}

func mutatesPods(webhook admissionv1.MutatingWebhook) bool {
	return slices.ContainsFunc(webhook.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return slices.ContainsFunc(rule.Resources, func(name string) bool {
			return name == "pods" || name == "*" || name == "*/*"
		})
	})
}

// podSpecSays looks in commands, arguments and env values.
// Only the texts that a saved snapshot keeps are found offline.
func podSpecSays(spec *corev1.PodSpec, text string) bool {
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers),
		func(container corev1.Container) bool {
			words := slices.Concat(container.Command, container.Args)
			for _, variable := range container.Env {
				words = append(words, variable.Value)
			}
			return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, text) })
		})
}

func cacertsIncomplete(c *precheck.Check) {
	planned := c.Planned()
	_, noServer := planned.IstiodFlag("ENABLE_CA_SERVER", false)
	external, _ := planned.IstiodEnv("EXTERNAL_CA")
	provider, set := planned.IstiodEnv("PILOT_CERT_PROVIDER")
	if !set && external.Value != "" {
		provider, _ = planned.Value("global.pilotCertProvider")
	}
	if noServer || external.Value != "" && strings.HasPrefix(provider.Value, "k8s.io/") {
		return
	}
	secret := snapshot.CACerts.Get(c.Snapshot, c.IstioNamespace, snapshot.CACerts.Name)
	if secret == nil {
		return
	}
	has := func(key string) bool { _, found := secret.Data[key]; return found }
	needed := []string{"ca-cert.pem", "ca-key.pem", "root-cert.pem", "cert-chain.pem"}
	if has("tls.crt") {
		needed = []string{"tls.crt", "tls.key", "ca.crt"}
	}
	if missing := slices.DeleteFunc(slices.Clone(needed), has); len(missing) > 0 && len(missing) < len(needed) {
		c.Report(precheck.Hit{Objects: []api.Object{snapshot.CACerts.Ref(secret)},
			Summary: fmt.Sprintf("The new istiod does not start while Secret cacerts lacks %s.",
				precheck.Enumerate(missing))})
	}
}

func proxiesWithoutPodName(c *precheck.Check) {
	for _, w := range c.Meshed() {
		proxy := mesh.Proxy(&w.Template.Spec)
		if proxy == nil || proxy.Image == "auto" || w.Injection.Revision != "" || w.Object == nil {
			continue
		}
		own := w.Object.GetLabels()
		if own["operator.istio.io/component"] != "" || own["gateway.istio.io/managed"] != "" {
			continue
		}
		fields := map[string]string{}
		for _, variable := range proxy.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.FieldRef != nil {
				fields[variable.Name] = variable.ValueFrom.FieldRef.FieldPath
			}
		}
		if fields["POD_NAME"] != "metadata.name" || fields["POD_NAMESPACE"] != "metadata.namespace" {
			c.Found(w.Ref)
		}
	}
}

func preferCloseAcrossSubzones(c *precheck.Check) {
	services := slices.DeleteFunc(snapshot.Services.In(c.Snapshot), func(s *corev1.Service) bool {
		return ptr.Deref(s.Spec.TrafficDistribution, "") != "PreferClose"
	})
	if len(services) > 0 &&
		slices.ContainsFunc(snapshot.Nodes.In(c.Snapshot), func(n *corev1.Node) bool {
			return n.Labels["topology.istio.io/subzone"] != ""
		}) {
		for _, service := range services {
			c.Found(snapshot.Services.Ref(service))
		}
	}
}

// grafanaDashboardMounts goes by volumes, because a snapshot holds only the control plane's ConfigMaps.
func grafanaDashboardMounts(c *precheck.Check) {
	for _, w := range c.Workloads() {
		for _, volume := range w.Template.Spec.Volumes {
			source := volume.ConfigMap
			if source != nil &&
				(source.Name == "istio-grafana-dashboards" || source.Name == "istio-services-grafana-dashboards") {
				c.Found(api.Object{Kind: snapshot.ConfigMaps.Kind, Namespace: w.Ref.Namespace, Name: source.Name})
			}
		}
	}
}
