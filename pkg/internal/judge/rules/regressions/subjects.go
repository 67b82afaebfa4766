package regressions

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// subject is what a selector's kind stands for.
type subject struct {
	list  func(*precheck.Check) []precheck.Document
	reads []*snapshot.Resource
}

var subjects = map[string]subject{
	"proxy":          {list: templates(func(*mesh.Workload) bool { return true })},
	"sidecar":        {list: templates(hasSidecar)},
	"gateway":        {list: gateways},
	"sidecarService": {list: sidecarServices},
	"meshConfig":     planned(precheck.Settings.MeshConfig),
	"values":         planned(precheck.Settings.InstallValues),
	"ambient":        named(ambient),
	"cni":            named(cniAgent),
	"remoteCluster":  inIstioNamespace(snapshot.RemoteSecrets.Resource),
	"cacerts":        inIstioNamespace(snapshot.CACerts.Resource),
}

func subjectNamed(name string) (subject, error) {
	if s, found := subjects[name]; found {
		return s, nil
	}
	if relation, found := relations[name]; found {
		return named(relation), nil
	}
	if variable, found := strings.CutPrefix(name, "istiod:"); found {
		return istiodVariable(variable), nil
	}
	kinds := slices.DeleteFunc(snapshot.Resources(), func(r *snapshot.Resource) bool {
		return r.Kind != name && r.Kind+"."+r.Group != name
	})
	if len(kinds) != 1 {
		return subject{}, fmt.Errorf("kind %q fits %d kinds; check the spelling, or write KIND.GROUP", name, len(kinds))
	}
	return subject{reads: kinds, list: func(c *precheck.Check) (all []precheck.Document) {
		for _, object := range c.Snapshot.Objects(kinds[0]) {
			all = append(all, document(kinds[0].Ref(object), &object))
		}
		return all
	}}, nil
}

// document goes through JSON alone, as the YAML parser would be the slowest part of a run on a large mesh.
func document[T any](ref api.Object, object *T) precheck.Document {
	d := precheck.Document{Ref: ref}
	if text, err := json.Marshal(object); err == nil {
		_ = json.Unmarshal(text, &d.Root) // It was just written.
	}
	return d
}

// named is a subject whose objects have no content to test.
func named(find func(*precheck.Check) []api.Object) subject {
	return subject{list: func(c *precheck.Check) (all []precheck.Document) {
		for _, ref := range find(c) {
			all = append(all, precheck.Document{Ref: ref})
		}
		return all
	}}
}

func inIstioNamespace(kind *snapshot.Resource) subject {
	s := named(func(c *precheck.Check) (refs []api.Object) {
		for _, object := range c.Snapshot.Objects(kind) {
			if object.GetNamespace() == c.IstioNamespace {
				refs = append(refs, kind.Ref(object))
			}
		}
		return refs
	})
	s.reads = []*snapshot.Resource{kind}
	return s
}

func planned(part func(precheck.Settings) precheck.Document) subject {
	return subject{list: func(c *precheck.Check) []precheck.Document {
		if d := part(c.Planned()); d.Root != nil {
			return []precheck.Document{d}
		}
		return nil
	}}
}

func istiodVariable(name string) subject {
	return subject{list: func(c *precheck.Check) []precheck.Document {
		if setting, set := c.Planned().IstiodEnv(name); set {
			return []precheck.Document{{Ref: setting.Ref, Root: setting.Value}}
		}
		return nil
	}}
}

func hasSidecar(w *mesh.Workload) bool { return w.Role == mesh.RoleApp }

func templates(wanted func(*mesh.Workload) bool) func(*precheck.Check) []precheck.Document {
	return func(c *precheck.Check) (all []precheck.Document) {
		for _, w := range c.Meshed() {
			if wanted(w) {
				all = append(all, document(w.Ref, w.Template))
			}
		}
		return all
	}
}

func gateways(c *precheck.Check) (all []precheck.Document) {
	for _, g := range c.KubeGateways() {
		all = append(all, document(g.Ref(), g.Gateway))
	}
	return all
}

func sidecarServices(c *precheck.Check) (all []precheck.Document) {
	pods := map[string][]labels.Set{}
	for _, w := range c.Meshed() {
		if hasSidecar(w) {
			pods[w.Ref.Namespace] = append(pods[w.Ref.Namespace], w.Template.Labels)
		}
	}
	for _, service := range snapshot.Services.In(c.Snapshot) {
		selector := labels.ValidatedSetSelector(service.Spec.Selector)
		if len(selector) > 0 &&
			slices.ContainsFunc(pods[service.Namespace], func(pod labels.Set) bool { return selector.Matches(pod) }) {
			all = append(all, document(snapshot.Services.Ref(service), service))
		}
	}
	return all
}

// ambient takes an enrolled namespace's word for it where Istio itself is not in view, as in a team's manifests.
func ambient(c *precheck.Check) (refs []api.Object) {
	if ztunnel := c.Ambient(); ztunnel != nil {
		return []api.Object{ztunnel.Ref}
	}
	for _, namespace := range snapshot.Namespaces.In(c.Snapshot) {
		if c.FromIfSeen() == nil && namespace.Labels[mesh.DataplaneLabel] == mesh.Ambient {
			refs = append(refs, snapshot.Namespaces.Ref(namespace))
		}
	}
	return refs
}

func cniAgent(c *precheck.Check) []api.Object {
	if agent := c.CNI(); agent != nil {
		return []api.Object{agent.Ref}
	}
	return nil
}
