package snapshot

// InferencePool is a pool of model servers, in either of its API groups.
type InferencePool = Config[InferencePoolSpec]

// InferencePoolSpec says what picks a pool's endpoints.
type InferencePoolSpec struct {
	EndpointPickerRef *EndpointPicker `json:"endpointPickerRef,omitempty"`
}

// EndpointPicker is a Service unless Kind says otherwise.
type EndpointPicker struct {
	Kind string `json:"kind,omitempty"`
	Port struct {
		Number int32 `json:"number,omitempty"`
	} `json:"port,omitzero"`
}

// The Gateway API's experimental kinds and extensions.
var (
	XListenerSets = define[Route](Resource{
		Group: "gateway.networking.x-k8s.io", Kind: "XListenerSet", Plural: "xlistenersets", OnDemand: true,
	})
	InferencePools = define[InferencePool](Resource{
		Group: "inference.networking.k8s.io", Kind: "InferencePool", Plural: "inferencepools", OnDemand: true,
	})
	AlphaInferencePools = define[InferencePool](Resource{
		Group: "inference.networking.x-k8s.io", Kind: "InferencePool", Plural: "inferencepools", OnDemand: true,
	})
)
