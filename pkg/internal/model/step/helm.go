package step

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// HelmOp is what is done to a Helm release.
type HelmOp int

// The operations.
const (
	HelmUpgrade HelmOp = iota
	HelmRollback
	HelmUninstall
)

// Helm changes a release by running helm.
type Helm struct {
	mesh.ReleaseName
	Op HelmOp
	// Chart names the target version's chart. Where it is empty, the release keeps its own.
	Chart string
	// Version is that of the chart that an upgrade ends with.
	Version release.Version
	// Values replace the release's.
	Values *overlay.Overlay
	// Number is the one that a rollback goes to, or that an upgrade to a new chart starts from.
	Number int
	// Changes are what an upgrade to a new chart asks of the release's files.
	Changes []Field
}

// HelmUndo is the number that a gateway's or node agent's release had before it was upgraded.
type HelmUndo struct {
	mesh.ReleaseName
	Number  int     `json:"number"`
	Changes []Field `json:"changes,omitempty"`
}

// HelmRun tells the record that a step makes Helm write from anyone else's.
type HelmRun struct {
	mesh.ReleaseName
	Digest string `json:"digest"`
}

// Writes names only Helm's record of the release.
func (h Helm) Writes() []Write {
	return []Write{{Verb: "update", Ref: Ref{Object: api.Object{Kind: "Secret", Namespace: h.Namespace}}}}
}

func (h Helm) Undo() Undo {
	if h.Op == HelmUninstall {
		return Undo{}
	}
	return Undo{HelmRuns: []HelmRun{h.Run()}}
}

// Run digests what Helm's own record of the step will hold.
func (h Helm) Run() HelmRun {
	content := fmt.Appendf(nil, "rollback to %d", h.Number)
	if h.Op == HelmUpgrade {
		content = fmt.Appendf(nil, "%s\n%s", h.Version, bytes.TrimPrefix(h.Values.YAML(), []byte("{}\n")))
	}
	return HelmRun{h.ReleaseName, fmt.Sprintf("%x", sha256.Sum256(content))}
}
