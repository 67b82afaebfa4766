package rules

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const (
	arrivingIstiod = "Deployment istio-system/istiod-" + newRev
	authzProvider  = "{extensionProviders: [{name: authz, envoyExtAuthzGrpc: {service: a, port: 9000}}]}"
	emptyOperator  = "spec: {}"
	// These are DefaultMeshConfig's, in Istio's pkg/config/mesh.
	builtInProviders = `extensionProviders: [{name: prometheus, prometheus: {}}, {name: stackdriver, stackdriver: {}},
  {name: envoy, envoyFileAccessLog: {path: /dev/stdout}}]`
	ownEnvoyProvider = "{extensionProviders: [{name: envoy, envoyFileAccessLog: {path: /var/log/access}}]}"
)

func injectorValues(text string) func(builder) {
	return configKey("istio-sidecar-injector-"+oldRev, "values", text)
}

var _ = cases("overlay-provider-lost",
	fires("in use", blocker, theOverlay+", AuthorizationPolicy shop/ext", meshConfig(authzProvider),
		istio(snapshot.AuthorizationPolicies.Resource, "shop/ext", "{action: CUSTOM, provider: {name: authz}}")).
		overlaid(emptyOperator),
	fires("the installed revision outranks the overlay", blocker, arrivingIstiod, meshConfig(authzProvider),
		installedWith("istio", "mesh", "{}")).overlaid("meshConfig: "+authzProvider),
	misses("kept", meshConfig(authzProvider)).overlaid("meshConfig: {extension_providers: [{name: authz}]}"),
	misses("from the profile", meshConfig("extensionProviders: [{name: otel}]")).overlaid("spec: {profile: demo}"),
	misses("of a dead kind", meshConfig("extensionProviders: [{name: old, opencensus: {port: 1}}]")).
		overlaid(emptyOperator),
	misses("no overlay", meshConfig(authzProvider)),
	misses("built in", meshConfig(builtInProviders)).overlaid(emptyOperator),
	misses("built in, and customised", meshConfig(ownEnvoyProvider)).overlaid(emptyOperator),
	fires("only like a built-in one", blocker, theOverlay,
		meshConfig("extensionProviders: [{name: metrics, prometheus: {}}]")).overlaid(emptyOperator),
)

var _ = cases("overlay-trust-changed",
	fires("another domain", blocker, theOverlay).overlaid("meshConfig: {trust_domain: corp}").
		saying("meshConfig.trustDomain"),
	fires("lost authority", blocker, theOverlay, injectorValues(`{"global": {"caAddress": "ca:443"}}`)).
		overlaid(emptyOperator),
	fires("another root", blocker, theOverlay, meshConfig("caCertificates: [{pem: a}]")).
		overlaid("meshConfig: {caCertificates: [{pem: b}]}"),
	misses("one more root", meshConfig("caCertificates: [{pem: a}]")).
		overlaid("meshConfig: {caCertificates: [{pem: b}, {pem: a}]}"),
	misses("the default, spelt out").overlaid("{meshConfig: {trustDomain: cluster.local}, "+
		"global: {pilotCertProvider: istiod}}"),
)

var withCNI = injectorValues(`{"pilot": {"cni": {"enabled": true}}}`)

var _ = cases("overlay-security-changed",
	fires("egress opens", blocker, theOverlay, meshConfig("outboundTrafficPolicy: {mode: REGISTRY_ONLY}")).
		overlaid(emptyOperator),
	fires("mTLS off", blocker, theOverlay).overlaid("meshConfig: {enableAutoMtls: false}"),
	fires("CNI off", blocker, arrivingIstiod, withCNI, installedWith("istio", "mesh", "{}")),
	misses("the installer keeps CNI on", withCNI, ambient("1.31.0")).overlaid(emptyOperator),
	misses("a default is dropped", meshConfig("outboundTrafficPolicy: {mode: ALLOW_ANY}")).overlaid(emptyOperator),
)

