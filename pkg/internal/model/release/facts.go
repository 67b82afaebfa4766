package release

import (
	"fmt"
	"strings"
)

// Range is a run of minors, both ends included. The zero value is empty.
type Range struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// Contains reports whether 1.minor is in the range.
func (r Range) Contains(minor int) bool { return r.First != 0 && r.First <= minor && minor <= r.Last }

// String gives "1.33 to 1.37", "1.20" or "none".
func (r Range) String() string {
	switch r.First {
	case 0:
		return "none"
	case r.Last:
		return fmt.Sprintf("1.%d", r.First)
	default:
		return fmt.Sprintf("1.%d to 1.%d", r.First, r.Last)
	}
}

// Facts describes one Istio minor. Every number is a minor: 33 means 1.33.
type Facts struct {
	Minor int `json:"minor"`
	// Kubernetes is what upstream supports. KubernetesTested lies below it, and is tested without support.
	Kubernetes       Range `json:"kubernetes"`
	KubernetesTested Range `json:"kubernetesTested"`
	// Profiles are the values of compatibilityVersion that its charts accept.
	Profiles Range  `json:"profiles"`
	Hub      string `json:"hub"`
	// DeletedFlags maps each variable that istiod or the agent stops reading to the value that it then acts on.
	DeletedFlags map[string]string `json:"deletedFlags"`
	// IdleFlags are those of them whose value makes no difference of its own.
	IdleFlags []string `json:"idleFlags"`
	// Successors are the variables that take the place of some.
	Successors map[string]string `json:"successors"`
	// Unverified names, as the data does, the fields that no primary source confirmed.
	Unverified []string `json:"unverified"`
}

// Version gives the minor as a version that admits any patch.
func (f Facts) Version() Version { return Version{Major: 1, Minor: f.Minor, AnyPatch: true} }

// IstioctlRejectsUnknownMeshKeys reports whether an install fails on a key that later ones pass on unread.
func (f Facts) IstioctlRejectsUnknownMeshKeys() bool { return f.Minor <= 23 }

// RetiredHub reports whether a hub, or an image in it, is on hosting that Istio closes in December 2026.
func RetiredHub(hub string) bool {
	return strings.HasPrefix(hub+"/", "gcr.io/istio-release/") || strings.HasPrefix(hub+"/", "registry.istio.io/")
}

// GatewayKind says how istiod reads one Gateway API kind.
type GatewayKind struct {
	Kind  string `json:"kind"`
	Since int    `json:"since"`
	// Version is the API version that the CRD must serve.
	Version string `json:"version"`
	// Alpha is set where the kind is read only with PILOT_ENABLE_ALPHA_GATEWAY_API.
	Alpha bool `json:"alpha"`
	// Bundle is the oldest Gateway API release that will do, where that is known.
	Bundle string `json:"bundle"`
	// Enforced is set where istiod ignores a CRD whose bundle annotation is older, or missing.
	Enforced bool `json:"enforced"`
}

// MeshField is the history of one mesh config key. A minor is 0 for what has not happened.
type MeshField struct {
	// Path joins camelCase keys with dots, and passes through lists.
	Path       string `json:"path"`
	Added      int    `json:"added"`
	Deprecated int    `json:"deprecated"`
	// From Inert the key parses and does nothing. From Removed the parser does not know it.
	Inert       int    `json:"inert"`
	Removed     int    `json:"removed"`
	Replacement string `json:"replacement"`
}

// FieldState says what a version of Istio makes of a mesh config key.
type FieldState string

// The states.
const (
	FieldValid      FieldState = "valid"
	FieldNotYet     FieldState = "not yet known"
	FieldDeprecated FieldState = "deprecated"
	FieldInert      FieldState = "ignored"
	FieldRemoved    FieldState = "removed"
)

// At returns the key's state in a version, and the minor in which that changed or will.
func (f MeshField) At(v Version) (FieldState, int) {
	reached := func(minor int) bool { return minor != 0 && v.atLeast(minor, 0) }
	switch {
	case reached(f.Removed):
		return FieldRemoved, f.Removed
	case reached(f.Inert):
		return FieldInert, f.Inert
	case reached(f.Deprecated):
		return FieldDeprecated, f.Deprecated
	case f.Added != 0 && !reached(f.Added):
		return FieldNotYet, f.Added
	default:
		return FieldValid, f.Added
	}
}
