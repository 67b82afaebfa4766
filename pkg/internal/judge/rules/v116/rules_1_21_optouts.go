package v116

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
)

var optOutsOf120 = []string{externalNameFlag, verifyAtClientFlag, oldestFirstFlag}

var rules121OptOuts = []precheck.Rule{
	{
		ID: "compat-1-20-removed", Minor: 24, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(21),
		Explains: optOutsOf120,
		Summary: "The variables behind compatibilityVersion 1.20 are gone, so the changes of 1.21 that they held " +
			"back arrive now.",
		Fix:   "Fix what those changes affect, then remove the variables and the compatibilityVersion.",
		Match: precheck.OptOutsEnd(optOutsOf120...),
	},
	{
		ID: "auto-sni-flag-removed", Minor: 26, Severity: api.SeverityWarning, Source: precheck.ReleaseNote("55568"),
		Explains: []string{autoSNIFlag},
		Summary:  autoSNIFlag + " is gone, so originated TLS without an sni always takes one from the request.",
		Fix:      "Set sni in the DestinationRules that originate TLS, then remove the variable.",
		Match:    precheck.OptOutsEnd(autoSNIFlag),
	},
}
