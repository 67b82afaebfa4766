// Package v130 holds the rules for the changes of Istio 1.30 and later.
package v130

import "slices"

// Rules are all the rules of this package.
var Rules = slices.Concat(rules130, rules131, rules131Hosting, rules132, rules132Gateway, rules132Security,
	rules132Traffic)
