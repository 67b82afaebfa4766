package installer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func TestCheckControlPlane(t *testing.T) {
	istiod := func(namespace, image string) string {
		return fmt.Sprintf("---\n# empty\n---\n{kind: Deployment, metadata: {name: istiod, namespace: %s}, "+
			"spec: {template: {spec: {containers: [{name: discovery, image: %q}]}}}}\n---\n", namespace, image)
	}
	good := istiod("mesh", "istio/pilot:1.32.0-distroless")
	for _, c := range []struct{ manifest, want string }{
		{good, ""},
		{"", "no istiod"},
		{istiod("mesh", "istio/pilot:1.31.0"), "--set tag=1.32.0"},
		{istiod("mesh", "istio/pilot:latest"), "--set tag=1.32.0"},
		{istiod("mesh", "hub.example:5000/pilot@sha256:0a"), ""},
		{istiod("mesh", "istio/pilot:1.31.0@sha256:0a"), "--set tag=1.32.0"},
		{istiod("else", "istio/pilot:1.32.0"), "outside Istio's namespace"},
		{good + "{kind: DaemonSet, metadata: {name: ztunnel}}", "DaemonSet ztunnel"},
		{good + "{kind: MutatingWebhookConfiguration, metadata: {name: tag, labels: {istio.io/tag: prod}}}",
			"Configuration tag"},
		{good + "{kind: Service, metadata: {name: gw, labels: {operator.istio.io/component: IngressGateways}}}",
			"Service gw"},
	} {
		objects, err := parseManifest([]byte(c.manifest))
		must(t, err)
		if err := checkControlPlane(objects, "mesh", release.Version{Major: 1, Minor: 32}, false); c.want == "" {
			must(t, err)
		} else {
			wantError(t, err, c.want)
		}
	}
}
