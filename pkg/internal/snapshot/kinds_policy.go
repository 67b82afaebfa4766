package snapshot

import networkingv1 "k8s.io/api/networking/v1"

// NetworkPolicies matter where they select namespaces by their injection labels.
var NetworkPolicies = define[networkingv1.NetworkPolicy](Resource{Group: networkingv1.GroupName, Version: "v1", Kind: "NetworkPolicy", Plural: "networkpolicies"})
