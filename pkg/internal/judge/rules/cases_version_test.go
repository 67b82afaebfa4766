package rules

import (
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func kube(version string) func(builder) { return func(b builder) { b.KubeVersion(version) } }

func proxyImage(image string) func(builder) {
	return func(b builder) {
		b.Deployment("shop", "web", meshtest.PodAnnotations("sidecar.istio.io/proxyImage="+image))
	}
}

var _ = cases("target-unknown",
	ruleCase{name: "newer than the data", scenario: scenario{to: "1.99.0"}, want: blocker, says: "1.99.0"},
	ruleCase{name: "another major", scenario: scenario{to: "2.32.0"}, want: blocker},
	ruleCase{name: "a later patch", scenario: scenario{to: "1.32.9"}},
)

var _ = cases("kubernetes-range",
	ruleCase{
		name: "below the floor of 1.32", scenario: given(kube("v1.32.4-eks-1")), want: blocker, says: "1.33 to 1.37",
	},
	ruleCase{
		name: "only tested", scenario: scenario{from: "1.30.0", to: "1.31.0", given: kube("v1.29.1")}, want: warning,
		says: "tested",
	},
	ruleCase{
		name: "below tested", scenario: scenario{from: "1.30.0", to: "1.31.0", given: kube("v1.26.1")}, want: blocker,
	},
	ruleCase{name: "above the ceiling", scenario: given(kube("v1.38.0")), want: warning, says: "newer"},
	ruleCase{name: "at the floor", scenario: given(kube("v1.33.0+k3s1"))},
)

var _ = cases("minor-skip",
	ruleCase{
		name: "five minors", scenario: scenario{from: "1.27.3"}, want: blocker, says: "1.27 -> 1.29 -> 1.31 -> 1.32",
	},
	ruleCase{
		name: "with Kubernetes upgrades", want: blocker,
		says:     "1.27 -> (Kubernetes 1.31) -> 1.29 -> (Kubernetes 1.32) -> 1.31 -> (Kubernetes 1.33) -> 1.32",
		scenario: scenario{from: "1.27.3", given: func(b builder) { b.KubeVersion("v1.30.2") }},
	},
	ruleCase{name: "three minors", scenario: scenario{from: "1.29.0"}, want: blocker},
	ruleCase{name: "two minors", scenario: scenario{from: "1.30.0"}, want: note, says: "skips 1.31"},
	ruleCase{name: "one minor"},
)

var _ = cases("revision-name",
	ruleCase{name: "dots", scenario: scenario{revision: "1.32.0"}, want: blocker, says: "1-32-0"},
	ruleCase{name: "too long for a Service", scenario: scenario{revision: strings.Repeat("a", 57)}, want: blocker},
	ruleCase{name: "a tag's", scenario: scenario{revision: "stable"}, want: blocker, says: "tag"},
	ruleCase{name: "that of an install without one", want: blocker, says: "tag", scenario: scenario{
		revision: "default", given: func(b builder) { b.Revision("default", "1.31.0") },
	}},
	ruleCase{name: "a word", scenario: scenario{revision: "canary"}},
)

var _ = cases("proxy-skew",
	ruleCase{
		name: "two behind", scenario: given(proxyImage("hub/proxyv2:1.29.2-distroless")), want: note,
		objects: "Deployment shop/web",
	},
	ruleCase{
		name: "ahead", scenario: given(proxyImage("hub/proxyv2:1.32.0")), want: note, objects: "Deployment shop/web",
	},
	ruleCase{name: "one behind", scenario: given(proxyImage("hub/proxyv2:1.30.0"))},
)
