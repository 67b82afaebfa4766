// Package controlplane holds the rules on the settings of the new control plane. They apply to every upgrade.
package controlplane

import "slices"

// Rules are all the rules of this package.
var Rules = slices.Concat(meshConfigRules, overlayRules, overlayImageRules, foreignValuesRules, settingsRules)
