package rules

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"

const theEdge = "Gateway edge/edge"

func edgeIn(namespaceLabels ...string) func(builder) {
	return func(b builder) { b.Namespace("edge", namespaceLabels...).KubeGateway("edge", "edge") }
}

var _ = cases("gateway-no-owner",
	fires("no default tag", blocker, theEdge, func(b builder) {
		b.Remove(snapshot.ValidatingWebhooks.Resource, "", "istiod-default-validator")
	}, onlyValidator, edgeIn()),
	fires("tag on a missing revision", blocker, theEdge, edgeIn("istio.io/rev=stable"), func(b builder) {
		b.Tag("stable", "gone")
	}),
	misses("default tag", edgeIn()),
	fires("validator, before it counts", blocker, theEdge, onlyValidator, edgeIn()).across("1.23.6", "1.24.3"),
	fires("validator, for the source only", blocker, theEdge, onlyValidator, edgeIn()).across("1.25.5", "1.26.3"),
	misses("validator", onlyValidator, edgeIn()).across("1.25.5", "1.26.4"),
)

func onlyValidator(b builder) {
	b.Remove(snapshot.MutatingWebhooks.Resource, "", "istio-revision-tag-default").
		Remove(snapshot.Services.Resource, "istio-system", "istiod-revision-tag-default")
}

func labelledEdgeIn(namespaceLabels ...string) func(builder) {
	return func(b builder) {
		b.Namespace("edge", namespaceLabels...).KubeGateway("edge", "edge", "istio.io/rev="+oldRev)
	}
}

func plainIstiod(b builder) { b.Revision("default", "1.31.0") }

var _ = cases("gateway-two-owners",
	fires("unlabelled", blocker, theEdge, edgeIn(), plainIstiod),
	misses("labelled", edgeIn("istio.io/rev=stable"), plainIstiod),
)

var _ = cases("gateway-empty-config",
	fires("first", blocker, theEdge, edgeIn()).across("1.24.3", "1.25.5").saying("No patch of 1.24"),
	fires("last of 1.29", blocker, theEdge, edgeIn()).across("1.29.4", "1.30.2").saying("to 1.29.5 or later"),
	fires("last of 1.30", blocker, theEdge, edgeIn()).across("1.30.1", "1.32.0").saying("to 1.30.2 or later"),
	misses("before", edgeIn()).across("1.23.6", "1.24.2"),
	misses("its label can go", labelledEdgeIn()).across("1.23.6", "1.24.2"),
	fires("on the way back", warning, theEdge, edgeIn()).across("1.24.2", "1.25.5").saying("No patch of 1.25"),
	fires("back into it", warning, theEdge, edgeIn()).across("1.29.5", "1.30.1").saying("Go to 1.30.2"),
	fires("its label must change", blocker, theEdge, labelledEdgeIn("istio.io/rev=other")).across("1.24.2", "1.25.5"),
	fires("labelled and injected", blocker, theEdge, labelledEdgeIn()).across("1.16.7", "1.17.8"),
	misses("fixed in 1.29", edgeIn()).across("1.29.5", "1.30.2"),
	misses("fixed in 1.30", edgeIn()).across("1.30.2", "1.32.0"),
	misses("no gateway").across("1.30.1", "1.32.0"),
)

const edgeParent = "{parentRef: {name: edge, namespace: edge}}"

var _ = cases("listenerset-split",
	fires("split", warning, "ListenerSet shop/more",
		func(b builder) { b.Revision(newRev, "1.32.0").Tag("stable", newRev) },
		edgeIn(), istio(snapshot.ListenerSets.Resource, "shop/more", edgeParent)),
	fires("could split", note, "ListenerSet shop/more", edgeIn(),
		istio(snapshot.ListenerSets.Resource, "shop/more", edgeParent)),
	misses("together", edgeIn(), istio(snapshot.ListenerSets.Resource, "edge/more", edgeParent)),
)

func labelledRoute(revision, parent string) func(builder) {
	return manifests(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute,
  metadata: {namespace: edge, name: web, labels: {istio.io/rev: ` + revision + `}}, spec: {parentRefs: [{name: ` +
		parent + `}]}}`)
}

var _ = cases("route-pinned-to-revision",
	fires("old", blocker, "HTTPRoute edge/web", edgeIn(), labelledRoute(oldRev, "edge")),
	misses("new", edgeIn(), labelledRoute(newRev, "edge")),
	misses("not Istio's", edgeIn(), labelledRoute(oldRev, "other")),
)
