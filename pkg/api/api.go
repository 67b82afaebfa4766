// Package api holds the documents that kubectl meshupgrade prints with -o json and -o yaml.
// Fields are added over time, and never renamed or removed.
package api

import (
	"cmp"
	"fmt"
)

// Version is the apiVersion of every document.
const Version = "meshupgrade/v1"

// Exit codes of every command.
const (
	ExitOK          = 0
	ExitError       = 1
	ExitBlocked     = 3
	ExitGateFailed  = 4
	ExitNeedsPerson = 5
	ExitInterrupted = 130
)

// TypeMeta says which document this is.
type TypeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// Type returns the header of a document of the given kind.
func Type(kind string) TypeMeta { return TypeMeta{APIVersion: Version, Kind: kind} }

// Object names a Kubernetes object. Namespace is empty for a cluster-scoped one.
type Object struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// File and Line say where a finding's object is written, if precheck has read it from manifests.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// BuiltBy is the Kustomize folder that changes its spec from what is written there.
	BuiltBy string `json:"builtBy,omitempty"`
}

// String gives "Deployment shop/web", "Namespace shop" or "Namespace shop (shop.yaml:3)".
func (o Object) String() string {
	text := o.Kind + " " + o.Name
	if o.Namespace != "" {
		text = o.Kind + " " + o.Namespace + "/" + o.Name
	}
	switch {
	case o.BuiltBy != "":
		return fmt.Sprintf("%s (%s:%d via %s)", text, o.File, o.Line, o.BuiltBy)
	case o.File != "":
		return fmt.Sprintf("%s (%s:%d)", text, o.File, o.Line)
	}
	return text
}

// Compare orders objects by namespace, kind, name and place.
func (o Object) Compare(other Object) int {
	return cmp.Or(cmp.Compare(o.Namespace, other.Namespace), cmp.Compare(o.Kind, other.Kind),
		cmp.Compare(o.Name, other.Name), cmp.Compare(o.File, other.File), cmp.Compare(o.Line, other.Line),
		cmp.Compare(o.BuiltBy, other.BuiltBy))
}

// VersionReport is the output of version.
type VersionReport struct {
	TypeMeta
	Version string `json:"version"`
	// NewestIstio is the last Istio minor that this build has facts about.
	NewestIstio string `json:"newestIstio"`
}
