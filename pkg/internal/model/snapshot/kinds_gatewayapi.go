package snapshot

import (
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Route is a Gateway API route of any kind and version, or a ListenerSet: the fields that they share.
type Route = Config[RouteSpec]

// RouteSpec says what a route attaches to, and where it leads.
type RouteSpec struct {
	ParentRefs []gatewayv1.ParentReference `json:"parentRefs,omitempty"`
	// ParentRef is a ListenerSet's.
	ParentRef *gatewayv1.ParentReference `json:"parentRef,omitempty"`
	Hostnames []string                   `json:"hostnames,omitempty"`
	Rules     []RouteRule                `json:"rules,omitempty"`
}

// RouteRule is one rule of a route.
type RouteRule struct {
	BackendRefs []gatewayv1.BackendObjectReference `json:"backendRefs,omitempty"`
	Filters     []RouteFilter                      `json:"filters,omitempty"`
	Matches     []RouteMatch                       `json:"matches,omitempty"`
}

// RouteMatch names the headers that a rule matches on, without their values.
type RouteMatch struct {
	Headers []struct {
		Name string `json:"name"`
	} `json:"headers,omitempty"`
}

// RouteFilter leaves out the filter's settings, where header values may be credentials.
type RouteFilter struct {
	Type string `json:"type"`
}

// Parents returns what a route or a ListenerSet attaches to.
func (s RouteSpec) Parents() []gatewayv1.ParentReference {
	if s.ParentRef != nil {
		return []gatewayv1.ParentReference{*s.ParentRef}
	}
	return s.ParentRefs
}

// MatchedHeaders returns the names of the request headers that a route matches on.
func (s RouteSpec) MatchedHeaders() []string {
	var names []string
	for _, rule := range s.Rules {
		for _, match := range rule.Matches {
			for _, header := range match.Headers {
				names = append(names, header.Name)
			}
		}
	}
	return names
}

// The Gateway API's kinds, other than Gateway.
var (
	HTTPRoutes   = define[Route](Resource{Group: gatewayv1.GroupName, Kind: "HTTPRoute", Plural: "httproutes"})
	GRPCRoutes   = define[Route](Resource{Group: gatewayv1.GroupName, Kind: "GRPCRoute", Plural: "grpcroutes"})
	TLSRoutes    = define[Route](Resource{Group: gatewayv1.GroupName, Kind: "TLSRoute", Plural: "tlsroutes"})
	TCPRoutes    = define[Route](Resource{Group: gatewayv1.GroupName, Kind: "TCPRoute", Plural: "tcproutes"})
	ListenerSets = define[Route](Resource{
		Group: gatewayv1.GroupName, Kind: "ListenerSet", Plural: "listenersets",
	})
	BackendTLSPolicies = define[gatewayv1.BackendTLSPolicy](Resource{
		Group: gatewayv1.GroupName, Kind: "BackendTLSPolicy", Plural: "backendtlspolicies",
	})
)

// RouteKinds returns the four kinds of route.
func RouteKinds() []Kind[*Route] { return []Kind[*Route]{HTTPRoutes, GRPCRoutes, TLSRoutes, TCPRoutes} }
