package kube

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

func TestBuiltInKindsArePagedAsProtobuf(t *testing.T) {
	c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if !strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) || query.Get("limit") != "1000" {
			t.Errorf("asked for %s as %s", r.URL, r.Header.Get("Accept"))
		}
		position := query.Get("continue")
		page := &corev1.PodList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"},
			ListMeta: metav1.ListMeta{Continue: map[string]string{"": "2", "2": "3"}[position]},
			Items:    []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "web" + position}}},
		}
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		if err := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(page, w); err != nil {
			t.Error(err)
		}
	})
	found, err := c.listPages(t.Context(), snapshot.Pods.Resource, "v1")
	must(t, err)
	var names []string
	for _, pod := range found.objects {
		names = append(names, pod.GetName())
	}
	if got := strings.Join(names, " "); got != "web web2 web3" || found.unseen != "" {
		t.Errorf("got %q, unseen %q", got, found.unseen)
	}
}

func TestAListThatCannotBeDecodedIsUnseen(t *testing.T) {
	for _, body := range []string{"<html>", `{"items":3}`} {
		c, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) { answer(w, 200, body) })
		for _, r := range []*snapshot.Resource{snapshot.Pods.Resource, snapshot.EnvoyFilters.Resource} {
			found, err := c.listPages(t.Context(), r, "v1")
			if err != nil || !strings.Contains(found.unseen, "cannot decode the list") {
				t.Errorf("%s as %s: unseen %q, %v", body, r, found.unseen, err)
			}
		}
	}
}
