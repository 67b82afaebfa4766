package standin

import (
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Store is what a twin's API server holds, by the names that kubectl gives to kinds, such as "pods".
type Store map[string]List

// List is the objects of one kind.
type List struct {
	Kind  string
	Items []Item
}

// Item is one object. Its JSON lacks the kind and the API version, as it is served in whichever is asked for.
type Item struct {
	Labels labels.Set
	Fields fields.Set
	JSON   []byte
}

// document is an object of any custom kind.
type document struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     map[string]any    `json:"spec,omitempty"`
	Status   json.RawMessage   `json:"status,omitempty"`
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // All of it was decoded from JSON, or is a type of the Kubernetes API.
	return text
}

func documentOf(object metav1.Object) *document {
	d := &document{}
	_ = kjson.Unmarshal(snapshot.AsWritten(object), d) // What is no object serves as an empty spec.
	if d.Spec == nil {
		d.Spec = map[string]any{}
	}
	return d
}

func (s Store) add(r *snapshot.Resource, metadata metav1.Object, body any) {
	item := Item{
		Labels: metadata.GetLabels(), JSON: encode(body),
		Fields: fields.Set{"metadata.namespace": metadata.GetNamespace(), "metadata.name": metadata.GetName()},
	}
	if secret, isSecret := body.(*corev1.Secret); isSecret {
		item.Fields["type"] = string(secret.Type)
	}
	s[r.String()] = List{Kind: r.Kind, Items: append(s[r.String()].Items, item)}
}

// Stores returns what each of some revisions is shown. A Gateway of the first belongs to whichever is looking, as it
// would after promote. All else is the same for all.
func (w *World) Stores(m *mesh.Mesh, certificate Certificate, revisions ...*mesh.Revision) []Store {
	common, named := Store{}, &references{}
	for _, r := range snapshot.IstiodResources() {
		common[r.String()] = List{Kind: r.Kind}
		for _, object := range m.Snapshot.Objects(r) {
			if body := w.served(m, r, object, named); body != nil {
				common.add(r, object, body)
			}
		}
	}
	for _, slice := range endpointSlices(m) {
		common.add(snapshot.EndpointSlices.Resource, slice, slice)
	}
	w.addCertificates(common, named, certificate)
	w.standsInFor("An inline key set, so that none is fetched, in RequestAuthentication", named.keySets)

	stores := make([]Store, len(revisions))
	for i, revision := range revisions {
		stores[i] = maps.Clone(common)
		stores[i][snapshot.KubeGateways.String()] = List{Kind: snapshot.KubeGateways.Kind}
		for _, gateway := range snapshot.KubeGateways.In(m.Snapshot) {
			d := w.custom(snapshot.KubeGateways.Resource, gateway, &references{})
			if m.Routing.GatewayOwner(gateway.Namespace, gateway.Labels[mesh.RevisionLabel]) == revisions[0].Name {
				d.Metadata.Labels = labels.Merge(gateway.Labels, labels.Set{mesh.RevisionLabel: revision.Name})
			}
			stores[i].add(snapshot.KubeGateways.Resource, &d.Metadata, d)
		}
	}
	return stores
}

// served returns an object as a twin is to see it, or nil.
func (w *World) served(m *mesh.Mesh, r *snapshot.Resource, object metav1.Object, named *references) any {
	switch o := object.(type) {
	case *corev1.Pod:
		if mesh.Finished(o) {
			return nil
		}
		return cutPod(o)
	case *corev1.Node:
		return &corev1.Node{
			ObjectMeta: o.ObjectMeta,
			Status:     corev1.NodeStatus{NodeInfo: o.Status.NodeInfo, Addresses: o.Status.Addresses},
		}
	case *snapshot.CRD:
		return &metav1.PartialObjectMetadata{ObjectMeta: o.ObjectMeta}
	case *corev1.ConfigMap:
		return w.meshConfigMap(m, o)
	}
	if r.Version != "" {
		return object
	}
	if d := w.custom(r, object, named); d != nil {
		return d
	}
	return nil
}

// cutPod keeps what istiod reads, which makes it start three times as fast. No variable or command line is among it.
func cutPod(pod *corev1.Pod) *corev1.Pod {
	cut := func(containers []corev1.Container) (kept []corev1.Container) {
		for _, c := range containers {
			kept = append(kept, corev1.Container{Name: c.Name, Ports: c.Ports, RestartPolicy: c.RestartPolicy})
		}
		return kept
	}
	return &corev1.Pod{ObjectMeta: pod.ObjectMeta, Status: pod.Status, Spec: corev1.PodSpec{
		Containers: cut(pod.Spec.Containers), InitContainers: cut(pod.Spec.InitContainers),
		ServiceAccountName: pod.Spec.ServiceAccountName, NodeName: pod.Spec.NodeName,
		Hostname: pod.Spec.Hostname, Subdomain: pod.Spec.Subdomain, HostNetwork: pod.Spec.HostNetwork,
	}}
}

// madeUpKeySet verifies no token.
const madeUpKeySet = `{"keys":[{"kty":"RSA","kid":"` + madeUpName + `","e":"AQAB","n":"AQAB"}]}`

// custom returns nil for an object that istiod could not decode.
func (w *World) custom(r *snapshot.Resource, object metav1.Object, named *references) *document {
	d := documentOf(object)
	if whole := wholeSpecs[r]; whole != nil {
		if err := json.Unmarshal(encode(d.Spec), whole()); err != nil {
			w.CannotModel(r.Ref(object), "no cluster would take it: "+err.Error(), "correct that field")
			return nil
		}
	}
	if strings.HasPrefix(r.Group, "gateway.") {
		applyGatewayDefaults(r.Kind, d.Spec)
		named.find(d)
	}
	if r == snapshot.RequestAuthentications.Resource {
		walk(d.Spec, "", "", func(_, name string, rule map[string]any) {
			if inline, _ := rule["jwks"].(string); inline == "" && (name == "jwtRules" || name == "jwt_rules") {
				delete(rule, "jwksUri")
				delete(rule, "jwks_uri")
				rule["jwks"], named.keySets = madeUpKeySet, append(named.keySets, nameOf(object))
			}
		})
	}
	return d
}

// ForRehearsal keeps what it takes to inject pods and deploy Gateways, so that a large mesh starts at once.
func (s Store) ForRehearsal() Store {
	small := maps.Clone(s)
	for _, r := range append(snapshot.IstioResources(), snapshot.Pods.Resource, snapshot.EndpointSlices.Resource,
		snapshot.Services.Resource) {
		if r != snapshot.ProxyConfigs.Resource {
			small[r.String()] = List{Kind: r.Kind}
		}
	}
	return small
}
