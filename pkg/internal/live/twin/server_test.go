package twin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/standin"
)

func TestTheServerOnlyReads(t *testing.T) {
	pod := func(namespace, name string) standin.Item {
		return standin.Item{
			Labels: labels.Set{"app": name}, JSON: []byte(`"` + name + `"`),
			Fields: fields.Set{"metadata.namespace": namespace, "metadata.name": name},
		}
	}
	s := &server{asked: sets.New[string](), store: standin.Store{
		"pods": {Kind: "Pod", Items: []standin.Item{pod("shop", "web"), pod("bank", "api")}},
	}}
	for _, c := range []struct {
		method, target string
		code           int
		body           string
	}{
		{http.MethodGet, "/api/v1/pods", http.StatusOK, `["web","api"]`},
		{http.MethodGet, "/api/v1/namespaces/bank/pods", http.StatusOK, `["api"]`},
		{http.MethodGet, "/api/v1/pods?labelSelector=app!%3Dapi", http.StatusOK, `["web"]`},
		{http.MethodGet, "/api/v1/pods?fieldSelector=metadata.name%3Dapi", http.StatusOK, `["api"]`},
		{http.MethodGet, "/api/v1/namespaces/shop/pods/web", http.StatusOK, `"web"`},
		{http.MethodGet, "/api/v1/namespaces/shop/pods/api", http.StatusNotFound, "NotFound"},
		{http.MethodGet, "/apis/later.istio.io/v9/things", http.StatusOK, `"items":[]`},
		{http.MethodGet, "/api/v1/pods?watch=true&sendInitialEvents=true", http.StatusBadRequest, ""},
		{http.MethodPost, "/api/v1/namespaces/shop/pods", http.StatusForbidden, ""},
		{http.MethodPatch, "/api/v1/namespaces/shop/pods/web", http.StatusForbidden, ""},
		{http.MethodDelete, "/api/v1/namespaces/shop/pods/web", http.StatusForbidden, ""},
		{http.MethodGet, "http://keys.example/api/v1/pods", http.StatusForbidden, ""},
		{http.MethodConnect, "keys.example:443", http.StatusForbidden, ""},
	} {
		got := httptest.NewRecorder()
		s.handler().ServeHTTP(got, httptest.NewRequestWithContext(t.Context(), c.method, c.target, nil))
		if got.Code != c.code || !strings.Contains(got.Body.String(), c.body) {
			t.Errorf("%s %s: got %d %s", c.method, c.target, got.Code, got.Body)
		}
	}
}
