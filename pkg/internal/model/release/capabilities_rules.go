package release

// This file goes on with the table, for the rows that only rules ask about.

// The control plane and its charts.
var (
	// The plugin can upgrade from it.
	Upgradable = row("1.14", "", "none: the plugin's own limit")
	// The charts take compatibilityVersion.
	CompatibilityProfiles = row("1.21", "", "manifests/helm-profiles")
	// istiod reads DEBUG_ENDPOINT_AUTH_ALLOWED_NAMESPACES.
	DebugAllowedNamespaces = row("1.27.8 1.28.6 1.29.1", "", "pilot/pkg/features/pilot.go")
	// The mesh's connectTimeout may be up to an hour, and not only 30s.
	LongConnectTimeout = row("1.20.6 1.21.2", "", "pkg/config/validation/validation.go")
	// The charts are known to pull from registry.istio.io by default. Later patches of 1.30 were not read.
	RetiredHubConfirmed = row("1.30", "1.30.4", "manifests/charts/istio-control/istio-discovery/values.yaml")
	// Images are signed with istio-key-v2.pub.
	SecondSigningKey = row("1.31.1", "", "the blog post on the retirement of GCP hosting, in istio/istio.io")
)

// Traffic.
var (
	// An ExternalName Service is an alias by default.
	ExternalNameAlias = row("1.21", "", "pilot/pkg/features/pilot.go")
	// A request principal is cut into issuer and subject at its first slash, and not at its last.
	PrincipalCutAtFirstSlash = row("1.21", "1.21.1", "pilot/pkg/security/authz/model/generator.go")
	// A Gateway's pods have the label istio.io/gateway-name.
	LegacyGatewayNameLabel = row("1.14", "1.24",
		"manifests/charts/istio-control/istio-discovery/files/kube-gateway.yaml")
	// istiod cannot update a gateway Deployment that selects on that label.
	LegacyGatewaySelectorFails = row("1.24", "1.24.3", "pilot/pkg/config/kube/gateway/deploymentcontroller.go")
	// A route's rule without a backend answers 404, and not 500.
	NoBackendAnswers404 = row("1.30", "1.31", "pilot/pkg/config/kube/gateway/conversion.go")
	// A ServiceEntry's workloadSelector without labels picks every workload.
	EmptySelectorPicksAll = row("1.30", "1.30.5 1.31.1", "pilot/pkg/serviceregistry/serviceentry")
	// source_app and destination_app prefer the label app.kubernetes.io/name to app.
	AppNameLabelWins = row("1.29.1", "1.30.8 1.31.4",
		"extensions/common/metadata_object.cc in istio/proxy; the end is in the notes on issue 62280")
)

// Node agents.
var (
	// The chart names ztunnel after its Helm release.
	ZtunnelNamedAfterRelease = row("1.25", "1.26", "manifests/charts/ztunnel/templates/_helpers.tpl")
	// istio-cni rewrites the redirection rules of running ambient pods by default.
	AmbientReconcilesOnStartup = row("1.29", "", "manifests/charts/istio-cni/values.yaml")
	// ztunnel knows that a dry-run policy is not to be enforced.
	ZtunnelDryRun = row("1.29", "", "pilot/pkg/serviceregistry/kube/controller/ambient/authorization.go")
)

// The kubelet, by its own versions.
var (
	// The injector, left to choose, gives its pods a native sidecar.
	KubeletNativeSidecars = row("1.33", "", "pkg/kube/inject/webhook.go")
)
