package standin

import (
	"encoding/json"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// gatewayDefaults are those of the Gateway API's CRDs, by the name of the field that holds the object. The API server
// fills them in, and istiod counts on that: without some of them it panics.
var gatewayDefaults = map[string]string{
	"HTTPRoute":         `{"rules": [{}]}`,
	"HTTPRoute rules":   `{"matches": [{}]}`,
	"HTTPRoute matches": `{"path": {}}`,
	"HTTPRoute path":    `{"type": "PathPrefix", "value": "/"}`,

	"headers":         `{"type": "Exact"}`,
	"queryParams":     `{"type": "Exact"}`,
	"method":          `{"type": "Exact"}`,
	"parentRef":       `{"group": "gateway.networking.k8s.io", "kind": "Gateway"}`,
	"parentRefs":      `{"group": "gateway.networking.k8s.io", "kind": "Gateway"}`,
	"backendRef":      `{"group": "", "kind": "Service"}`,
	"backendRefs":     `{"group": "", "kind": "Service", "weight": 1}`,
	"fraction":        `{"denominator": 100}`,
	"cors":            `{"maxAge": 5}`,
	"requestRedirect": `{"statusCode": 302}`,

	"addresses":                   `{"type": "IPAddress"}`,
	"allowedListeners":            `{"namespaces": {}}`,
	"allowedListeners.namespaces": `{"from": "None"}`,
	"listeners":                   `{"allowedRoutes": {}}`,
	"allowedRoutes":               `{"namespaces": {}}`,
	"allowedRoutes.namespaces":    `{"from": "Same"}`,
	"allowedRoutes.kinds":         `{"group": "gateway.networking.k8s.io"}`,
	"listeners.tls":               `{"mode": "Terminate"}`,
	"certificateRefs":             `{"group": "", "kind": "Secret"}`,
	"clientCertificateRef":        `{"group": "", "kind": "Secret"}`,
	"Gateway validation":          `{"mode": "AllowValidOnly"}`,
}

// applyGatewayDefaults changes the spec of a Gateway API object in place.
func applyGatewayDefaults(kind string, spec any) {
	walk(spec, "", "", func(parent, name string, object map[string]any) {
		for _, key := range []string{strings.TrimSpace(kind + " " + name), parent + "." + name, name} {
			var defaults map[string]any
			if text, found := gatewayDefaults[key]; found && json.Unmarshal([]byte(text), &defaults) == nil {
				for field, value := range defaults {
					if object[field] == nil {
						object[field] = value
					}
				}
			}
		}
	})
}

// walk visits each object of a JSON tree before what it holds. The items of a list go by the list's name.
func walk(node any, parent, name string, visit func(parent, name string, object map[string]any)) {
	switch value := node.(type) {
	case []any:
		for _, item := range value {
			walk(item, parent, name, visit)
		}
	case map[string]any:
		visit(parent, name, value)
		for field, child := range value {
			walk(child, name, field, visit)
		}
	}
}

// wholeSpecs are the types of those kinds that a snapshot does not decode in full. One field of the wrong type
// would keep istiod from ever getting ready.
var wholeSpecs = map[*snapshot.Resource]func() any{
	snapshot.HTTPRoutes.Resource:      func() any { return &gatewayv1.HTTPRouteSpec{} },
	snapshot.GRPCRoutes.Resource:      func() any { return &gatewayv1.GRPCRouteSpec{} },
	snapshot.TLSRoutes.Resource:       func() any { return &gatewayv1.TLSRouteSpec{} },
	snapshot.TCPRoutes.Resource:       func() any { return &gatewayv1.TCPRouteSpec{} },
	snapshot.UDPRoutes.Resource:       func() any { return &gatewayv1.UDPRouteSpec{} },
	snapshot.ListenerSets.Resource:    func() any { return &gatewayv1.ListenerSetSpec{} },
	snapshot.GatewayClasses.Resource:  func() any { return &gatewayv1.GatewayClassSpec{} },
	snapshot.ReferenceGrants.Resource: func() any { return &gatewayv1.ReferenceGrantSpec{} },
}
