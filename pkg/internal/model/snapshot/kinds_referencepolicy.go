package snapshot

import gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

// ReferencePolicies are what the Gateway API had before ReferenceGrants.
var ReferencePolicies = define[Config[Unread]](Resource{
	Group: gatewayv1.GroupName, Kind: "ReferencePolicy", Plural: "referencepolicies", OnDemand: true,
})
