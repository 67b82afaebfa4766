package precheck

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/api"

// Validation is what the target's own validator and CRDs say of the Istio objects.
type Validation struct {
	Refusals []Refusal
	Err      error
}

// Refusal is an object that the target refuses.
type Refusal struct {
	Object api.Object
	// Reasons hold no credential.
	Reasons []string
	// Stored is set where a cluster has accepted the object once.
	Stored bool
}

// Validation is for a rule that only runs where there is one.
func (c *Check) Validation() Validation { return *c.in.Validation }
