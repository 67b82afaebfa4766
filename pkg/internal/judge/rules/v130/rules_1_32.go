package v130

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules132 = []precheck.Rule{
	{
		ID: "kube-client-timeouts", Minor: 32, Severity: api.SeverityWarning, Candidate: true,
		Source:    precheck.UpgradeNotes(32),
		Backports: []string{"1.29.9", "1.30.6", "1.31.2"},
		Summary: "Istio now gives up on a Kubernetes API call after 90s without headers, or 15m in all, " +
			"even if the API server would wait longer.",
		Fix: "If yours can be that slow, raise ISTIO_KUBE_HEADER_TIMEOUT and ISTIO_KUBE_REQUEST_TIMEOUT on istiod " +
			"(0 turns them off). kube_client_deadline_fired_total counts the calls cut short.",
		Match: kubeClientTimeouts,
	},
	{
		ID: "app-label-restored", Minor: 32, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(32),
		Backports: []string{"1.30.8", "1.31.4"},
		Summary: "These pods have different app and app.kubernetes.io/name labels. The metric labels source_app and " +
			"destination_app switch to the value of app.",
		Fix: "Make dashboards and alerts accept both values until the upgrade is final.",
		Match: func(c *precheck.Check) {
			if c.FromVersion.Has(release.AppNameLabelWins) {
				precheck.EachMeshed(func(_ *precheck.Check, w *mesh.Workload) bool {
					app, name := w.Template.Labels["app"], w.Template.Labels["app.kubernetes.io/name"]
					return app != "" && name != "" && app != name
				})(c)
			}
		},
	},
	{
		ID: "istioctl-verifies-xds", Minor: 32, Severity: api.SeverityNote, Advisory: true,
		Source:    precheck.ChangeNotes(32),
		Backports: []string{"1.29.9", "1.30.6", "1.31.2"},
		Summary: "istioctl now checks istiod's certificate when it connects with a token, so an --xds-address that " +
			"the certificate does not name fails.",
		Fix: "In your scripts, pass a name from the certificate as the address or as --authority.",
	},
	{
		ID: "debug-proxyid-exact", Minor: 32, Severity: api.SeverityNote, Advisory: true,
		Source:    precheck.ChangeNotes(32),
		Backports: []string{"1.29.9", "1.30.6", "1.31.2"},
		Summary:   "istiod's debug endpoints no longer find a proxy by part of its name.",
		Fix:       "In your scripts, pass proxyID as POD.NAMESPACE.",
	},
	{
		ID: "gomaxprocs-dropped", Minor: 32, Severity: api.SeverityNote, Candidate: true,
		Source: precheck.ChangeNotes(32),
		Summary: "GOMAXPROCS is set by hand here. The charts no longer set it, so a patch that replaces their " +
			"entry finds none.",
		Fix:   "Have the patch add the variable, or drop it and let Go follow the CPU limit.",
		Match: gomaxprocsDropped,
	},
	{
		ID: "inbound-retry-configurable", Minor: 32, Severity: api.SeverityNote, Source: precheck.ChangeNotes(32),
		Summary: "defaultInboundHttpRetryPolicy takes effect with 1.32, and lapses on a rollback. Left empty, " +
			"it turns inbound retries off.",
		Fix: "Check its attempts, retryOn and backoff; the other fields are ignored.",
		Match: func(c *precheck.Check) {
			if config := c.Planned().MeshConfig(); len(config.Find("defaultInboundHttpRetryPolicy")) > 0 {
				c.Found(config.Ref)
			}
		},
	},
	{
		ID: "root-proxyconfig-selector", Minor: 32, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(32),
		Summary: "These ProxyConfigs in the root namespace have a selector that matches pods elsewhere, " +
			"and now apply to those too.",
		Fix: "Narrow the selector to the pods that are meant.",
		Match: precheck.Each(snapshot.ProxyConfigs, func(c *precheck.Check, config *snapshot.ProxyConfig) bool {
			selector := config.Spec.GetSelector().GetMatchLabels()
			return len(selector) > 0 && config.Namespace == c.RootNamespace() &&
				slices.ContainsFunc(c.Selected(config.Namespace, selector), func(w *mesh.Workload) bool {
					return w.Ref.Namespace != config.Namespace
				})
		}),
	},
	{
		ID: "include-outbound-ports-validated", Minor: 32, Severity: api.SeverityBlocker,
		Source: precheck.ChangeNotes(32),
		Summary: "The annotation traffic.sidecar.istio.io/includeOutboundPorts is not a list of ports, " +
			"so the new injector refuses these pods.",
		Fix: "Write port numbers separated by commas, or remove the annotation.",
		Match: precheck.EachMeshed(func(_ *precheck.Check, w *mesh.Workload) bool {
			ports := strings.TrimSpace(w.Template.Annotations["traffic.sidecar.istio.io/includeOutboundPorts"])
			return ports != "" && w.Injected() &&
				slices.ContainsFunc(strings.Split(ports, ","), func(port string) bool {
					_, err := strconv.ParseUint(strings.TrimSpace(port), 10, 16)
					return err != nil
				})
		}),
	},
	{
		ID: "openshift-nftables", Minor: 32, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(32),
		Summary: "On OpenShift, traffic is now redirected with nftables instead of iptables unless you choose.",
		Fix:     "Set global.nativeNftables in the overlay: false keeps iptables.",
		Match:   openShiftNftables,
	},
	{
		ID: "untaint-waits-for-ztunnel", Minor: 32, Severity: api.SeverityNote, Source: precheck.ChangeNotes(32),
		OptOut:  precheck.OptOut{Flag: "PILOT_NODE_UNTAINT_CHECK_ZTUNNEL", Value: false},
		Summary: "A new node now stays tainted until ztunnel is ready on it, as well as istio-cni.",
		Fix: "Check that ztunnel can run on every tainted node, or set " +
			"PILOT_NODE_UNTAINT_CHECK_ZTUNNEL=false on istiod.",
		Match: untaintWaitsForZtunnel,
	},
}

