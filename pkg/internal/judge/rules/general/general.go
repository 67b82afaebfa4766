// Package general holds the rules that apply to every upgrade, and those that follow one subject through several
// releases.
package general

import "slices"

// Rules are all the rules of this package.
var Rules = slices.Concat(addressRules, configRules, filterAnchorRules, gatewayOwnerRules, gatewayAPIRules,
	gitOpsRules, hostnamesRules, nodeAgentRules, restartRules, supportRules, versionRules, webhookRules, workloadRules)
