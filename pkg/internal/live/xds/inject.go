package xds

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

const (
	injectTimeout  = 30 * time.Second
	injectAttempts = 3
	maxReview      = 16 << 20
)

// inject returns the pod as this revision would admit it. The API server takes no part, so no label need point here.
func (d *istiod) inject(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	original, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	review, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: previewName, Namespace: pod.Namespace, Operation: admissionv1.Create, DryRun: ptr.To(true),
			Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Object: runtime.RawExtension{Raw: original},
		},
	})
	if err != nil {
		return nil, err
	}
	var answer *admissionv1.AdmissionResponse
	if err := d.ask(func() (err error) { answer, err = d.review(ctx, review); return err }); err != nil {
		return nil, err
	}
	if !answer.Allowed {
		return nil, &Error{
			fmt.Sprintf("revision %s refuses to inject it: %s", d.Name,
				ptr.Deref(answer.Result, metav1.Status{}).Message),
			"mend the pod template, or that revision's injection templates",
		}
	}
	injected, err := patched(original, answer.Patch)
	if err != nil {
		return nil, fmt.Errorf("the injection patch of revision %s: %w", d.Name, err)
	}
	if proxy := mesh.Proxy(&injected.Spec); proxy == nil || proxy.Image == "auto" {
		return nil, &Error{
			"revision " + d.Name + " would give it no proxy",
			"check that revision's injection policy, and the pod's " + mesh.InjectLabel,
		}
	}
	return injected, nil
}

func (d *istiod) review(ctx context.Context, body []byte) (*admissionv1.AdmissionResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, injectTimeout)
	defer cancel()
	var status int
	var data []byte
	var err error
	for range injectAttempts {
		if status, data, err = d.post(ctx, body); err == nil || ctx.Err() != nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errLost, err)
	}
	var review admissionv1.AdmissionReview
	if status != http.StatusOK || json.Unmarshal(data, &review) != nil || review.Response == nil {
		return nil, fmt.Errorf("its injector gave no review, with status %d", status)
	}
	return review.Response, nil
}

func (d *istiod) post(ctx context.Context, body []byte) (status int, data []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.injectURL, bytes.NewReader(body))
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
