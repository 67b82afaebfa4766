package kube

import (
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

func TestListingASecretKeepsNoValue(t *testing.T) {
	c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("fieldSelector") != "metadata.name=cacerts" ||
			r.Header.Get("Accept") != "application/json" {
			t.Errorf("asked for %s as %s", r.URL, r.Header.Get("Accept"))
		}
		answer(w, 200,
			`{"apiVersion":"v1","kind":"SecretList",
			"items":[{"metadata":{"name":"cacerts"},"data":{"ca-key.pem":"eA=="}}]}`)
	})
	found, err := c.listAll(t.Context(), snapshot.CACerts.Resource, "v1")
	must(t, err)
	if len(found.objects) != 1 {
		t.Fatalf("got %+v", found)
	}
	if diff := cmp.Diff(map[string]string{"ca-key.pem": ""}, found.objects[0].(*snapshot.SecretKeys).Data); diff != "" {
		t.Error(diff)
	}
}
