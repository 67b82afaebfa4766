package twin

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/standin"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// server is as much of a Kubernetes API server as istiod needs. It changes nothing that it holds.
type server struct {
	store       standin.Store
	kubeVersion string
	// applied receives what istiod would deploy. Where it is nil, every write is refused.
	applied chan []byte

	mu    sync.Mutex
	asked sets.Set[string]
}

// maxApplied is far above the size of a gateway's Deployment.
const maxApplied = 4 << 20

func (s *server) handler() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /version", s.version)
	for _, group := range []string{"/api/{version}", "/apis/{group}/{version}"} {
		for _, scope := range []string{group, group + "/namespaces/{namespace}"} {
			routes.HandleFunc("GET "+scope+"/{plural}", s.list)
			routes.HandleFunc("GET "+scope+"/{plural}/{name}", s.get)
			routes.HandleFunc("PATCH "+scope+"/{plural}/{name}", s.apply)
			routes.HandleFunc("PATCH "+scope+"/{plural}/{name}/status", s.apply)
		}
	}
	routes.HandleFunc("/", forbid)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The twin also has this server as its proxy, so that it can fetch nothing.
		if r.Method == http.MethodConnect || r.URL.IsAbs() {
			forbid(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		routes.ServeHTTP(w, r)
	})
}

func answer(w http.ResponseWriter, body any) {
	_ = json.NewEncoder(w).Encode(body) // It only fails once the twin is gone.
}

func refuse(w http.ResponseWriter, code int, reason metav1.StatusReason) {
	w.WriteHeader(code)
	answer(w, metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: string(reason) + " on a twin",
	})
}

func forbid(w http.ResponseWriter, _ *http.Request) {
	refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
}

func (s *server) version(w http.ResponseWriter, _ *http.Request) {
	v, _ := release.Parse(s.kubeVersion) // istiod does without a version that it cannot read.
	answer(w, version.Info{Major: strconv.Itoa(v.Major), Minor: strconv.Itoa(v.Minor), GitVersion: s.kubeVersion})
}

func resourceOf(r *http.Request) string {
	return schema.GroupResource{Group: r.PathValue("group"), Resource: r.PathValue("plural")}.String()
}

func (s *server) selected(r *http.Request) ([]json.RawMessage, error) {
	byLabel, labelErr := labels.Parse(r.URL.Query().Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	if err := cmp.Or(labelErr, fieldErr); err != nil {
		return nil, err
	}
	for _, part := range []string{"namespace", "name"} {
		if value := r.PathValue(part); value != "" {
			byField = fields.AndSelectors(byField, fields.OneTermEqualSelector("metadata."+part, value))
		}
	}
	found := []json.RawMessage{}
	for _, item := range s.store[resourceOf(r)].Items {
		if byLabel.Matches(item.Labels) && byField.Matches(item.Fields) {
			found = append(found, item.JSON)
		}
	}
	return found, nil
}

func (s *server) get(w http.ResponseWriter, r *http.Request) {
	if found, _ := s.selected(r); len(found) == 1 {
		answer(w, found[0])
		return
	}
	refuse(w, http.StatusNotFound, metav1.StatusReasonNotFound)
}

// list answers for any kind, as istiod never gets ready while one is not found.
func (s *server) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Get("watch") == "true" && !query.Has("sendInitialEvents") {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return
	}
	items, err := s.selected(r)
	// A client that may not have the objects as events lists them instead.
	if err != nil || query.Has("sendInitialEvents") {
		refuse(w, http.StatusBadRequest, metav1.StatusReasonBadRequest)
		return
	}
	s.mu.Lock()
	s.asked.Insert(resourceOf(r))
	s.mu.Unlock()
	list := struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}{Metadata: metav1.ListMeta{ResourceVersion: "1"}, Items: items}
	if strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadataList") {
		list.APIVersion, list.Kind = metav1.SchemeGroupVersion.String(), "PartialObjectMetadataList"
	} else if kind := s.store[resourceOf(r)].Kind; kind != "" {
		list.APIVersion, list.Kind = path.Join(r.PathValue("group"), r.PathValue("version")), kind+"List"
	}
	answer(w, list)
}

// apply lets istiod believe that it has deployed a Gateway.
func (s *server) apply(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxApplied))
	if err == nil {
		body, err = yaml.YAMLToJSON(body)
	}
	if s.applied == nil || err != nil {
		forbid(w, r)
		return
	}
	if plural := r.PathValue("plural"); plural == snapshot.Deployments.Plural || plural == snapshot.Services.Plural {
		select {
		case s.applied <- body:
		case <-r.Context().Done():
		}
	}
	answer(w, json.RawMessage(body))
}
