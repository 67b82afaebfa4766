package rules

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/api"

// upgradeOn is a case on one day. The wanted dates, patches and bulletins are istio.io's.
func upgradeOn(today, from, to string, want api.Severity, says string) ruleCase {
	return ruleCase{
		name: from + " to " + to + " on " + today, scenario: scenario{from: from, to: to, today: today},
		want: want, says: says,
	}
}

const december = "2026-12-27"

var _ = cases("target-out-of-support",
	upgradeOn(december, "1.27.1", "1.28.0", warning, "out of support since 2026-07-01"),
	upgradeOn(december, "1.20.0", "1.22.0", warning, "1.22 is out of support"),
	upgradeOn("2026-10-16", "1.28.0", "1.29.9", warning, "since 2026-10-15"),
	upgradeOn("2026-10-15", "1.28.0", "1.29.9", note, "until 2026-10-15"),
	upgradeOn("2027-03-31", "1.30.8", "1.31.4", note, "until about 2027-03 (expected)"),
	upgradeOn("2027-04-01", "1.30.8", "1.31.4", warning, "since about 2027-03 (expected)"),
	upgradeOn(december, "1.30.8", "1.31.4", "", ""),
)

var _ = cases("target-has-later-patch",
	upgradeOn(december, "1.27.1", "1.28.9", warning, "Use --to 1.28.10."),
	ruleCase{
		name: "installed already", want: warning, says: "Go on to 1.31.4 after this upgrade",
		scenario: scenario{from: "1.30.8", to: "1.31.0", today: december}.installed(),
	},
	upgradeOn(december, "1.27.1", "1.28.10", "", ""),
	upgradeOn(december, "1.31.4", "1.32.99", "", ""),
)

var _ = cases("target-gives-up-fix",
	upgradeOn(december, "1.30.8", "1.31.0", warning, "reopens ISTIO-SECURITY-2026-007 (CVSS 7.7), "+
		"ISTIO-SECURITY-2026-008, ISTIO-SECURITY-2026-009 (CVSS 8.2).Use --to 1.31.4."),
	upgradeOn(december, "1.30.6", "1.31.1", warning, "reopens ISTIO-SECURITY-2026-007 (CVSS 7.7)."),
	upgradeOn(december, "1.30.5", "1.31.0", "", ""),
	upgradeOn(december, "1.30.8", "1.31.4", "", ""),
)

var _ = cases("target-in-bulletin",
	upgradeOn(december, "1.30.7", "1.31.3", warning, "named by ISTIO-SECURITY-2026-009 (CVSS 8.2)."),
	upgradeOn(december, "1.27.9", "1.28.10", note, "No patch of 1.28 fixes ISTIO-SECURITY-2026-006"),
	upgradeOn(december, "1.30.8", "1.31.0", "", ""),
	upgradeOn(december, "1.30.0", "1.31.4", "", ""),
	upgradeOn(december, "1.27.1", "1.28.0", warning, "Use --to 1.28.10. No patch of 1.28 fixes"),
)

var _ = cases("catalog-old",
	upgradeOn("2027-01-13", "1.31.4", "1.32.0", note, "of 2026-11-13, 61 days ago"),
	upgradeOn("2027-01-12", "1.31.4", "1.32.0", "", ""),
	upgradeOn(december, "1.31.4", "1.32.99", note, "know no Istio 1.32.99"),
	upgradeOn(december, "1.32.0", "1.33.0", note, "know no Istio 1.33.0"),
	upgradeOn(december, "1.20.0", "1.22.0", "", ""),
)
