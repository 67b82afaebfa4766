package xds

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

const (
	injectTimeout  = 30 * time.Second
	injectAttempts = 3
	maxReview      = 16 << 20
)

// refusal is an istiod's no to a pod or an object.
type refusal struct{ problem *Error }

func (r refusal) Error() string { return r.problem.Error() }
func (r refusal) Unwrap() error { return r.problem }

// admit asks a webhook of this istiod about the creation of an object.
func (d *istiod) admit(
	ctx context.Context, address string, kind metav1.GroupVersionKind, namespace string, object []byte,
) (answer *admissionv1.AdmissionResponse, err error) {
	review, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: previewName, Namespace: namespace, Operation: admissionv1.Create, DryRun: ptr.To(true),
			Kind: kind, Object: runtime.RawExtension{Raw: object},
		},
	})
	if err != nil {
		return nil, err
	}
	err = d.ask(func() (err error) { answer, err = d.review(ctx, address, review); return err })
	return answer, err
}

// grounds returns why a webhook said no, as one line without credentials.
func grounds(answer *admissionv1.AdmissionResponse) string {
	return redact.Text(strings.Join(strings.Fields(ptr.Deref(answer.Result, metav1.Status{}).Message), " "))
}

// inject returns the pod as this revision would admit it. The API server takes no part, so no label need point here.
func (d *istiod) inject(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	original, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	answer, err := d.admit(
		ctx,
		d.injectURL,
		metav1.GroupVersionKind{Version: "v1", Kind: "Pod"},
		pod.Namespace,
		original,
	)
	if err != nil {
		return nil, err
	}
	if !answer.Allowed {
		return nil, refusal{&Error{
			fmt.Sprintf("revision %s refuses to inject it: %s", d.Name, grounds(answer)),
			"mend the pod template, or that revision's injection templates",
		}}
	}
	injected, err := patched(original, answer.Patch)
	if err != nil {
		return nil, fmt.Errorf("the injection patch of revision %s: %w", d.Name, err)
	}
	if proxy := mesh.Proxy(&injected.Spec); proxy == nil || proxy.Image == "auto" {
		return nil, refusal{&Error{
			"revision " + d.Name + " would give it no proxy",
			"check that revision's injection policy, and the pod's " + mesh.InjectLabel,
		}}
	}
	return injected, nil
}

func (d *istiod) review(ctx context.Context, address string, body []byte) (*admissionv1.AdmissionResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, injectTimeout)
	defer cancel()
	var status int
	var data []byte
	var err error
	for range injectAttempts {
		if status, data, err = d.post(ctx, address, body); err == nil || ctx.Err() != nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errLost, err)
	}
	var review admissionv1.AdmissionReview
	if status != http.StatusOK || json.Unmarshal(data, &review) != nil || review.Response == nil {
		return nil, fmt.Errorf("its webhook gave no review, with status %d", status)
	}
	return review.Response, nil
}

func (d *istiod) post(ctx context.Context, address string, body []byte) (status int, data []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := d.injector.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	data, err = io.ReadAll(io.LimitReader(response.Body, maxReview))
	return response.StatusCode, data, err
}

func patched(pod, patch []byte) (*corev1.Pod, error) {
	if len(patch) > 0 {
		operations, err := jsonpatch.DecodePatch(patch)
		if err != nil {
			return nil, err
		}
		if pod, err = operations.Apply(pod); err != nil {
			return nil, err
		}
	}
	result := &corev1.Pod{}
	return result, json.Unmarshal(pod, result)
}
