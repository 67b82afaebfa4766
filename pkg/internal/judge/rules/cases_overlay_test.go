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
)

func injectorValues(text string) func(builder) {
	return configKey("istio-sidecar-injector-"+oldRev, "values", text)
}

var _ = cases("overlay-provider-lost",
	overlaid(fires("in use", blocker, theOverlay+", AuthorizationPolicy shop/ext", meshConfig(authzProvider),
		istio(snapshot.AuthorizationPolicies.Resource, "shop/ext", "{action: CUSTOM, provider: {name: authz}}")), emptyOperator),
	overlaid(fires("the installed revision outranks the overlay", blocker, arrivingIstiod, meshConfig(authzProvider), installedWith("istio", "mesh", "{}")), "meshConfig: "+authzProvider),
	overlaid(misses("kept", meshConfig(authzProvider)), "meshConfig: {extension_providers: [{name: authz}]}"),
	overlaid(misses("from the profile", meshConfig("extensionProviders: [{name: otel}]")), "spec: {profile: demo}"),
	overlaid(misses("of a dead kind", meshConfig("extensionProviders: [{name: old, opencensus: {port: 1}}]")), emptyOperator),
	misses("no overlay", meshConfig(authzProvider)),
)

var _ = cases("overlay-trust-changed",
	worded(overlaid(fires("another domain", blocker, theOverlay), "meshConfig: {trust_domain: corp}"), "meshConfig.trustDomain"),
	overlaid(fires("lost authority", blocker, theOverlay, injectorValues(`{"global": {"caAddress": "ca:443"}}`)), emptyOperator),
	overlaid(fires("another root", blocker, theOverlay, meshConfig("caCertificates: [{pem: a}]")), "meshConfig: {caCertificates: [{pem: b}]}"),
	overlaid(misses("one more root", meshConfig("caCertificates: [{pem: a}]")), "meshConfig: {caCertificates: [{pem: b}, {pem: a}]}"),
	overlaid(misses("the default, spelt out"), "{meshConfig: {trustDomain: cluster.local}, global: {pilotCertProvider: istiod}}"),
)

var withCNI = injectorValues(`{"pilot": {"cni": {"enabled": true}}}`)

var _ = cases("overlay-security-changed",
	overlaid(fires("egress opens", blocker, theOverlay, meshConfig("outboundTrafficPolicy: {mode: REGISTRY_ONLY}")), emptyOperator),
	overlaid(fires("mTLS off", blocker, theOverlay), "meshConfig: {enableAutoMtls: false}"),
	fires("CNI off", blocker, arrivingIstiod, withCNI, installedWith("istio", "mesh", "{}")),
	overlaid(misses("the installer keeps CNI on", withCNI, ambient("1.31.0")), emptyOperator),
	overlaid(misses("a default is dropped", meshConfig("outboundTrafficPolicy: {mode: ALLOW_ANY}")), emptyOperator),
)

var _ = cases("overlay-setting-changed",
	worded(overlaid(fires("mesh", warning, theOverlay, meshConfig("accessLogFile: a")), "meshConfig: {accessLogFile: b}"), "changes meshConfig.accessLogFile"),
	worded(overlaid(fires("variable", warning, theOverlay, istiodEnv("SOME_FLAG", "false")), emptyOperator), "drops istiod variable SOME_FLAG"),
	overlaid(fires("injector", warning, theOverlay, injectorValues(`{"sidecarInjectorWebhook": {"rewriteAppHTTPProbe": false}}`)), emptyOperator),
	overlaid(misses("spelt differently", meshConfig("connectTimeout: 60s"), istiodEnv("A", "true"), istiodEnv("PILOT_TRACE_SAMPLING", "5")),
		"{meshConfig: {connect_timeout: 1m}, env: {A: true}, pilot: {traceSampling: 5.0}}"),
	overlaid(misses("from the profile", istiodEnv("PILOT_ENABLE_AMBIENT", "true")), "spec: {profile: ambient}"),
	overlaid(misses("from compatibilityVersion", istiodEnv("SOME_FLAG", "false"), values(`{"compatibilityVersion": "1.30"}`)), `compatibilityVersion: "1.30"`),
	overlaid(misses("an addition"), "meshConfig: {accessLogFile: b}"),
)

