package kubesim

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// Trouble is what is wrong with a workload's pods.
type Trouble struct {
	// Unready pods of each template never become ready.
	Unready int
	// Refused is ByPolicy where no pod is admitted, and ByQuota where none is beyond those that the workload wants.
	Refused step.Cause
	// Failing is the status, such as 503 or 0, with which half of the requests end.
	Failing string
	// Slow is the number of ticks that a pod takes to become ready.
	Slow                      int
	RejectsConfig, CrashLoops bool
	// Risky and Unpreviewable say what a preview of the move finds.
	Risky, Unpreviewable bool
}

// AnyRevision is for trouble that does not depend on the proxy.
const AnyRevision = "*"

// All is more pods than any workload has.
const All = 1000

type subject struct{ namespace, name, revision string }

// SetTrouble replaces the trouble that a workload has on a revision.
func (c *Cluster) SetTrouble(workload api.Object, revision string, trouble Trouble) {
	key := subject{workload.Namespace, workload.Name, revision}
	if c.troubles[key], c.quiet = trouble, false; trouble == (Trouble{}) {
		delete(c.troubles, key)
	}
}

// Trouble returns the trouble that a workload has on a revision, or else on any.
func (c *Cluster) Trouble(workload api.Object, revision string) Trouble {
	if trouble, set := c.troubles[subject{workload.Namespace, workload.Name, revision}]; set {
		return trouble
	}
	return c.troubles[subject{workload.Namespace, workload.Name, AnyRevision}]
}

// Heal ends all trouble, that of istiod and the gates too.
func (c *Cluster) Heal() {
	clear(c.troubles)
	clear(c.Unsynced)
	clear(c.Lost)
	c.Blind, c.Unreachable, c.quiet = "", false, false
	c.Settle()
}

// SetIstiod lets a revision's istiod die, or come back.
func (c *Cluster) SetIstiod(revision string, up bool) {
	trouble := Trouble{Unready: All}
	if up {
		trouble = Trouble{}
	}
	c.Host().SetTrouble(istiodOf(revision), AnyRevision, trouble)
	c.Host().Tick()
}

func istiodOf(revision string) api.Object {
	return api.Object{Kind: "Deployment", Namespace: meshtest.IstioNamespace, Name: mesh.Suffixed("istiod", revision)}
}