var apiServerTimeout = regexp.MustCompile("--request-timeout=([0-9a-z.]+)")

func kubeClientTimeouts(c *precheck.Check) {
	planned := c.Planned()
	limits := slices.DeleteFunc([]time.Duration{
		planned.Duration("ISTIO_KUBE_HEADER_TIMEOUT", 90*time.Second),
		planned.Duration("ISTIO_KUBE_REQUEST_TIMEOUT", 15*time.Minute),
	}, func(limit time.Duration) bool { return limit <= 0 })
	if len(limits) == 0 {
		return
	}
	limit, visible := slices.Min(limits), false
	for _, pod := range snapshot.Pods.In(c.Snapshot) {
		server := mesh.Container(pod.Spec.Containers, "kube-apiserver")
		if server == nil || mesh.Finished(pod) {
			continue
		}
		visible = true
		flags := apiServerTimeout.FindAllStringSubmatch(strings.Join(slices.Concat(server.Command, server.Args), " "),
			-1)
		if len(flags) == 0 {
			continue
		}
		if allowed, err := time.ParseDuration(flags[len(flags)-1][1]); err == nil && allowed >= limit {
			c.Report(precheck.Hit{Objects: []api.Object{snapshot.Pods.Ref(pod)},
				Summary: fmt.Sprintf("The API server allows a request %s, but istiod now gives up after %s. "+
					"A list that is slower than that never completes.", allowed, limit)})
		}
	}
	if !visible {
		c.Advise()
	}
}

func gomaxprocsDropped(c *precheck.Check) {
	if setting, _ := c.Planned().IstiodEnv("GOMAXPROCS"); setting.Value != "" {
		c.Found(setting.Ref)
	}
	for _, w := range c.Workloads() {
		own := []*corev1.Container{mesh.Proxy(&w.Template.Spec)}
		if w.IsCNI() {
			own = append(own, mesh.Container(w.Template.Spec.Containers, "install-cni"))
		}
		for _, container := range own {
			if container == nil {
				continue
			}
			if value, _ := mesh.Env(container, "GOMAXPROCS"); value != "" {
				c.Found(w.Ref)
			}
		}
	}
}

func openShiftNftables(c *precheck.Check) {
	planned := c.Planned()
	chosen := planned.ChosenValues()
	if _, set := chosen.Text("global.nativeNftables"); set {
		return
	}
	// An overlay may get the platform from a profile, which shows only in what runs.
	for _, side := range []precheck.Settings{planned, c.Running()} {
		if platform, set := side.Value("global.platform"); set && platform.Value != "" {
			if platform.Value == "openshift" {
				c.Found(platform.Ref)
			}
			return
		}
	}
}

func untaintWaitsForZtunnel(c *precheck.Check) {
	if c.Ambient() == nil {
		return
	}
	planned := c.Planned()
	if setting, on := planned.IstiodFlag("PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS", true); on {
		c.Found(setting.Ref)
		return
	}
	// The chart sets the variable from this value.
	for _, path := range []string{"pilot.taint.enabled", "taint.enabled"} {
		if setting, _ := precheck.SettingIn(planned.ChosenValues(), path); setting.Is(true) {
			c.Found(setting.Ref)
		}
	}
}
