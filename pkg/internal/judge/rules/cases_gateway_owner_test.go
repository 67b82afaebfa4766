package rules

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"

const theEdge = "Gateway edge/edge"

func edgeIn(namespaceLabels ...string) func(builder) {
	return func(b builder) { b.Namespace("edge", namespaceLabels...).KubeGateway("edge", "edge") }
}

var _ = cases("gateway-no-owner",
	fires("no default tag", blocker, theEdge, func(b builder) {
		b.Remove(snapshot.MutatingWebhooks.Resource, "", "istio-revision-tag-default").
			Remove(snapshot.ValidatingWebhooks.Resource, "", "istiod-default-validator")
	}, edgeIn()),
	fires("tag on a missing revision", blocker, theEdge, edgeIn("istio.io/rev=stable"), func(b builder) {
		b.Tag("stable", "gone")
	}),
	misses("default tag", edgeIn()),
)

func plainIstiod(b builder) { b.Revision("default", "1.31.0") }

var _ = cases("gateway-two-owners",
	fires("unlabelled", blocker, theEdge, edgeIn(), plainIstiod),
	misses("labelled", edgeIn("istio.io/rev=stable"), plainIstiod),
)

var _ = cases("gateway-empty-config",
	fires("first", blocker, theEdge, edgeIn()).across("1.26.0", "1.27.0"),
	fires("last of 1.29", blocker, theEdge, edgeIn()).across("1.29.4", "1.30.2"),
	fires("last of 1.30", blocker, theEdge, edgeIn()).across("1.30.1", "1.32.0"),
	misses("before", edgeIn()).across("1.25.5", "1.26.0"),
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
