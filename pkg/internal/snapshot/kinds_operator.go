package snapshot

// IstioOperator is an install that the in-cluster operator or an old istioctl keeps in the cluster.
type IstioOperator = Config[IstioOperatorSpec]

// IstioOperatorSpec leaves out the install values, which may hold credentials.
type IstioOperatorSpec struct {
	Profile            string `json:"profile,omitempty"`
	InstallPackagePath string `json:"installPackagePath,omitempty"`
}

// IstioOperators describe installs, not the mesh, so they are not among IstioResources.
var IstioOperators = define[IstioOperator](Resource{Group: "install.istio.io", Kind: "IstioOperator", Plural: "istiooperators", OnDemand: true})
