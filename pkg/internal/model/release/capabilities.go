package release

// This file is the one table of what differs between versions: from, until and source.

// istioctl and its install.
var (
	// An IstioOperator has components.ztunnel.
	ZtunnelComponent = row("1.18", "", "operator/pkg/name/name.go")
	// x precheck takes --output.
	PrecheckOutputFlag = row("1.20", "", "istioctl/pkg/precheck/precheck.go")
	// x precheck takes --from-version.
	PrecheckFromVersionFlag = row("1.21", "", "istioctl/pkg/precheck/precheck.go")
	// istioctl takes --as.
	ImpersonationFlags = row("1.24", "", "istioctl/pkg/cli/option.go")
)

// Charts.
var (
	// The value istio_cni.enabled turns CNI injection on.
	IstioCNIValue = row("1.14", "1.24", "manifests/charts/istio-control/istio-discovery/files/injection-template.yaml")
	// An upgrade of the base chart upgrades the CRDs.
	BaseUpgradesCRDs = row("1.24", "", "manifests/charts/base/values.yaml")
	// ztunnel is given the address of its revision's istiod.
	ZtunnelCallsRevision = row("1.20", "", "manifests/charts/ztunnel/templates/daemonset.yaml")
	// ztunnel's pods name their revision.
	ZtunnelNamesRevision = row("1.23", "", "manifests/charts/ztunnel/templates/daemonset.yaml")
	// Injected pods and istioctl's gateways have the annotation istio.io/rev.
	PodRevisionAnnotation = row("1.18", "", "manifests/charts/istio-control/istio-discovery/files")
	// A revision keeps its install values in a ConfigMap.
	ValuesConfigMap = row("1.26", "", "manifests/charts/istio-control/istio-discovery/templates/configmap-values.yaml")
	// A tag has a Service.
	TagServices = row("1.28", "", "manifests/charts/istio-control/istio-discovery")
	// The gateway chart's schema forbids its own defaults.
	GatewaySchemaRejectsDefaults = row("1.21", "1.25.5 1.26.4 1.27.1", "manifests/charts/gateway/values.schema.json")
)

// Gateway API.
var (
	// A Gateway's pods get their proxy from the injector.
	GatewayPodsInjected = row("1.14", "1.18", "pilot/pkg/config/kube/gateway/templates/deployment.yaml")
	// istiod leaves a Gateway to a later controller-version.
	GatewayControllerVersion = row("1.16.5 1.17.3", "", "pilot/pkg/config/kube/gateway/deploymentcontroller.go")
	// A Gateway is deployed by the revision or tag that it names.
	GatewayDeployedByRevision = row("1.18", "", "pilot/pkg/config/kube/gateway/deploymentcontroller.go")
	// istiod reads spec.infrastructure.
	GatewayInfrastructure = row("1.21", "", "pilot/pkg/config/kube/gateway/deploymentcontroller.go")
	// A Gateway's pods have the label gateway.istio.io/managed.
	GatewayPodsManagedLabel = row("1.24", "", "manifests/charts/istio-control/istio-discovery/files/kube-gateway.yaml")
	// istiod reads a Gateway whose istio.io/rev names a tag.
	GatewayFollowsTag = row("1.24.3", "", "pilot/pkg/config/kube/crdclient/client.go")
	// Only a Gateway's owner sends it config.
	GatewayConfigOnlyFromOwner = row("1.24.3", "1.29.5 1.30.2", "pilot/pkg/config/kube/gateway/gateway_collection.go")
	// The default validator's revision owns an unlabelled Gateway.
	GatewayOwnedByValidator = row("1.25.5 1.26.4 1.27.1", "", "pkg/revisions/tag_watcher.go")
)

// Proxies.
var (
	// Proxies use delta xDS by default.
	DeltaXDS = row("1.22", "", "pilot/pkg/features/experimental.go")
	// istiod sets a proxy's labels before it looks for its Services, and so finds those of a proxy without a pod.
	ServicesOfPodlessProxy = row("1.31", "", "pilot/pkg/xds/ads.go")
	// Listeners have the network filter istio_authn.
	NetworkAuthnFilter = row("1.17", "1.20", "pilot/pkg/xds/filters/filters.go")
	// Listeners have the HTTP filter istio_authn.
	HTTPAuthnFilter = row("1.14", "1.21", "pilot/pkg/networking/plugin/authn/authentication.go")
	// The name of a WasmPlugin's filter starts with its group and kind.
	WasmNamePrefixed = row("1.21", "", "pilot/pkg/model/extensions.go")
	// That group has a slip of spelling.
	WasmNameMisspelt = row("1.21", "1.26", "pilot/pkg/model/extensions.go")
	// istiod turns a WasmPlugin into a TrafficExtension, and names its filter so.
	WasmAsTrafficExtension = row("1.30", "", "pilot/pkg/config/kube/extensions/translate.go")
	// The inbound passthrough cluster is one for IPv4 and one for IPv6.
	PassthroughClusterPerFamily = row("1.14", "1.23", "pilot/pkg/networking/util/util.go")
)

// Helm, by its own versions.
var (
	// Helm keeps a release in Secrets of its namespace.
	HelmSecretRecords = row("3.0", "", "pkg/action/action.go in helm/helm")
	// Helm's --dry-run takes client or server.
	HelmDryRunModes = row("3.13", "", "cmd/helm/upgrade.go in helm/helm")
	// Helm holds a chart's own defaults to its schema, unless it is given --skip-schema-validation.
	HelmStrictSchema = row("3.18.5", "", "pkg/chartutil/jsonschema.go in helm/helm")
	// Helm applies on the server's side.
	HelmServerSide = row("4.0", "", "pkg/cmd/upgrade.go in helm/helm")
)
