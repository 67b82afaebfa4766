package live

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

const (
	// admissionLag is how long the API server and istiod get to catch up with a changed webhook or label.
	admissionLag = 10 * time.Second
	// restartLag is how long an istiod gets to come back before it counts as down.
	restartLag     = 30 * time.Second
	admissionRetry = 250 * time.Millisecond
	dryRunsAtOnce  = 8
)

// dryRunPod sends a pod through the whole admission chain, and checks its proxy.
func (d *Driver) dryRunPod(ctx context.Context, probe step.Probe) (*step.Refusal, error) {
	pod, err := d.Cluster.DryRunPod(ctx, probe.Namespace, probe.Template)
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil, nil // Its namespace is gone.
	} else if err != nil {
		return refused(probe.Workload, "a new pod would be rejected", err, "sidecar-injector.istio.io")
	}
	refusal := &step.Refusal{Object: probe.Workload, Cause: step.ByIstio}
	switch proxy, got := mesh.Proxy(&pod.Spec), mesh.RevisionOf(pod); {
	case proxy == nil:
		refusal.Reason = "a new pod would get no sidecar"
	case proxy.Image == "auto":
		refusal.Reason = "a new pod would keep the placeholder image auto"
	case got != probe.Revision:
		refusal.Reason = fmt.Sprintf("a new pod would get revision %s, not %s", got, probe.Revision)
	default:
		return nil, nil
	}
	return refusal, nil
}

// refused tells an answer of the API server's from a failure to ask it.
func refused(object api.Object, what string, err error, webhook string) (*step.Refusal, error) {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return nil, err
	}
	message, cause := status.Status().Message, step.ByPolicy
	if strings.Contains(message, webhook) {
		cause = step.ByIstio
	} else if strings.Contains(message, "exceeded quota") {
		cause = step.ByQuota
	}
	return &step.Refusal{Object: object, Cause: cause, Reason: what + ": " + message}, nil
}

// allowingLag tries again, up to a deadline, what Istio refuses.
func allowingLag(
	ctx context.Context, deadline time.Time, try func() (*step.Refusal, error),
) (last *step.Refusal, err error) {
	err = wait.PollUntilContextCancel(ctx, admissionRetry, true, func(context.Context) (_ bool, err error) {
		last, err = try()
		return last == nil || last.Cause != step.ByIstio || time.Now().After(deadline), err
	})
	return last, err
}

func (d *Driver) dryRunPods(ctx context.Context, probes []step.Probe, lag time.Duration) ([]step.Refusal, error) {
	deadline := time.Now().Add(min(lag, d.Timeout))
	answers := make([]*step.Refusal, len(probes))
	var group errgroup.Group
	group.SetLimit(dryRunsAtOnce)
	for i, probe := range probes {
		group.Go(func() (err error) {
			answers[i], err = allowingLag(ctx, deadline, func() (*step.Refusal, error) {
				return d.dryRunPod(ctx, probe)
			})
			return err
		})
	}
	err := group.Wait()
	return present(answers...), err
}

func present(answers ...*step.Refusal) (refusals []step.Refusal) {
	for _, answer := range answers {
		if answer != nil {
			refusals = append(refusals, *answer)
		}
	}
	return refusals
}

func (d *Driver) verify(ctx context.Context, proof step.VerifyRevision) ([]step.Refusal, error) {
	down, err := allowingLag(ctx, time.Now().Add(min(restartLag, d.Timeout)), func() (*step.Refusal, error) {
		pods, err := gate.ReadyIstiods(ctx, d.Host(), d.IstioNamespace, proof.Revision)
		// Without its primary, a remote has only the pods below to show.
		if err != nil || len(pods) > 0 || d.place.Remote && d.place.Primary == nil {
			return nil, err
		}
		istiod := api.Object{
			Kind: "Deployment", Namespace: d.IstioNamespace, Name: mesh.Suffixed("istiod", proof.Revision),
		}
		return &step.Refusal{Object: istiod, Cause: step.ByIstio, Reason: "it has no ready pod"}, nil
	})
	if down != nil || err != nil {
		return present(down), err
	}
	refusals, err := d.dryRunPods(ctx, proof.Probes, restartLag)
	if err != nil || proof.ValidateIn == "" {
		return refusals, err
	}
	invalid, err := allowingLag(ctx, time.Now().Add(min(admissionLag, d.Timeout)), func() (*step.Refusal, error) {
		return d.validates(ctx, proof.ValidateIn)
	})
	return append(refusals, present(invalid)...), err
}

// validates shows that good config is accepted, and that istiod rejects config which the CRD's schema lets through.
func (d *Driver) validates(ctx context.Context, namespace string) (*step.Refusal, error) {
	const webhook, host = "validation.istio.io", "meshupgrade.invalid"
	validator := api.Object{Kind: "ValidatingWebhookConfiguration", Name: mesh.DefaultValidator}
	probe := func(spec map[string]any) error {
		spec["hosts"] = []any{host}
		return d.Cluster.DryRunCreate(ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "networking.istio.io/v1beta1", "kind": "VirtualService",
			"metadata": map[string]any{"namespace": namespace, "name": "meshupgrade-probe"}, "spec": spec,
		}})
	}
	route := map[string]any{"route": []any{map[string]any{"destination": map[string]any{"host": host}}}}
	if err := probe(map[string]any{"http": []any{route}}); err != nil {
		return refused(validator, "valid Istio config is rejected", err, webhook)
	}
	switch err := probe(map[string]any{}); {
	case err == nil:
		const reason = "a VirtualService without routes is accepted, so nothing validates Istio config"
		return &step.Refusal{Object: validator, Cause: step.ByIstio, Reason: reason}, nil
	case strings.Contains(err.Error(), webhook+`" denied`):
		return nil, nil
	default:
		return refused(validator, "invalid Istio config does not reach istiod", err, webhook)
	}
}
