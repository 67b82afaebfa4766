package rules

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const nativeSidecarsFlag = "ENABLE_NATIVE_SIDECARS"

func kubelet(name, version string) func(builder) {
	return manifests(fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s}, "+
		"status: {nodeInfo: {kubeletVersion: %s}}}", name, version))
}

// barePod adds a pod, named as namespace/name, that no injector has seen.
func barePod(name, metadata, spec string) func(builder) {
	namespace, name, _ := strings.Cut(name, "/")
	return manifests(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s, %s}, spec: %s}",
		namespace, name, metadata, spec))
}

func cacerts(namespace string, keys ...string) func(builder) {
	return manifests(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: cacerts}, "+
		"data: {%s: eA==}}", namespace, strings.Join(keys, ": eA==, ")))
}

const (
	runningIstiod     = "Deployment " + system + "/istiod-" + oldRev
	runningMeshConfig = "ConfigMap " + system + "/istio-" + oldRev
	preferClose       = "{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: near}, " +
		"spec: {trafficDistribution: PreferClose}}"
)

// ordinarySidecars moves the proxies out of the init containers, where meshtest puts them.
func ordinarySidecars(b builder) {
	for _, pod := range snapshot.Pods.In(b.Snapshot()) {
		meshtest.Edit(b, snapshot.Pods, pod.Namespace, pod.Name, func(p *corev1.Pod) {
			p.Spec.Containers, p.Spec.InitContainers = append(p.Spec.Containers, p.Spec.InitContainers...), nil
		})
	}
}

func withoutNodes(version string) func(builder) {
	return func(b builder) { b.KubeVersion(version).Unseen(snapshot.Nodes.Resource) }
}

var _ = cases("native-sidecars",
	fires("new nodes", warning, shopSidecars, ordinarySidecars, kubelet("a", "v1.33.1-eks-1a2b")),
	fires("held back", note, shopSidecars, ordinarySidecars, kubelet("a", "v1.33.1"),
		istiodEnv(nativeSidecarsFlag, "false")),
	fires("forced", warning, shopSidecars, ordinarySidecars, kubelet("a", "v1.31.0")).
		overlaid("pilot: {env: {ENABLE_NATIVE_SIDECARS: true}}"),
	fires("one opts out", warning, "Deployment payments/api, Deployment stock/db", kubelet("a", "v1.33.1"),
		webWith(meshtest.PodAnnotations("sidecar.istio.io/nativeSidecar=false")), ordinarySidecars),
	fires("quits its proxy on a new node", warning, "Deployment shop/web", kubelet("a", "v1.33.1"),
		kubelet("b", "v1.32.0"),
		webWith(meshtest.Template(func(t *corev1.PodTemplateSpec) {
			t.Spec.NodeName, t.Spec.Containers[0].Args = "a", []string{"curl -XPOST localhost:15020/quitquitquit"}
		})), ordinarySidecars).saying("quitquitquit"),
	fires("another webhook", warning, shopSidecars+", MutatingWebhookConfiguration vault", ordinarySidecars,
		kubelet("a", "v1.33.1"),
		manifests("{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, "+
			"metadata: {name: vault}, webhooks: [{name: vault.example.com, rules: [{resources: [pods]}]}]}")),
	misses("native already", kubelet("a", "v1.33.1")),
	misses("one old node", ordinarySidecars, kubelet("a", "v1.33.1"), kubelet("b", "v1.32.4")),
	misses("already on", ordinarySidecars, kubelet("a", "v1.33.1"), istiodEnv(nativeSidecarsFlag, "true")),
	fires("no nodes", warning, shopSidecars, ordinarySidecars, withoutNodes("v1.33.0")).saying("If every node"),
	misses("no nodes, and an older Kubernetes", ordinarySidecars, withoutNodes("v1.32.9")),
	misses("none listed, and an older Kubernetes", ordinarySidecars, kube("v1.32.9")),
)

var _ = cases("lightstep-removed",
	fires("provider", warning, runningMeshConfig, meshConfig("extensionProviders: [{name: a, lightstep: {port: 1}}]")),
	misses("only so named", meshConfig("extensionProviders: [{name: lightstep, opentelemetry: {port: 1}}]")),
)

var _ = cases("cacerts-must-be-complete",
	fires("no chain", blocker, "Secret istio-system/cacerts",
		cacerts(system, "ca-cert.pem", "ca-key.pem", "root-cert.pem")).saying("lacks cert-chain.pem"),
	fires("no root", blocker, "Secret istio-system/cacerts", cacerts(system, "tls.crt", "tls.key")).
		saying("lacks ca.crt"),
	misses("complete", cacerts(system, "ca-cert.pem", "ca-key.pem", "root-cert.pem", "cert-chain.pem")),
	misses("complete as TLS", cacerts(system, "tls.crt", "tls.key", "ca.crt", "root-cert.pem")),
	misses("other keys", cacerts(system, "truststore.jks")),
	misses("elsewhere", cacerts("shop", "tls.crt")),
	misses("no CA", cacerts(system, "root-cert.pem"), istiodEnv("ENABLE_CA_SERVER", "false")),
	misses("Kubernetes signs", cacerts(system, "root-cert.pem"), istiodEnv("EXTERNAL_CA", "ISTIOD_RA_KUBERNETES_API"),
		istiodEnv("PILOT_CERT_PROVIDER", "k8s.io/signer")),
	misses("backported", cacerts(system, "tls.crt")).across("1.26.1", "1.27.0"),
)

func handBuiltProxy(podName string) func(builder) {
	return barePod("edge/own", "",
		"{containers: [{name: istio-proxy, image: 'istio/proxyv2:1.26.0', args: [proxy, router], "+
			"env: [{name: POD_NAME, "+podName+
			"}, {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]}]}")
}

var _ = cases("no-pod-lookup-by-ip",
	fires("fixed name", warning, "Pod edge/own", handBuiltProxy("value: edge")),
	misses("downward API", handBuiltProxy("valueFrom: {fieldRef: {fieldPath: metadata.name}}")),
	misses("injected", func(b builder) { b.InjectedGateway("shop", "edge") }),
)

var _ = cases("retry-flags-removed",
	fires("off", warning, runningIstiod, istiodEnv("ENABLE_INBOUND_RETRY_POLICY", "false")),
	misses("on", istiodEnv("EXCLUDE_UNSAFE_503_FROM_DEFAULT_RETRY", "true")),
)

var _ = cases("prefer-close-no-subzone",
	fires("subzones", note, "Service shop/near",
		manifests(preferClose,
			"{apiVersion: v1, kind: Node, metadata: {name: a, labels: {topology.istio.io/subzone: r1}}}")),
	misses("no subzones", manifests(preferClose), kubelet("a", "v1.33.0")),
)

var _ = cases("grafana-dashboard-uids",
	fires("mounted", note, "ConfigMap ops/istio-grafana-dashboards",
		barePod("ops/grafana", "", "{volumes: [{name: a, configMap: {name: istio-grafana-dashboards}}]}")),
	misses("other dashboards",
		barePod("ops/grafana", "", "{volumes: [{name: a, configMap: {name: node-dashboards}}]}")),
)
