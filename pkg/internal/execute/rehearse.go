package execute

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

const (
	// admissionLag is how long the API server and istiod get to catch up with a changed webhook or label.
	admissionLag   = 10 * time.Second
	admissionRetry = 250 * time.Millisecond
)

// refusal is the error of a dry run that the cluster answered, but not as it should.
type refusal struct {
	reason string
	// foreign is set where something other than Istio rejected the object, which says nothing about Istio.
	foreign bool
}

func (r *refusal) Error() string { return r.reason }

// admit creates a pod as a dry run, through the whole admission chain, and checks its proxy.
func (r *run) admit(ctx context.Context, namespace string, template *corev1.PodTemplateSpec, revision string) error {
	return r.allowingLag(ctx, func() error {
		pod, err := r.Cluster.DryRunPod(ctx, namespace, template)
		if err != nil {
			return refused("a new pod would be rejected", err, "sidecar-injector.istio.io")
		}
		switch proxy, got := mesh.Proxy(&pod.Spec), mesh.RevisionOf(pod); {
		case proxy == nil:
			return &refusal{reason: "a new pod would get no sidecar"}
		case proxy.Image == "auto":
			return &refusal{reason: "a new pod would keep the placeholder image auto"}
		case got != revision:
			return &refusal{reason: fmt.Sprintf("a new pod would get revision %s, not %s", got, revision)}
		}
		return nil
	})
}

func refused(what string, err error, webhook string) error {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return err
	}
	return &refusal{reason: what + ": " + status.Status().Message, foreign: !strings.Contains(status.Status().Message, webhook)}
}

func (r *run) allowingLag(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(min(admissionLag, r.Timeout))
	for {
		err := try()
		var refusal *refusal
		if !errors.As(err, &refusal) || refusal.foreign || time.Now().After(deadline) {
			return err
		}
		if err := sleep(ctx, admissionRetry); err != nil {
			return err
		}
	}
}

func (r *run) rehearse(ctx context.Context, move plan.Move) error {
	err := r.admit(ctx, move.Namespace, move.Rehearsal, move.Revision)
	var refusal *refusal
	if errors.As(err, &refusal) {
		return &shortfall{reason: "not restarted, because " + refusal.reason, fix: "fix that, then run the command again"}
	}
	return err
}

func (r *run) prove(ctx context.Context, proof plan.Prove) error {
	var broken, unproven []api.Problem
	note := func(object api.Object, err error) error {
		var refusal *refusal
		if !errors.As(err, &refusal) {
			return err
		}
		problem := api.Problem{Object: object, Reason: refusal.reason, Fix: "check " + mesh.Suffixed("istiod", proof.Revision) + " and its webhooks"}
		if refusal.foreign {
			problem.Fix = "let this dry run through, then run the command again"
			unproven = append(unproven, problem)
		} else {
			broken = append(broken, problem)
		}
		return nil
	}
	for _, probe := range proof.Probes {
		if err := note(api.Object{Kind: "Namespace", Name: probe.Namespace}, r.admit(ctx, probe.Namespace, probe.Template, proof.Revision)); err != nil {
			return err
		}
	}
	if len(unproven) < len(proof.Probes) || r.back {
		// One admitted pod is proof enough, and doubt does not stop a rollback.
		unproven = nil
	}
	if proof.ValidateIn != "" {
		validator := api.Object{Kind: "ValidatingWebhookConfiguration", Name: mesh.DefaultValidator}
		if err := note(validator, r.allowingLag(ctx, func() error { return r.validates(ctx, proof.ValidateIn) })); err != nil {
			return err
		}
	}
	switch removed := r.Journal.Record.Phase == api.PhaseFinalizing; {
	case len(broken) > 0 && !removed:
		return &Stop{api.OutcomeBlocked, "Revision " + proof.Revision + " does not work as it must.", broken}
	case len(broken)+len(unproven) > 0:
		return &Stop{api.OutcomeNeedsPerson, "Revision " + proof.Revision + " could not be shown to work.", append(broken, unproven...)}
	}
	return nil
}

// validates shows that good config is accepted, and that istiod rejects config which the CRD's schema lets through.
func (r *run) validates(ctx context.Context, namespace string) error {
	const webhook = "validation.istio.io"
	probe := func(spec map[string]any) error {
		spec["hosts"] = []any{"meshupgrade.invalid"}
		return r.Cluster.DryRunCreate(ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "networking.istio.io/v1beta1", "kind": "VirtualService",
			"metadata": map[string]any{"namespace": namespace, "name": "meshupgrade-probe"}, "spec": spec,
		}})
	}
	route := map[string]any{"route": []any{map[string]any{"destination": map[string]any{"host": "meshupgrade.invalid"}}}}
	if err := probe(map[string]any{"http": []any{route}}); err != nil {
		return refused("valid Istio config is rejected", err, webhook)
	}
	err := probe(map[string]any{})
	switch {
	case err == nil:
		return &refusal{reason: "a VirtualService without routes is accepted, so nothing validates Istio config"}
	case strings.Contains(err.Error(), webhook+`" denied`):
		return nil
	}
	return refused("invalid Istio config does not reach istiod", err, webhook)
}
