package snapshot

// IstioOperator is an install that the in-cluster operator or an old istioctl keeps in the cluster.
type IstioOperator = Config[IstioOperatorSpec]

// IstioOperatorSpec leaves out most install values, which may hold credentials.
type IstioOperatorSpec struct {
	Profile            string               `json:"profile,omitempty"`
	InstallPackagePath string               `json:"installPackagePath,omitempty"`
	Revision           string               `json:"revision,omitempty"`
	Values             *IstioOperatorValues `json:"values,omitempty"`
}

// IstioOperatorValues are the install values that rules read.
type IstioOperatorValues struct {
	Telemetry map[string]any `json:"telemetry,omitempty"`
}

// IstioOperators describe installs, not the mesh, so they are not among IstioResources.
var IstioOperators = define[IstioOperator](Resource{
	Group: "install.istio.io", Kind: "IstioOperator", Plural: "istiooperators", OnDemand: true,
})
