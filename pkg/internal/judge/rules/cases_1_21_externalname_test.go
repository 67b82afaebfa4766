package rules

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"

const (
	autoSNIFlag            = "ENABLE_AUTO_SNI"
	externalNameFlag       = "ENABLE_EXTERNAL_NAME_ALIAS"
	inboundPassthroughFlag = "PILOT_ENABLE_INBOUND_PASSTHROUGH"
	oldestFirstFlag        = "PERSIST_OLDEST_FIRST_HEURISTIC_FOR_VIRTUAL_SERVICE_HOST_MATCHING"
	verifyAtClientFlag     = "VERIFY_CERTIFICATE_AT_CLIENT"
)

const theAlias = "Service shop/db"

func aliasOf(target string) func(builder) {
	return manifests("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: db}, " +
		"spec: {type: ExternalName, externalName: " + target + "}}")
}

func ruleFor(name, host string) func(builder) {
	return istio(snapshot.DestinationRules.Resource, name, "{host: '"+host+"'}")
}

func routed(spec string) func(builder) {
	return istio(snapshot.VirtualServices.Resource, "shop/v", spec)
}

var (
	dbAlias = aliasOf("db.example.com")
	dbRule  = ruleFor("shop/d", "db")
	dbEntry = istio(snapshot.ServiceEntries.Resource, "shop/e",
		"{hosts: [db.example.com], ports: [{number: 80, name: http}]}")
	routeToDB  = routed("{hosts: [x.org], http: [{route: [{destination: {host: db, port: {number: 80}}}]}]}")
	aliasesOff = istiodEnv(externalNameFlag, "false")
)

const (
	aliasAndRule  = "DestinationRule shop/d, " + theAlias
	aliasAndRoute = theAlias + ", VirtualService shop/v"
)

func aliasSpellings() []ruleCase {
	var list []ruleCase
	for _, host := range []string{
		"db.shop", "db.shop.svc", "db.shop.svc.cluster.local", "db.shop.svc.corp.example", "DB.shop.svc.cluster.local.",
	} {
		list = append(list,
			fires(host, blocker, theAlias+", DestinationRule stock/d, VirtualService stock/v", dbAlias,
				ruleFor("stock/d", host),
				istio(snapshot.VirtualServices.Resource, "stock/v", "{hosts: ['"+host+"']}")))
	}
	for _, host := range []string{
		"db", "db.stock.svc.cluster.local", "db.shop.example.com", "db.example.com", "*.stock.svc.cluster.local", "*",
	} {
		list = append(list, fires("not "+host, note, theAlias, dbAlias, ruleFor("stock/d", host)))
	}
	return list
}

var _ = cases("externalname-alias", aliasSpellings()...)

var _ = cases("externalname-alias",
	fires("short name", blocker, aliasAndRule, dbAlias, dbRule),
	fires("wildcard", warning, aliasAndRule, dbAlias, ruleFor("shop/d", "*.shop.svc.cluster.local")),
	fires("route to an unknown target", blocker, aliasAndRoute, dbAlias, routeToDB),
	fires("route to a known target", note, aliasAndRoute, dbAlias, dbEntry, routeToDB),
	fires("harmless route is named too", blocker, aliasAndRule+", VirtualService shop/v", dbAlias, dbEntry, routeToDB,
		dbRule),
	fires("port that the target lacks", blocker, aliasAndRoute, dbAlias, dbEntry,
		routed("{tcp: [{route: [{destination: {host: db, port: {number: 81}}}]}]}")),
	fires("TLS route", blocker, aliasAndRoute, dbAlias, routed("{tls: [{route: [{destination: {host: db}}]}]}")),
	fires("mirror", blocker, aliasAndRoute, dbAlias, routed("{http: [{mirror: {host: db}}]}")),
	fires("route to a Service", note, aliasAndRoute, aliasOf("real.stock.svc.cluster.local"), routeToDB,
		manifests("{apiVersion: v1, kind: Service, metadata: {namespace: stock, name: real}, "+
			"spec: {ports: [{port: 80}]}}")),
	fires("host on a gateway", note, aliasAndRoute, dbAlias, routed("{hosts: [db], gateways: [edge]}")),
	fires("HTTPRoute", blocker, "HTTPRoute shop/h, "+theAlias, dbAlias,
		istio(snapshot.HTTPRoutes.Resource, "shop/h",
			"{parentRefs: [{kind: Service, name: web}], rules: [{backendRefs: [{name: db, port: 80}]}]}")),
	fires("held back", note, aliasAndRule, dbAlias, dbRule, aliasesOff),
	misses("opted in", dbAlias, dbRule, istiodEnv(externalNameFlag, "true")),
	misses("ordinary Service", dbRule,
		manifests("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: db}}")),
)

var _ = cases("externalname-announced",
	fires("announced", note, aliasAndRule, dbAlias, dbRule),
	fires("turned on", blocker, aliasAndRule, dbAlias, dbRule).overlaid("pilot: {env: {"+externalNameFlag+": true}}"),
	misses("the change is crossed too", dbAlias, dbRule).across("1.19.0", "1.21.0"),
	misses("no alias", dbRule),
)

var _ = cases("compat-1-20-removed",
	fires("with a blocker behind it", blocker, oldIstiod+", "+aliasAndRule, aliasesOff, dbAlias, dbRule),
	fires("the older rule names the objects", blocker, oldIstiod, aliasesOff, dbAlias, dbRule).
		across("1.20.0", "1.24.0"),
	fires("nothing behind it", warning, oldIstiod, istiodEnv(oldestFirstFlag, "true")),
	fires("public TLS", warning, oldIstiod+", DestinationRule shop/d", istiodEnv(verifyAtClientFlag, "false"),
		originates("x.org", "mode: SIMPLE")),
	misses("at its default", istiodEnv(externalNameFlag, "true"), dbAlias, dbRule),
)

var _ = cases("auto-sni-flag-removed",
	fires("off", warning, oldIstiod+", DestinationRule shop/d", istiodEnv(autoSNIFlag, "false"),
		originates("x.org", "mode: SIMPLE")),
	misses("never off", originates("x.org", "mode: SIMPLE")),
)

var _ = cases("masked-change-surfaces",
	misses("left to compat-1-20-removed", aliasesOff).across("1.23.0", "1.24.0"),
	misses("left to inbound-passthrough-flag", istiodEnv(inboundPassthroughFlag, "false")).across("1.20.0", "1.21.0"),
	fires("its own rule is silent", warning, "Deployment shop/web", bootstrapAgent).across("1.20.0", "1.21.0"),
)
