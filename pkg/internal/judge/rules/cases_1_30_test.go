package rules

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

var enrolledSystemPod = barePod("kube-system/dns", "annotations: {ambient.istio.io/redirection: enabled}", "{}")

var _ = cases("cni-exclude-namespaces",
	fires("enrolled", blocker, "Pod kube-system/dns", ambient("1.29.0"), enrolledSystemPod),
	fires("labelled", warning, "Namespace ambient", ambient("1.29.0", "EXCLUDE_NAMESPACES=kube-system,ambient")),
	misses("not excluded", ambient("1.29.0", "EXCLUDE_NAMESPACES="), enrolledSystemPod),
	misses("opted out", ambient("1.29.0"), barePod("kube-system/dns", "labels: {istio.io/dataplane-mode: none}", "{}")),
)

func cniReader(user string) func(builder) {
	return barePod("ops/audit", "",
		"{securityContext: {runAsUser: 1000}, volumes: [{name: cni, hostPath: {path: /etc/cni/net.d}}], "+
			"containers: [{name: a, volumeMounts: [{name: cni}], securityContext: {"+user+"}}]}")
}

var _ = cases("cni-config-mode",
	fires("not root", note, "Pod ops/audit", ambient("1.29.0"), cniReader("")),
	misses("root", ambient("1.29.0"), cniReader("runAsUser: 0")),
	misses("no agent", cniReader("")),
)

var _ = cases("untaint-auto-enabled",
	fires("value", note, "ConfigMap istio-system/values-"+oldRev, values(`{"pilot": {"taint": {"enabled": true}}}`)),
	fires("variable", note, runningIstiod, istiodEnv("PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS", "true")),
	misses("off", values(`{"taint": {"enabled": false}}`)),
)

var _ = cases("default-hub-moved",
	fires("istioctl's default", blocker, runningIstiod),
	fires("Helm's default", blocker, runningIstiod, helmAloneOwnsIstiod, values("{}")),
	fires("overlay without a hub", blocker, theOverlay).overlaid("meshConfig: {}"),
	misses("chosen in Helm", helmAloneOwnsIstiod),
	misses("chosen in values").overlaid("global: {hub: docker.io/istio}"),
	misses("chosen in an IstioOperator").overlaid("{apiVersion: install.istio.io/v1alpha1, kind: IstioOperator, "+
		"spec: {hub: docker.io/istio}}"),
	misses("mirror", func(b builder) {
		meshtest.Edit(b, snapshot.Deployments, system, "istiod-"+oldRev, func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].Image = "example.com/istio/pilot:1.29.0"
		})
	}),
	misses("passing through").across("1.29.0", "1.31.0"),
)

var _ = cases("retry-budget-percent",
	fires("no percent", warning, "DestinationRule shop/web",
		istio(snapshot.DestinationRules.Resource, "shop/web",
			"{trafficPolicy: {retryBudget: {minRetryConcurrency: 3}}}")),
	fires("subset", warning, "DestinationRule shop/web",
		istio(snapshot.DestinationRules.Resource, "shop/web",
			"{trafficPolicy: {retryBudget: {percent: 5}}, subsets: [{name: a, trafficPolicy: {}}]}")).saying("subsets"),
	misses("percent",
		istio(snapshot.DestinationRules.Resource, "shop/web",
			"{trafficPolicy: {retryBudget: {percent: 5}}, subsets: [{name: a}]}")),
)

var _ = cases("min-tls-version-mapping",
	fires("set", warning, runningMeshConfig, meshConfig("tlsDefaults: {minProtocolVersion: TLSV1_3}")),
	misses("within the mesh", meshConfig("meshMTLS: {minProtocolVersion: TLSV1_3}")),
)

func callerRule(rule string) func(builder) {
	return istio(snapshot.AuthorizationPolicies.Resource, "shop/callers", "{rules: ["+rule+"]}")
}

var _ = cases("authz-regex-escaped",
	fires("namespaces", warning, "AuthorizationPolicy shop/callers",
		callerRule("{from: [{source: {notNamespaces: ['(a|b)']}}]}")),
	fires("suffix", warning, "AuthorizationPolicy shop/callers",
		callerRule("{when: [{key: source.principal, values: ['*/sa/web[12]']}]}")),
	misses("wildcards and exact principals",
		callerRule("{from: [{source: {namespaces: ['team-*'], principals: ['*.local/ns/a/sa/b', 'a+b']}}]}")),
)

var _ = cases("route-without-backend",
	fires("to 1.30", note, "HTTPRoute shop/web", serviceRoute("{}")).across("1.29.0", "1.30.0"),
	fires("from 1.30", note, "HTTPRoute shop/web", serviceRoute("{}")).across("1.30.0", "1.32.0"),
	misses("over 1.30", serviceRoute("{}")).across("1.29.0", "1.31.0"),
	misses("redirect", serviceRoute("{filters: [{type: RequestRedirect}]}")).across("1.29.0", "1.30.0"),
)

// helmAloneOwnsIstiod also drops istioctl's labels, which would outrank the release.
func helmAloneOwnsIstiod(b builder) {
	meshtest.Edit(b, snapshot.Deployments, system, "istiod-"+oldRev, func(d *appsv1.Deployment) {
		d.Labels = map[string]string{"app": "istiod", "istio.io/rev": oldRev, "app.kubernetes.io/managed-by": "Helm"}
		d.Annotations = map[string]string{
			"meta.helm.sh/release-name": "istiod", "meta.helm.sh/release-namespace": system,
		}
	})
}
