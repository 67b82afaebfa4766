// Package api holds the documents that kubectl meshupgrade prints with -o json and -o yaml.
// Fields are added over time, and never renamed or removed.
package api

import "cmp"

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
}

// String gives "Deployment shop/web" or "Namespace shop".
func (o Object) String() string {
	if o.Namespace == "" {
		return o.Kind + " " + o.Name
	}
	return o.Kind + " " + o.Namespace + "/" + o.Name
}

// Compare orders objects by namespace, kind and name.
func (o Object) Compare(other Object) int {
	return cmp.Or(cmp.Compare(o.Namespace, other.Namespace), cmp.Compare(o.Kind, other.Kind),
		cmp.Compare(o.Name, other.Name))
}

// VersionReport is the output of version.
type VersionReport struct {
	TypeMeta
	Version string `json:"version"`
	// NewestIstio is the last Istio minor that this build has facts about.
	NewestIstio string `json:"newestIstio"`
}
