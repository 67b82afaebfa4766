// Package multicluster holds the rules about what stands outside the cluster: the mesh's other clusters, and machines.
package multicluster

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	installGuide = "https://istio.io/latest/docs/setup/install/multicluster/"
	rootsGuide   = "https://istio.io/latest/docs/tasks/security/cert-management/plugin-ca-cert/"
)

// Rules are all the rules of this package.
var Rules = []precheck.Rule{
	{
		ID: "cluster-not-given", Severity: api.SeverityNote, Source: installGuide,
		Summary: "The mesh has these clusters too. They are not checked, " +
			"and no revision is removed while they may use it.",
		Fix: "Name their contexts with --contexts. If one was named, it could not be read or told from a namesake.",
		Match: func(c *precheck.Check) {
			for _, name := range c.Place().NotGiven {
				c.Found(clusters.Ref(name))
			}
		},
	},
	{
		ID: "peer-roots-differ", Severity: api.SeverityBlocker, Source: rootsGuide,
		Summary: "istiod watches a cluster of this name, but the one given trusts none of the same roots, " +
			"so mutual TLS between them fails.",
		Fix: "Give both a common root in Secret cacerts, or leave that context out if it is another mesh's.",
		Match: func(c *precheck.Check) {
			for _, stranger := range c.Place().Strangers {
				c.Found(clusters.Ref(stranger.Name))
			}
		},
	},
	{
		ID: "overlay-roots-changed", Severity: api.SeverityBlocker, Source: rootsGuide,
		Summary: "The new istiod lacks a root of trust that the old one has, as their webhooks' CA bundles show. " +
			"Moved workloads would fail mutual TLS with the rest.",
		Fix:   "Have both read the same Secret cacerts, then restart the new istiod.",
		Match: rootsChanged,
	},
	{
		ID: precheck.MachineNotMoved, Severity: api.SeverityWarning,
		Source: "https://istio.io/latest/docs/setup/install/virtual-machine/",
		Summary: "The plugin moves no virtual machine. " +
			"These hold up finalize until they are connected to the new revision.",
		Fix:   "After canary, " + clusters.HowToMove("REVISION", "VERSION") + ".",
		Match: machinesNotMoved,
	},
}

func rootsChanged(c *precheck.Check) {
	from, to := c.FromIfSeen(), c.MeshAsRead().Revision(c.ToRevision)
	roots := func(r *mesh.Revision) sets.Set[string] {
		if r == nil || r.Injector == nil {
			return nil
		}
		return sets.New(clusters.Fingerprints(r.Injector.Webhooks[0].ClientConfig.CABundle)...)
	}
	// A webhook without a bundle admits no pod, which the proof of its revision finds.
	if after := roots(to); after.Len() > 0 && !after.IsSuperset(roots(from)) {
		c.Found(to.Ref())
	}
}

func machinesNotMoved(c *precheck.Check) {
	if !c.Snapshot.Manifests {
		c.Sees(snapshot.WorkloadEntries.Resource, snapshot.WorkloadGroups.Resource)
	}
	old := mesh.Default
	if from := c.FromIfSeen(); from != nil {
		old = from.Name
	}
	for _, machine := range clusters.Machines(c.MeshAsRead(), c.Proxies()) {
		if clusters.Behind(machine, old) != "" {
			c.Report(precheck.Hit{
				Objects: []api.Object{machine.Object},
				Fix:     fmt.Sprintf("After canary, %s.", clusters.HowToMove(c.ToRevision, c.To.String())),
			})
		}
	}
}
