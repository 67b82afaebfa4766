package precheck

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	networking "istio.io/api/networking/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Each reports the objects of a kind that pass a test, in the rule's own words.
func Each[T metav1.Object](kind snapshot.Kind[T], test func(*Check, T) bool) func(*Check) {
	return func(c *Check) {
		for _, object := range kind.In(c.Snapshot) {
			if test(c, object) {
				c.Found(kind.Ref(object))
			}
		}
	}
}

// EachMeshed reports the workloads with a proxy that pass a test.
func EachMeshed(test func(*Check, *mesh.Workload) bool) func(*Check) {
	return func(c *Check) {
		for _, w := range c.Meshed() {
			if test(c, w) {
				c.Found(w.Ref)
			}
		}
	}
}

// Is reports whether a setting is a boolean with that value.
func (s Setting) Is(want bool) bool {
	value, err := strconv.ParseBool(s.Value)
	return err == nil && value == want
}

// IstiodFlag returns a variable of istiod if it is set to that boolean.
func (s Settings) IstiodFlag(name string, want bool) (Setting, bool) {
	setting, set := s.IstiodEnv(name)
	return setting, set && setting.Is(want)
}

// RootNamespace is where config applies to the whole mesh.
func (c *Check) RootNamespace() string {
	root, _ := c.Running().MeshConfig().Text("rootNamespace")
	return cmp.Or(root, c.IstioNamespace)
}

// Selected returns the meshed workloads that config in a namespace selects. That of the root namespace reaches all.
func (c *Check) Selected(namespace string, selector map[string]string) []*mesh.Workload {
	everywhere, matcher := namespace == c.RootNamespace(), labels.ValidatedSetSelector(selector)
	return slices.DeleteFunc(c.Meshed(), func(w *mesh.Workload) bool {
		return !everywhere && w.Ref.Namespace != namespace || !matcher.Matches(labels.Set(w.Template.Labels))
	})
}

// Ambient returns the ztunnel DaemonSet if a namespace or a workload is enrolled, and otherwise nil.
func (c *Check) Ambient() *mesh.Workload {
	workloads := c.Workloads()
	i := slices.IndexFunc(workloads, (*mesh.Workload).IsZtunnel)
	if i < 0 {
		return nil
	}
	enrolled := slices.ContainsFunc(workloads, func(w *mesh.Workload) bool {
		return w.Template.Labels[mesh.DataplaneLabel] == mesh.Ambient
	})
	for _, namespace := range snapshot.Namespaces.In(c.Snapshot) {
		enrolled = enrolled || namespace.Labels[mesh.DataplaneLabel] == mesh.Ambient
	}
	if !enrolled {
		return nil
	}
	return workloads[i]
}

// CNI returns the istio-cni DaemonSet, or nil.
func (c *Check) CNI() *mesh.Workload {
	workloads := c.Workloads()
	if i := slices.IndexFunc(workloads, (*mesh.Workload).IsCNI); i >= 0 {
		return workloads[i]
	}
	return nil
}

// CNIConfig returns a setting of the running CNI agent.
func (c *Check) CNIConfig(key string) (Setting, bool) {
	if agent := c.CNI(); agent != nil {
		if config := snapshot.ConfigMaps.Get(c.Snapshot, agent.Ref.Namespace, "istio-cni-config"); config != nil {
			value, set := config.Data[key]
			return Setting{snapshot.ConfigMaps.Ref(config), value}, set
		}
	}
	return Setting{}, false
}

// Mentions reports whether any of the texts occurs in an Istio object's spec.
func Mentions(config snapshot.IstioConfig, texts ...string) bool {
	spec, err := protojson.Marshal(config.Message())
	return err == nil &&
		slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(string(spec), text) })
}

// TrafficPolicies returns a rule's own policy and those of its subsets.
func TrafficPolicies(rule *snapshot.DestinationRule) []*networking.TrafficPolicy {
	policies := []*networking.TrafficPolicy{rule.Spec.GetTrafficPolicy()}
	for _, subset := range rule.Spec.GetSubsets() {
		policies = append(policies, subset.GetTrafficPolicy())
	}
	return slices.DeleteFunc(policies, func(p *networking.TrafficPolicy) bool { return p == nil })
}

// TLSBlocks returns every TLS setting of a rule, those for single ports included.
func TLSBlocks(rule *snapshot.DestinationRule) []*networking.ClientTLSSettings {
	var blocks []*networking.ClientTLSSettings
	for _, policy := range TrafficPolicies(rule) {
		blocks = append(blocks, policy.GetTls())
		for _, port := range policy.GetPortLevelSettings() {
			blocks = append(blocks, port.GetTls())
		}
	}
	return slices.DeleteFunc(blocks, func(b *networking.ClientTLSSettings) bool { return b == nil })
}

// ServiceFor returns the Service that a host in a namespace's config names, or the zero Object.
// It takes a bare name, name.namespace.svc and the full name in any cluster domain, in any case and with a final dot.
func ServiceFor(host, namespace string) api.Object {
	parts := strings.Split(strings.TrimSuffix(strings.ToLower(host), "."), ".")
	switch {
	case strings.Contains(parts[0], "*"):
	case len(parts) == 1:
		return api.Object{Kind: snapshot.Services.Kind, Namespace: namespace, Name: parts[0]}
	case len(parts) >= 3 && parts[2] == "svc":
		return api.Object{Kind: snapshot.Services.Kind, Namespace: parts[1], Name: parts[0]}
	}
	return api.Object{}
}

// ReadBy follows istiod, which compares the label with its own name and resolves no tag.
func ReadBy(config metav1.Object, revision string) bool {
	label, pinned := config.GetLabels()[mesh.RevisionLabel]
	return !pinned || label == revision
}

// CommaSeparated splits a list that is written in one string.
func CommaSeparated(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

// Duration returns a variable of istiod, or its default if it is unset or unreadable.
func (s Settings) Duration(name string, byDefault time.Duration) time.Duration {
	setting, _ := s.IstiodEnv(name)
	if value, err := time.ParseDuration(setting.Value); err == nil {
		return value
	}
	return byDefault
}
