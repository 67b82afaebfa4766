package rules

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func validator(entry, policy, client string) scenario {
	return given(manifests(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1,
  kind: ValidatingWebhookConfiguration,
  metadata: {name: leftover}, webhooks: [{name: %s, failurePolicy: %s, clientConfig: %s}]}`, entry, policy, client)))
}

// unrevisioned adds an install without a revision, whose injector is live beside the default tag.
func unrevisioned(b builder) { b.Revision("default", meshtest.OldVersion) }

const goneService = "{service: {namespace: istio-system, name: istiod}}"

var _ = cases("webhook-dead",
	ruleCase{name: "no Service", scenario: validator("validation.istio.io", "Fail", goneService), want: blocker,
		objects: "ValidatingWebhookConfiguration leftover", says: "does not exist"},
	ruleCase{
		name: "failure ignored", scenario: validator("validation.istio.io", "Ignore", goneService), want: note,
		objects: "ValidatingWebhookConfiguration leftover",
	},
	ruleCase{name: "no ready istiod", want: blocker, says: "no ready pod",
		objects: "ValidatingWebhookConfiguration istio-validator-x-istio-system, " +
			"MutatingWebhookConfiguration istio-sidecar-injector-x",
		scenario: given(func(b builder) {
			b.Revision("x", "1.30.0").Deployment(system, "istiod-x", meshtest.Replicas(0))
		})},
	ruleCase{name: "another product's", scenario: validator("webhook.example.com", "Fail", goneService)},
	ruleCase{name: "by URL", scenario: validator("validation.istio.io", "Fail", "{url: 'https://istiod.example.com'}")},
	ruleCase{name: "Services unseen", scenario: given(func(b builder) { b.Unseen(snapshot.Services.Resource) })},
	ruleCase{name: "pods unseen", scenario: given(func(b builder) { b.Unseen(snapshot.Pods.Resource) })},
	ruleCase{name: "parked", scenario: given(func(b builder) {
		unrevisioned(b)
		b.Tag("default", oldRev).Remove(snapshot.Services.Resource, system, "istiod").
			Remove(snapshot.ValidatingWebhooks.Resource, "", "istio-validator-istio-system")
	})},
)

var _ = cases("injectors-overlap",
	ruleCase{
		name: "revived", scenario: given(unrevisioned), want: blocker, objects: "Namespace payments",
		says: "istio-revision-tag-default and istio-sidecar-injector",
	},
	ruleCase{name: "by pod label", want: blocker, objects: "Deployment plain/solo", scenario: given(func(b builder) {
		unrevisioned(b.Namespace("payments").Namespace("plain").
			Deployment("plain", "solo", meshtest.PodLabels("sidecar.istio.io/inject=true")))
	})},
	ruleCase{name: "promote stopped before parking", want: note, objects: "Namespace payments",
		scenario: given(func(b builder) {
			unrevisioned(b.Revision(newRev, meshtest.NewVersion).Tag("default", newRev))
		})},
	ruleCase{name: "parked", scenario: given(func(b builder) { unrevisioned(b); b.Tag("default", "default") })},
)
