// Package v116 holds the rules for the changes of Istio 1.16 to 1.23.
package v116

import "slices"

// Rules are all the rules of this package.
var Rules = slices.Concat(rules116, rules117, rules118, rules119, rules120, rules121, rules121ExternalName,
	rules121GatewayName, rules121OptOuts, rules122, rules123)
