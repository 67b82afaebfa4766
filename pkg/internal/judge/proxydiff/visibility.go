package proxydiff

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// A view is what one revision sees of the cluster.
type view struct {
	revision, root string
	configMap      api.Object
	config         mesh.Config
	readable       bool
	selectors      []labels.Selector
}

func viewOf(m *mesh.Mesh, r *mesh.Revision) view {
	v := view{revision: r.Name, root: m.IstioNamespace}
	config, err := r.Config()
	if err != nil || r.MeshConfigMap == nil {
		return v
	}
	v.configMap, v.config, v.readable = snapshot.ConfigMaps.Ref(r.MeshConfigMap), config, true
	v.root = config.RootNamespace(m.IstioNamespace)
	for _, s := range config.DiscoverySelectors() {
		if selector, err := metav1.LabelSelectorAsSelector(s); err == nil {
			v.selectors = append(v.selectors, selector)
		}
	}
	return v
}

func (v view) discovers(namespace metav1.Object) bool {
	return len(v.selectors) == 0 ||
		slices.ContainsFunc(v.selectors, func(s labels.Selector) bool {
			return s.Matches(labels.Set(namespace.GetLabels()))
		})
}

func (v view) reads(object metav1.Object) bool {
	revision, labelled := object.GetLabels()[mesh.RevisionLabel]
	return !labelled || revision == v.revision
}

const byLabel = "label"

// routeKinds are those of the Gateway API that istiod turns into VirtualServices.
var routeKinds = []*snapshot.Resource{
	snapshot.HTTPRoutes.Resource,
	snapshot.GRPCRoutes.Resource,
	snapshot.TLSRoutes.Resource,
	snapshot.TCPRoutes.Resource,
}

// A suspect is an Istio object that only one of the two revisions sees.
type suspect struct {
	cause
	ref      api.Object
	source   metav1.Object
	selector map[string]string
	hosts    []string
}

// A world is what differs between two revisions, apart from their code. The zero value knows nothing.
type world struct {
	snapshot      *snapshot.Snapshot
	before, after view
	suspects      []suspect
	// namespaces holds those that only one revision discovers.
	namespaces map[string]cause
	filters    []*snapshot.EnvoyFilter
}

func worldOf(o Options) *world {
	if o.Mesh == nil || o.Old.Revision == nil || o.New.Revision == nil {
		return &world{}
	}
	s := o.Mesh.Snapshot
	w := &world{
		snapshot: s, before: viewOf(o.Mesh, o.Old.Revision), after: viewOf(o.Mesh, o.New.Revision),
		namespaces: map[string]cause{}, filters: snapshot.EnvoyFilters.In(s),
	}
	for _, namespace := range snapshot.Namespaces.In(s) {
		if was, is := w.before.discovers(namespace), w.after.discovers(namespace); was != is {
			verb := "leave out"
			if is {
				verb = "take in"
			}
			why := "the discoverySelectors of revision " + w.after.revision + " " + verb + " namespace " +
				namespace.Name
			w.namespaces[namespace.Name] = cause{
				object: w.after.configMap, why: why, reason: verb + namespace.Name, blind: was, whole: true,
				total: true,
			}
		}
	}
	for _, kind := range append(snapshot.IstioResources(), routeKinds...) {
		for _, object := range s.Objects(kind) {
			c, found := w.namespaces[object.GetNamespace()]
			if was, is := w.before.reads(object), w.after.reads(object); was != is {
				blind := w.after
				if is {
					blind = w.before
				}
				why := "it is labelled " + mesh.RevisionLabel + "=" + object.GetLabels()[mesh.RevisionLabel] +
					", so revision " + blind.revision + " does not see it"
				c = cause{
					object: kind.Ref(object), why: why, reason: byLabel, blind: was, whole: true,
					total: kind == snapshot.AuthorizationPolicies.Resource,
				}
			} else if !found || !was {
				continue
			}
			selector, hosts := scopeOf(object)
			w.suspects = append(
				w.suspects,
				suspect{cause: c, ref: kind.Ref(object), source: object, selector: selector, hosts: hosts},
			)
		}
	}
	return w
}

func scopeOf(object metav1.Object) (selector map[string]string, hosts []string) {
	switch o := object.(type) {
	case *snapshot.Sidecar:
		return o.Spec.GetWorkloadSelector().GetLabels(), nil
	case *snapshot.PeerAuthentication:
		return o.Spec.GetSelector().GetMatchLabels(), nil
	case *snapshot.RequestAuthentication:
		return o.Spec.GetSelector().GetMatchLabels(), nil
	case *snapshot.Telemetry:
		return o.Spec.GetSelector().GetMatchLabels(), nil
	case *snapshot.IstioGateway:
		return o.Spec.GetSelector(), nil
	case *snapshot.ServiceEntry:
		return nil, o.Spec.GetHosts()
	case *snapshot.VirtualService:
		return nil, o.Spec.GetHosts()
	default:
		return nil, nil
	}
}

// setting blames the first of these mesh config fields that differs between the revisions.
func (w *world) setting(fields ...string) cause {
	for _, field := range fields {
		was, is := w.before.config[field], w.after.config[field]
		if !w.before.readable || !w.after.readable || reflect.DeepEqual(was, is) {
			continue
		}
		why := "this mesh config differs from that of revision " + w.before.revision + " in " + field
		if is == nil {
			why = "this mesh config lacks the " + field + " of revision " + w.before.revision
		}
		return cause{object: w.after.configMap, why: why, reason: field, whole: true}
	}
	return cause{}
}

// lostProvider blames the mesh config if it lacks the extension provider that a CUSTOM policy names.
func (w *world) lostProvider(policy *snapshot.AuthorizationPolicy) cause {
	if policy == nil {
		return cause{}
	}
	name := policy.Spec.GetProvider().GetName()
	has := func(v view) bool {
		return slices.ContainsFunc(nodes(v.config["extensionProviders"]), func(n node) bool {
			return nameOf(n) == name
		})
	}
	if !w.after.readable || !has(w.before) || has(w.after) {
		return cause{}
	}
	why := "this mesh config lacks the extension provider " + name + ", which " +
		snapshot.AuthorizationPolicies.Ref(policy).String() + " needs"
	return cause{
		object: w.after.configMap, why: why, reason: "provider " + policy.Namespace + "/" + policy.Name, blind: true,
		whole: true, total: true,
	}
}