func TestLossBlocksWhereSettingsWereRecovered(t *testing.T) {
	const recovered = "spec: {meshConfig: {accessLogFile: a}}"
	installed := func(mesh string, changes ...func(builder)) func(builder) {
		return fires("", "", "", append(changes, meshConfig("accessLogFile: a"), installedWith("istio", "mesh", mesh))...).given
	}
	for name, c := range map[string]struct {
		scenario
		withFile bool
		want     string
	}{
		"all arrived":        {scenario: scenario{overlay: recovered, given: installed("accessLogFile: a")}},
		"mesh config":        {scenario: scenario{overlay: recovered, given: installed("{}")}, want: "blocker: drops meshConfig.accessLogFile"},
		"variable":           {scenario: scenario{overlay: recovered, given: installed("accessLogFile: a", istiodEnv("A", "1"))}, want: "blocker: drops istiod variable A"},
		"changed by --set":   {scenario: scenario{overlay: "spec: {meshConfig: {accessLogFile: b}}", given: installed("accessLogFile: b")}, want: "warning: changes meshConfig.accessLogFile"},
		"left out of a file": {scenario: scenario{overlay: emptyOperator, given: installed("{}")}, withFile: true, want: "warning: drops meshConfig.accessLogFile"},
		"not yet installed":  {scenario: scenario{overlay: emptyOperator, given: istiodEnv("A", "1")}, want: "warning: drops istiod variable A"},
		"injector value": {want: "blocker: drops values.global.proxy.logLevel",
			scenario: scenario{overlay: recovered, given: installed("accessLogFile: a", injectorValues(`{"global": {"proxy": {"logLevel": "debug"}}}`))}},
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
			if strings.Join(got, "; ") != c.want || precheck.LosesSettings(report) != strings.HasPrefix(c.want, "blocker") {
				t.Errorf("got %q and a loss: %t, want %q", got, precheck.LosesSettings(report), c.want)
			}
		})
	}
}

func TestDriftShowsNoValue(t *testing.T) {
	report := Run(scenario{overlay: "{env: {TOKEN: hunter3}, meshConfig: {connectTimeout: hunter4}}", given: istiodEnv("TOKEN", "hunter2")}.input(t))
	if text := fmt.Sprint(report); !strings.Contains(text, "TOKEN") || !strings.Contains(text, "connectTimeout") || strings.Contains(text, "hunter") {
		t.Error(text)
	}
}

var _ = cases("overlay-tag-pinned",
	overlaid(fires("old", blocker, theOverlay), "spec: {tag: 1.31.0}"),
	overlaid(fires("whole image", blocker, theOverlay), "pilot: {image: example.com/pilot:1.31.0}"),
	overlaid(fires("no version", warning, theOverlay), "global: {tag: latest}"),
	worded(overlaid(fires("today's istiod digest", blocker, theOverlay, byDigest), "pilot: {image: mirror.example/pilot@sha256:01}"), "runs today"),
	worded(overlaid(fires("today's proxy digest", blocker, theOverlay, byDigest), "global: {proxy: {image: example.com/proxyv2@sha256:02}}"), "runs today"),
	overlaid(fires("another digest", warning, theOverlay, byDigest), "pilot: {image: example.com/pilot@sha256:03}"),
	overlaid(misses("the target's"), "{global: {tag: 1.32.0-distroless}, pilot: {image: pilot}}"),
)

func byDigest(b builder) {
	meshtest.Edit(b, snapshot.Deployments, system, "istiod-"+oldRev, func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Containers[0].Image = "example.com/pilot@sha256:01"
	})
	b.Deployment("shop", "web", meshtest.PodAnnotations("sidecar.istio.io/proxyImage=example.com/proxyv2@sha256:02"))
}

var mirrored = injectorValues(`{"global": {"hub": "example.com/istio", "variant": "distroless"}}`)

var _ = cases("overlay-hub-changed",
	overlaid(fires("mirror lost", warning, theOverlay, mirrored), emptyOperator),
	worded(overlaid(fires("closing", warning, theOverlay), "spec: {hub: gcr.io/istio-release}"), "closing"),
	overlaid(misses("mirror kept", mirrored), "spec: {hub: example.com/istio}"),
	overlaid(misses("the default moves", injectorValues(`{"global": {"hub": "registry.istio.io/release"}}`)), emptyOperator),
)

var _ = cases("overlay-variant-changed",
	overlaid(fires("lost", warning, theOverlay, mirrored), emptyOperator),
	worded(overlaid(fires("twice", warning, theOverlay, mirrored), "global: {tag: 1.32.0-distroless, variant: distroless}"), "names no image"),
	overlaid(misses("in the tag", mirrored), "global: {tag: 1.32.0-distroless}"),
	overlaid(misses("from the profile", mirrored), "profile: ambient"),
)

var _ = cases("overlay-revision-mismatch",
	worded(fires("istiod", blocker, arrivingIstiod, func(b builder) { b.Revision(newRev, "1.31.0") }), "the target is"),
	worded(fires("injector", blocker, arrivingIstiod, installedWith("istio-sidecar-injector", "values", `{"global": {"tag": "1.31.0"}}`)), "injects"),
	ruleCase{name: "name", want: blocker, objects: "Deployment istio-system/istiod-1-30", says: "its name",
		scenario: scenario{revision: "1-30", given: func(b builder) { b.Revision("1-30", "1.32.0") }}},
	misses("agreed", installedWith("istio-sidecar-injector", "values", `{"global": {"tag": "1.32.0-distroless"}}`)),
)
