package precheck

import (
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

// Check is one rule's view of an upgrade. It notes what the rule reads, so that a rule that rests on
// something unseen never counts as passed. Rules therefore reach the mesh only through it.
type Check struct {
	Snapshot        *snapshot.Snapshot
	FromVersion, To release.Version
	ToRevision      string
	IstioNamespace  string
	Catalog         release.Catalog
	Support         support.Catalog
	// Overlay is nil if there is none, and once the installed revision is judged in its place.
	Overlay *overlay.Overlay

	in    Input
	Rule  Rule
	rules []Rule
	hits  []Hit
	gaps  map[gap]bool
	// deletedFlag is a variable that the rule must take for unset.
	deletedFlag string
	advised     bool
}

// gap is something that a rule could not look at.
type gap struct{ what, why, fix string }

func newCheck(in Input, rule Rule, rules []Rule) *Check {
	c := &Check{
		FromVersion: in.FromVersion, To: in.To, ToRevision: in.ToRevision, IstioNamespace: in.Mesh.IstioNamespace,
		Catalog: in.Catalog, Support: in.Support, in: in, Rule: rule, rules: rules, gaps: map[gap]bool{},
	}
	if !c.judgesInstalled() {
		c.Overlay = in.Overlay
	}
	c.Snapshot = in.Mesh.Snapshot.Observed(func(r *snapshot.Resource) { c.reads(r) })
	return c
}

// judgesInstalled reports whether the install is over, so that only what the new revision runs counts.
func (c *Check) judgesInstalled() bool {
	return c.in.Installed && c.in.Mesh.Revision(c.ToRevision) != nil
}

// Report records a hit.
func (c *Check) Report(hit Hit) { c.hits = append(c.hits, hit) }

// Found records a hit in the rule's own words.
func (c *Check) Found(objects ...api.Object) { c.Report(Hit{Objects: objects}) }

// HasHits reports whether the rule has found anything so far.
func (c *Check) HasHits() bool { return len(c.hits) > 0 }

// Advise lists the rule among the advisories, for a cluster that has no object which could show the change.
func (c *Check) Advise() { c.advised = true }

// CannotSee records that the rule lacks something. What is a noun phrase, and fix a sentence.
func (c *Check) CannotSee(what, fix string) { c.gaps[gap{what: what, fix: fix}] = true }

// Sees reports whether the kinds were all read. A rule must ask before it concludes that an object is missing.
func (c *Check) Sees(kinds ...*snapshot.Resource) bool {
	all := true
	for _, r := range kinds {
		if reason := c.Snapshot.Unseen(r); reason != "" {
			// Without the kind's own name in it, one reason fits many kinds.
			why := strings.Replace(reason, "list "+r.String(), "list them", 1)
			c.gaps[gap{r.String(), why, "Get permission to list those kinds, or add them to the snapshot."}] = true
			all = false
		}
	}
	return all
}

// reads notes that a rule goes through the objects of some kinds. Manifests are judged as they are.
func (c *Check) reads(kinds ...*snapshot.Resource) {
	if !c.Snapshot.Manifests {
		c.Sees(kinds...)
	}
}

// KnowsFromVersion reports whether FromVersion holds a version.
func (c *Check) KnowsFromVersion() bool {
	if !c.FromVersion.Known() {
		c.CannotSee("the running Istio version", "Pass the running version with --from.")
	}
	return c.FromVersion.Known()
}

// From returns the revision being left, or nil.
func (c *Check) From() *mesh.Revision {
	if c.in.From == nil && c.Sees(snapshot.Deployments.Resource) {
		c.CannotSee("the running control plane", "Add the istiod Deployment to the snapshot.")
	}
	return c.in.From
}

// FromIfSeen is From for a rule that has an answer without it.
func (c *Check) FromIfSeen() *mesh.Revision { return c.in.From }

// MeshAsRead returns the mesh without noting what is read. It is for a rule that has an answer without those objects.
func (c *Check) MeshAsRead() *mesh.Mesh { return c.in.Mesh }

// Place says where the cluster stands among others.
func (c *Check) Place() clusters.Place { return c.in.Place }

// RemoteOverlay returns what a remote's own part of the new revision is to be installed with, or nil.
func (c *Check) RemoteOverlay() *overlay.Overlay { return c.in.RemoteOverlay }

// Proxies returns those that are known to be connected without a pod.
func (c *Check) Proxies() []clusters.Proxy { return c.in.Proxies }

// Revision returns an installed revision, or nil.
func (c *Check) Revision(name string) *mesh.Revision {
	c.reads(snapshot.Deployments.Resource)
	return c.in.Mesh.Revision(name)
}

// Tag returns a tag, or nil.
func (c *Check) Tag(name string) *mesh.Tag {
	c.reads(snapshot.MutatingWebhooks.Resource)
	return c.in.Mesh.Tag(name)
}

// Routing says who injects what.
func (c *Check) Routing() *mesh.Routing {
	c.reads(snapshot.Namespaces.Resource, snapshot.MutatingWebhooks.Resource)
	return c.in.Mesh.Routing
}

// Workloads returns every workload, in the mesh or not.
func (c *Check) Workloads() []*mesh.Workload {
	c.reads(snapshot.Pods.Resource, snapshot.Deployments.Resource, snapshot.StatefulSets.Resource,
		snapshot.DaemonSets.Resource, snapshot.Jobs.Resource, snapshot.CronJobs.Resource, snapshot.Rollouts.Resource)
	return c.in.Mesh.Workloads
}

// Meshed returns the workloads that have a proxy, or would get one at their next restart.
func (c *Check) Meshed() []*mesh.Workload {
	c.Routing()
	return slices.DeleteFunc(slices.Clone(c.Workloads()), func(w *mesh.Workload) bool { return !w.HasProxy() })
}

// KubeGateways returns the Gateway API gateways and waypoints that Istio serves.
func (c *Check) KubeGateways() []*mesh.KubeGateway {
	c.reads(snapshot.KubeGateways.Resource)
	return c.in.Mesh.Gateways
}

// HasReadyPod reports whether a pod with all the given labels serves in the namespace.
func (c *Check) HasReadyPod(namespace string, labels map[string]string) bool {
	c.Sees(snapshot.Pods.Resource)
	return slices.ContainsFunc(c.in.Mesh.Select(namespace, labels), mesh.Ready)
}