var _ = cases("overlay-setting-changed",
	fires("mesh", warning, theOverlay, meshConfig("accessLogFile: a")).overlaid("meshConfig: {accessLogFile: b}").
		saying("changes meshConfig.accessLogFile"),
	fires("variable", warning, theOverlay, istiodEnv("SOME_FLAG", "false")).overlaid(emptyOperator).
		saying("drops istiod variable SOME_FLAG"),
	fires("injector", warning, theOverlay,
		injectorValues(`{"sidecarInjectorWebhook": {"rewriteAppHTTPProbe": false}}`)).overlaid(emptyOperator),
	misses("spelt differently", meshConfig("connectTimeout: 60s"), istiodEnv("A", "true"),
		istiodEnv("PILOT_TRACE_SAMPLING", "5")).overlaid("{meshConfig: {connect_timeout: 1m}, env: {A: true}, "+
		"pilot: {traceSampling: 5.0}}"),
	misses("from the profile", istiodEnv("PILOT_ENABLE_AMBIENT", "true")).overlaid("spec: {profile: ambient}"),
	misses("from compatibilityVersion", istiodEnv("SOME_FLAG", "false"), values(`{"compatibilityVersion": "1.30"}`)).
		overlaid(`compatibilityVersion: "1.30"`),
	misses("an addition").overlaid("meshConfig: {accessLogFile: b}"),
	fires("a customised provider goes back", warning, theOverlay, meshConfig(ownEnvoyProvider)).
		overlaid(emptyOperator).saying("changes meshConfig.extensionProviders.envoy"),
	misses("a provider is customised").overlaid("meshConfig: "+ownEnvoyProvider),
	misses("built-in providers", meshConfig(builtInProviders)).overlaid(emptyOperator),
	misses("Istio's defaults, spelt out", meshConfig(`{proxyListenPort: 15001, ingressClass: istio, dnsRefreshRate: 60s,
  defaultServiceExportTo: ["*"], defaultConfig: {drainDuration: 45s, proxyAdminPort: 15000}}`)).
		overlaid(emptyOperator),
	fires("not the default", warning, theOverlay, meshConfig("defaultConfig: {drainDuration: 46s}")).
		overlaid(emptyOperator),
)

func TestLossBlocksWhereSettingsWereRecovered(t *testing.T) {
	const recovered = "spec: {meshConfig: {accessLogFile: a}}"
	installed := func(mesh string, changes ...func(builder)) func(builder) {
		return fires("", "", "",
			append(changes, meshConfig("accessLogFile: a"), installedWith("istio", "mesh", mesh))...).given
	}
	for name, c := range map[string]struct {
		scenario
		withFile bool
		want     string
	}{
		"all arrived": {scenario: scenario{overlay: recovered, given: installed("accessLogFile: a")}},
		"mesh config": {scenario: scenario{overlay: recovered, given: installed("{}")},
			want: "blocker: drops meshConfig.accessLogFile"},
		"variable": {
			scenario: scenario{overlay: recovered, given: installed("accessLogFile: a", istiodEnv("A", "1"))},
			want:     "blocker: drops istiod variable A",
		},
		"changed by --set": {
			scenario: scenario{overlay: "spec: {meshConfig: {accessLogFile: b}}", given: installed("accessLogFile: b")},
			want:     "warning: changes meshConfig.accessLogFile",
		},
		"left out of a file": {scenario: scenario{overlay: emptyOperator, given: installed("{}")}, withFile: true,
			want: "warning: drops meshConfig.accessLogFile"},
		"not yet installed": {scenario: scenario{overlay: emptyOperator, given: istiodEnv("A", "1")},
			want: "warning: drops istiod variable A"},
		"injector value": {want: "blocker: drops values.global.proxy.logLevel",
			scenario: scenario{
				overlay: recovered,
				given:   installed("accessLogFile: a", injectorValues(`{"global": {"proxy": {"logLevel": "debug"}}}`)),
			}},
	} {
		t.Run(name, func(t *testing.T) {
			in := c.input(t)
			in.Installed = true
			if !c.withFile {
				in.Recovered = scenario{overlay: recovered}.input(t).Overlay
			}
			report := Run(in)
			var got []string
			for _, f := range report.Findings {
				if _, rest, drifts := strings.Cut(f.Summary, "the new one "); drifts {
					what, _, _ := strings.Cut(rest, ". ")
					got = append(got, string(f.Severity)+": "+what)
				}
			}
			if strings.Join(got, "; ") != c.want ||
				precheck.LosesSettings(report) != strings.HasPrefix(c.want, "blocker") {
				t.Errorf("got %q and a loss: %t, want %q", got, precheck.LosesSettings(report), c.want)
			}
		})
	}
}

