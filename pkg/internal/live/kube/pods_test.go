package kube

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestPodPagesGiveWhatKubernetesOwnDecoderDoes(t *testing.T) {
	sent := meshtest.ListedPods()
	sent.Continue = "next page"
	page, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), sent)
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := new(podPages).decode(bytes.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	list := decoded.(*metav1.List)
	if list.Continue != sent.Continue || len(list.Items) != len(sent.Items) {
		t.Fatalf("got %d pods, and the token %q", len(list.Items), list.Continue)
	}
	var shared snapshot.Compactor
	for _, item := range list.Items {
		shared.Compact(item.Object.(*corev1.Pod))
	}
	for i := range sent.Items {
		new(snapshot.Compactor).Compact(&sent.Items[i])
		if diff := cmp.Diff(&sent.Items[i], list.Items[i].Object); diff != "" {
			t.Errorf("pod %d (-want +got):\n%s", i, diff)
		}
	}
	for length := len(protobufMagic); length < len(page); length++ {
		if cut, err := new(podPages).decode(bytes.NewReader(page[:length])); err == nil &&
			len(cut.(*metav1.List).Items) < len(sent.Items) {
			t.Errorf("the first %d of %d bytes were taken for a whole page", length, len(page))
		}
	}
}
