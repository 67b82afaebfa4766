// Package v124 holds the rules for the changes of Istio 1.24 to 1.29.
package v124

import "slices"

// Rules are all the rules of this package.
var Rules = slices.Concat(rules124, rules124Install, rules125, rules126, rules127, rules128, rules129)
