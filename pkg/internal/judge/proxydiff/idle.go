package proxydiff

import (
	"encoding/json"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// AddIdle calls unknown what only the old side acts on, if that made no difference to any proxy that was compared.
// What it acts on is then missing from the input, or is no Envoy. It must follow the last Add.
func (c *Comparison) AddIdle(inScope func(namespace string) bool) {
	showed := sets.New[api.Object]()
	for _, r := range c.rows {
		showed.Insert(r.cause.object)
	}
	idle := func(object api.Object, why string) {
		if !showed.Has(object) && inScope(object.Namespace) {
			c.Unseen(object, why+", but no proxy that was compared shows what it does",
				"add what it acts on to the input; if that is ztunnel or an endpoint, judge the loss yourself")
		}
	}
	for _, s := range c.world.suspects {
		if s.blind && s.reason == byLabel && !c.world.hasCopy(s) {
			idle(s.ref, s.why)
		}
	}
	for _, filter := range c.world.filters {
		ref := snapshot.EnvoyFilters.Ref(filter)
		for i, spec := range filter.Spec.GetConfigPatches() {
			versions, err := regexp.Compile(spec.GetMatch().GetProxy().GetProxyVersion())
			row := c.patches[patchID{ref, i + 1}]
			if err == nil && versions.MatchString(c.options.Old.Version.String()) &&
				!versions.MatchString(c.options.New.Version.String()) && (row == nil || row.Old == api.AppliesNo) {
				idle(ref, "its proxyVersion does not match "+c.options.New.Version.String())
			}
		}
	}
}

// hasCopy reports whether the new side has an object with the same spec in place of one that it does not see.
func (w *world) hasCopy(s suspect) bool {
	specOf := func(object metav1.Object) string {
		var parts struct{ Spec node }
		_ = json.Unmarshal(snapshot.AsWritten(object), &parts) // It is our own JSON.
		return string(encode(parts.Spec))
	}
	return slices.ContainsFunc(w.suspects, func(other suspect) bool {
		return !other.blind && other.ref.Kind == s.ref.Kind && other.ref.Namespace == s.ref.Namespace &&
			specOf(other.source) == specOf(s.source)
	})
}
