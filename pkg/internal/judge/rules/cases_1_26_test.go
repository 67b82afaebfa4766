package rules

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func ztunnelCalledMesh(release string) func(builder) {
	return func(b builder) {
		ztunnelOfRelease(release)(b)
		renamed := snapshot.DaemonSets.Get(b.Snapshot(), system, "ztunnel").DeepCopy()
		renamed.Name = "mesh"
		b.Remove(snapshot.DaemonSets.Resource, system, "ztunnel").Put(snapshot.DaemonSets.Resource, renamed)
	}
}

var _ = cases("ztunnel-name-reverted",
	fires("named after its release", blocker, "DaemonSet istio-system/mesh", ztunnelCalledMesh("mesh")),
	fires("pinned in the overlay", note, "DaemonSet istio-system/mesh", ztunnelCalledMesh("mesh")).
		overlaid("ztunnel: {resourceName: mesh}"),
	misses("pinned in its release", ztunnelCalledMesh("other")),
	misses("called ztunnel", ztunnelOfRelease("ztunnel")),
)

var _ = cases("tracing-providers-ending",
	fires("Lightstep", note, oldMesh, meshConfig("extensionProviders: [{name: a, lightstep: {port: 1}}]")),
	fires("OpenCensus", note, oldMesh, meshConfig("extensionProviders: [{name: a, opencensus: {port: 1}}]")),
	misses("only by name", meshConfig("extensionProviders: [{name: lightstep, opentelemetry: {port: 1}}]")),
)

func cniOnHostNetwork(b builder) {
	ambient("1.25.0")(b)
	meshtest.Edit(b, snapshot.DaemonSets, system, "istio-cni-node", func(d *appsv1.DaemonSet) {
		d.Spec.Template.Spec.HostNetwork = true
	})
}

var _ = cases("cni-no-host-network",
	fires("on the host network", note, cniSetRef, cniOnHostNetwork),
	misses("staying there", cniOnHostNetwork).overlaid("cni: {ambient: {shareHostNetworkNamespace: true}}"),
	misses("on the pod network", ambient("1.25.0")),
)
