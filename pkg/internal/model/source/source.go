// Package source holds the changes that an upgrade asks of the files that the mesh is deployed from.
// Its JSON form is part of the journal.
package source

import (
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// The kinds of source that are no object of the cluster.
const (
	ReleaseKind  = "Release"
	OperatorKind = "IstioOperator"
)

// The fields of a release. An IstioOperator's Version is that of istioctl.
var (
	Name     = step.Path{"name"}
	Version  = step.Path{"version"}
	Revision = Values("revision")
	Tags     = Values("revisionTags")
)

// Values leads to one of a release's values.
func Values(keys ...string) step.Path { return slices.Concat(step.Path{"values"}, keys) }

// Change is the change to one release, IstioOperator or object.
type Change struct {
	step.Ref
	Action api.SourceAction `json:"action"`
	// Chart is a release's, by its published name.
	Chart string `json:"chart,omitempty"`
	// Installs, if set, tells an istiod release by its revision in place of its name.
	// For a release to add, it is that of the one to copy, and Fields say how the copy differs.
	Installs string `json:"installs,omitempty"`
	// Awaited is set where the cluster gets the change from Git.
	Awaited bool    `json:"awaited,omitempty"`
	Fields  []Field `json:"fields,omitempty"`
}

// Field is the change to one value. An empty value means that the key is not set.
type Field struct {
	Path   step.Path  `json:"path"`
	Before step.Value `json:"before,omitempty"`
	After  step.Value `json:"after,omitempty"`
	// Hidden values could be credentials, so they are neither shown nor stored.
	Hidden bool `json:"hidden,omitempty"`
	// Back is set where it undoes a change that was listed earlier.
	Back bool `json:"back,omitempty"`
}

// Reversed returns the edit that undoes this one.
func (c Change) Reversed() Change {
	c.Fields = slices.Clone(c.Fields)
	for i, field := range c.Fields {
		c.Fields[i].Before, c.Fields[i].After, c.Fields[i].Back = field.After, field.Before, !field.Back
	}
	return c
}