func TestDriftShowsNoValue(t *testing.T) {
	report := Run(scenario{
		overlay: "{env: {TOKEN: hunter3}, meshConfig: {connectTimeout: hunter4}}", given: istiodEnv("TOKEN", "hunter2"),
	}.input(t))
	if text := fmt.Sprint(report); !strings.Contains(text, "TOKEN") || !strings.Contains(text, "connectTimeout") ||
		strings.Contains(text, "hunter") {
		t.Error(text)
	}
}

var _ = cases("overlay-tag-pinned",
	fires("old", blocker, theOverlay).overlaid("spec: {tag: 1.31.0}"),
	fires("whole image", blocker, theOverlay).overlaid("pilot: {image: example.com/pilot:1.31.0}"),
	fires("no version", warning, theOverlay).overlaid("global: {tag: latest}"),
	fires("today's istiod digest", blocker, theOverlay, byDigest).
		overlaid("pilot: {image: mirror.example/pilot@sha256:01}").saying("runs today"),
	fires("today's proxy digest", blocker, theOverlay, byDigest).
		overlaid("global: {proxy: {image: example.com/proxyv2@sha256:02}}").saying("runs today"),
	fires("another digest", warning, theOverlay, byDigest).overlaid("pilot: {image: example.com/pilot@sha256:03}"),
	misses("the target's").overlaid("{global: {tag: 1.32.0-distroless}, pilot: {image: pilot}}"),
)

func byDigest(b builder) {
	meshtest.Edit(b, snapshot.Deployments, system, "istiod-"+oldRev, func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Containers[0].Image = "example.com/pilot@sha256:01"
	})
	b.Deployment("shop", "web", meshtest.PodAnnotations("sidecar.istio.io/proxyImage=example.com/proxyv2@sha256:02"))
}

var mirrored = injectorValues(`{"global": {"hub": "example.com/istio", "variant": "distroless"}}`)

var _ = cases("overlay-hub-changed",
	fires("mirror lost", warning, theOverlay, mirrored).overlaid(emptyOperator),
	misses("closing, which another rule blocks").overlaid("spec: {hub: gcr.io/istio-release}"),
	misses("mirror kept", mirrored).overlaid("spec: {hub: example.com/istio}"),
	misses("the default moves", injectorValues(`{"global": {"hub": "registry.istio.io/release"}}`)).
		overlaid(emptyOperator),
)

var _ = cases("overlay-variant-changed",
	fires("lost", warning, theOverlay, mirrored).overlaid(emptyOperator),
	fires("twice", warning, theOverlay, mirrored).overlaid("global: {tag: 1.32.0-distroless, variant: distroless}").
		saying("names no image"),
	misses("in the tag", mirrored).overlaid("global: {tag: 1.32.0-distroless}"),
	misses("from the profile", mirrored).overlaid("profile: ambient"),
)

var _ = cases("overlay-revision-mismatch",
	fires("istiod", blocker, arrivingIstiod, func(b builder) { b.Revision(newRev, "1.31.0") }).saying("the target is"),
	fires("injector", blocker, arrivingIstiod,
		installedWith("istio-sidecar-injector", "values", `{"global": {"tag": "1.31.0"}}`)).saying("injects"),
	ruleCase{name: "name", want: blocker, objects: "Deployment istio-system/istiod-1-30", says: "its name",
		scenario: scenario{revision: "1-30", given: func(b builder) { b.Revision("1-30", "1.32.0") }}},
	misses("agreed", installedWith("istio-sidecar-injector", "values", `{"global": {"tag": "1.32.0-distroless"}}`)),
)

var _ = cases("overlay-not-for-istiod",
	fires("a gateway's values", warning, theOverlay).overlaid("{service: {type: NodePort}, replicaCount: 2}").
		saying("has no service,"),
	misses("istiod's").overlaid("{pilot: {replicaCount: 2}, replicaCount: 2, meshConfig: {}}"),
	misses("an IstioOperator").overlaid(emptyOperator),
)
