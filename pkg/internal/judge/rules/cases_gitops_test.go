package rules

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"

var _ = cases(precheck.GitOpsOwned,
	fires("a namespace of the mesh", note, "Namespace shop", func(b builder) {
		b.Namespace("shop", "istio.io/rev=stable", "kustomize.toolkit.fluxcd.io/name=apps")
	}),
	misses("a namespace outside it", func(b builder) { b.Namespace("other", "kustomize.toolkit.fluxcd.io/name=apps") }),
	misses("a label that any chart sets", func(b builder) {
		b.Namespace("shop", "istio.io/rev=stable", "app.kubernetes.io/instance=shop")
	}),
)
