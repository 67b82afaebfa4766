package snapshot

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func pod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func names(s *Snapshot) string {
	var list []string
	for _, p := range Pods.In(s) {
		list = append(list, p.Namespace+"/"+p.Name)
	}
	return strings.Join(list, " ")
}

func TestObjectsStaySortedAndClonesApart(t *testing.T) {
	s := New()
	s.Set(Pods.Resource, []metav1.Object{pod("b", "a"), pod("a", "z")})
	clone, replacement := s.Clone(), pod("b", "a")
	clone.Put(Pods.Resource, pod("a", "m"))
	clone.Put(Pods.Resource, replacement)
	clone.MarkUnseen(Services.Resource, "forbidden")
	if names(s) != "a/z b/a" || names(clone) != "a/m a/z b/a" || s.Unseen(Services.Resource) != "" ||
		clone.Unseen(Services.Resource) != "forbidden" {
		t.Errorf("original %s, clone %s", names(s), names(clone))
	}
	if Pods.Get(clone, "b", "a") != replacement || Pods.Get(s, "b", "a") == replacement ||
		Pods.Get(s, "a", "m") != nil {
		t.Error("Get returned the wrong pod")
	}
}

func TestObservedReportsReadsOfTheViewOnly(t *testing.T) {
	var read []*Resource
	s := New()
	view := s.Observed(func(r *Resource) { read = append(read, r) })
	Pods.In(view)
	Jobs.In(s)
	Services.Get(view, "a", "b")
	if !slices.Equal(read, []*Resource{Pods.Resource, Services.Resource}) {
		t.Errorf("got %v", read)
	}
}

func TestLookupTellsKindsOfOneNameApart(t *testing.T) {
	for _, r := range Resources() {
		if Lookup(r.Group, r.Kind) != r && r != RemoteSecrets.Resource {
			t.Errorf("%s is defined twice", r)
		}
	}
	if Lookup("networking.istio.io", "Gateway").String() != "gateways.networking.istio.io" ||
		Lookup("", "Event") != nil {
		t.Error("wrong kind")
	}
}

func TestIstioKindsDecodeWithUnknownFields(t *testing.T) {
	const selector = `"selector": {"matchLabels": {"a": "b"}, "future": 1}`
	const workloadSelector = `"workloadSelector": {"labels": {"a": "b"}}`
	specs := map[string]string{
		"EnvoyFilter": workloadSelector, "Sidecar": workloadSelector, "ServiceEntry": `"resolution": "DNS"`,
		"VirtualService": `"http": [{"timeout": "100ms", "future": {}}]`, "DestinationRule": `"host": "a"`,
		"Gateway":       `"selector": {"a": "b"}`,
		"WorkloadEntry": `"service_account": "a"`, "WorkloadGroup": `"template": {"network": "a"}`,
	}
	for _, r := range IstioResources() {
		spec, special := specs[r.Kind]
		if !special {
			spec = selector
		}
		object, again := r.New().(IstioConfig), r.New().(IstioConfig)
		text := `{"metadata": {"name": "x"}, "status": {"a": 1}, "spec": {"future": [1], ` + spec + `}}`
		if err := json.Unmarshal([]byte(text), object); err != nil {
			t.Fatalf("%s: %v", r, err)
		}
		encoded, err := json.Marshal(object)
		if err != nil || json.Unmarshal(encoded, again) != nil || object.GetName() != "x" ||
			proto.Size(object.Message()) == 0 || !proto.Equal(object.Message(), again.Message()) {
			t.Errorf("%s: got %s, %v", r, encoded, err)
		}
	}
}

func TestTrim(t *testing.T) {
	p := pod("a", "b")
	p.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	p.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "{}", "kept": "yes"}
	if Trim(p); p.ManagedFields != nil || len(p.Annotations) != 1 || p.Annotations["kept"] != "yes" {
		t.Errorf("got %+v", p.ObjectMeta)
	}
}
