package snapshot

import gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

// BackendPolicySpec says what a policy attaches to.
type BackendPolicySpec struct {
	TargetRefs []gatewayv1.LocalPolicyTargetReference `json:"targetRefs,omitempty"`
}

// BackendTrafficPolicies is an experimental kind of the Gateway API.
var BackendTrafficPolicies = define[Config[BackendPolicySpec]](Resource{
	Group: "gateway.networking.x-k8s.io", Kind: "XBackendTrafficPolicy", Plural: "xbackendtrafficpolicies",
	OnDemand: true})
