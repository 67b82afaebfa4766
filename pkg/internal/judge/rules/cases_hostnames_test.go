package rules

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// claimedIn adds ServiceEntry NAMESPACE/e, made in the given year.
func claimedIn(namespace, host string, year int, exportTo string) func(builder) {
	return manifests(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: ServiceEntry,
  metadata: {namespace: %s, name: e, creationTimestamp: "%d-01-01T00:00:00Z"}, spec: {hosts: [%s], exportTo: [%s]}}`,
		namespace, year, host, exportTo))
}

func dbServiceExportedTo(exportTo string) func(builder) {
	return manifests("{apiVersion: v1, kind: Service, metadata: {namespace: stock, name: db, " +
		"annotations: {networking.istio.io/exportTo: '" + exportTo + "'}}}")
}

func routeOnDB(namespace string) func(builder) {
	return istio(snapshot.HTTPRoutes.Resource, namespace+"/r",
		"{parentRefs: [{group: '', kind: Service, namespace: stock, name: db}]}")
}

const (
	dbFullName = "db.stock.svc.cluster.local"
	twoClaims  = "ServiceEntry a/e, ServiceEntry b/e"
)

var (
	narrowSidecar = istio(snapshot.Sidecars.Resource, "shop/default", "{egress: [{hosts: ['./*']}]}")
	routedToX     = istio(snapshot.VirtualServices.Resource, "shop/v",
		"{hosts: [v], tcp: [{route: [{destination: {host: x.test}}]}]}")
)

var _ = cases("unified-sidecar-scope",
	fires("two entries", warning, "ServiceEntry a/e, ServiceEntry shop/e", claimedIn("a", "x.test", 2020, ""),
		claimedIn("shop", "x.test", 2021, "'.'")),
	fires("entry and Service", warning, "ServiceEntry shop/e, Service stock/db",
		claimedIn("shop", dbFullName, 2020, ""), dbServiceExportedTo("*")),
	fires("routes", warning, "HTTPRoute shop/r, HTTPRoute stock/r", routeOnDB("shop"), routeOnDB("stock"),
		narrowSidecar),
	fires("held back", note, twoClaims, claimedIn("a", "x.test", 2020, ""), claimedIn("b", "x.test", 2021, ""),
		values(`{"compatibilityVersion": "1.23"}`)),
	misses("routes without a Sidecar", routeOnDB("shop"), routeOnDB("stock")),
	misses("private entries", claimedIn("stock", "x.test", 2020, "'.'"), claimedIn("shop", "x.test", 2021, "'.'")),
	misses("private by default", claimedIn("stock", "x.test", 2020, ""), claimedIn("shop", "x.test", 2021, ""),
		meshConfig("defaultServiceExportTo: ['.']")),
	misses("private Service", claimedIn("shop", dbFullName, 2020, "'.'"), dbServiceExportedTo(".")),
)

var _ = cases("service-namespace-choice",
	fires("older entry sorts last", warning, twoClaims, claimedIn("a", "x.test", 2021, ""),
		claimedIn("b", "x.test", 2020, ""), narrowSidecar, routedToX),
	fires("same age", warning, twoClaims, claimedIn("a", "x.test", 2020, ""), claimedIn("b", "x.test", 2020, ""),
		narrowSidecar, routedToX),
	fires("no Sidecar", note, twoClaims, claimedIn("a", "x.test", 2021, ""), claimedIn("b", "x.test", 2020, ""),
		routedToX),
	fires("Service sorts last", warning, "ServiceEntry a/e, Service stock/db", claimedIn("a", dbFullName, 2020, ""),
		dbServiceExportedTo("*"), narrowSidecar,
		istio(snapshot.VirtualServices.Resource, "stock/v",
			"{hosts: [v], http: [{route: [{destination: {host: db}}]}]}")),
	misses("older entry sorts first", claimedIn("a", "x.test", 2020, ""), claimedIn("b", "x.test", 2021, ""),
		narrowSidecar, routedToX),
	misses("Service sorts first", claimedIn("z", dbFullName, 2020, ""), dbServiceExportedTo("*")),
	misses("the only client has its own", claimedIn("a", "x.test", 2021, "shop"),
		claimedIn("shop", "x.test", 2020, "'.'"), narrowSidecar, routedToX),
)
