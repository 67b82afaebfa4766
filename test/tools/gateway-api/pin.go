// Package pin keeps `go mod tidy` from dropping the module whose CRDs the lab copies.
package pin

import _ "sigs.k8s.io/gateway-api/pkg/consts" // The module has no program to list as a tool.
