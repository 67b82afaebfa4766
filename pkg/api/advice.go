package api

// AdviceReport is the output of precheck where no target is given, and no upgrade is under way.
type AdviceReport struct {
	TypeMeta
	Cluster    string `json:"cluster,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	Advice     Advice `json:"advice"`
	Next       string `json:"next,omitempty"`
}

// Advice says where the running versions stand, and which version to go to.
type Advice struct {
	// FactsDate is the day of the support dates, patches and bulletins. With FactsOld, later ones are likely.
	FactsDate string `json:"factsDate"`
	FactsOld  bool   `json:"factsOld"`
	// Running has each installed version. The rest is about the first.
	Running []Release `json:"running"`
	// Recommended is left out where nothing better is known, and while an upgrade is under way.
	Recommended *Release `json:"recommended,omitempty"`
	// SmallestStep is the nearest supported version with every known fix, unless that is the recommended one.
	SmallestStep *Release `json:"smallestStep,omitempty"`
	// Route leads to the recommended version.
	Route []Hop `json:"route,omitempty"`
	// Reachable has the latest patch of each minor that one upgrade can reach.
	Reachable []Release `json:"reachable,omitempty"`
	Notes     []string  `json:"notes,omitempty"`
}

// Support says whether upstream still fixes a minor.
type Support string

// A minor is ending in its last two months.
const (
	Supported      Support = "supported"
	SupportEnding  Support = "ending"
	SupportEnded   Support = "ended"
	SupportUnknown Support = "unknown"
)

// Release is how one version of Istio stands.
type Release struct {
	Version string  `json:"version"`
	Support Support `json:"support"`
	// EndOfLife is a day such as 2026-10-15, or a month such as 2027-06. With Expected it is not yet confirmed.
	EndOfLife     string `json:"endOfLife,omitempty"`
	Expected      bool   `json:"endOfLifeExpected,omitempty"`
	LatestPatch   string `json:"latestPatch,omitempty"`
	PatchesBehind int    `json:"patchesBehind,omitempty"`
	// Kubernetes is the range that it supports, such as "1.33 to 1.37".
	Kubernetes string `json:"kubernetes,omitempty"`
	// Bulletins name it. Unassessed are the ids of those that came after its end, and say nothing of it.
	Bulletins  []Bulletin `json:"bulletins"`
	Unassessed []string   `json:"unassessedBulletins,omitempty"`
	// Summary says all that in sentences.
	Summary string `json:"summary"`
}

// Bulletin is one of Istio's security bulletins.
type Bulletin struct {
	ID        string `json:"id"`
	Published string `json:"published"`
	CVSS      string `json:"cvss,omitempty"`
	// FixedIn is the first patch of the same minor that has the fix, if one has.
	FixedIn string `json:"fixedIn,omitempty"`
	URL     string `json:"url"`
}
