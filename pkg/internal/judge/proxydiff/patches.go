package proxydiff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/patch"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// A patchState is one patch of an EnvoyFilter on the two sides of one subject.
type patchState struct {
	api.PatchCheck
	spec *networking.EnvoyFilter_EnvoyConfigObjectPatch
}

func (w *world) checkPatches(s Subject, o Options) []patchState {
	proxy := func(v view, metadata map[string]string, config *envoy.Config, version release.Version) patch.Proxy {
		if metadata["ISTIO_VERSION"] == "" {
			filled := map[string]string{}
			maps.Copy(filled, metadata)
			filled["ISTIO_VERSION"], metadata = cmp.Or(config.Identity.Version, version.String()), filled
		}
		return patch.Proxy{
			Namespace: s.namespace(), RootNamespace: v.root, Revision: v.revision, Role: s.Role, Labels: s.Labels,
			Metadata: metadata, Config: config,
		}
	}
	before, after := proxy(w.before, s.OldMetadata, s.Old, o.Old.Version), proxy(w.after, s.NewMetadata, s.New,
		o.New.Version)
	var states []patchState
	for _, f := range w.filters {
		if !patch.Concerns(f, before) && !patch.Concerns(f, after) {
			continue
		}
		was, is := patch.Check(f, before), patch.Check(f, after)
		for i, spec := range f.Spec.GetConfigPatches() {
			if c, differs := w.namespaces[f.Namespace]; differs {
				undiscovered := patch.Result{Applies: api.AppliesNo, Why: "discoverySelectors leave out its namespace"}
				if c.blind {
					is[i] = undiscovered
				} else {
					was[i] = undiscovered
				}
			}
			why := is[i].Why
			if is[i].Applies == api.AppliesYes {
				why = was[i].Why
			}
			states = append(states, patchState{
				api.PatchCheck{
					Filter: snapshot.EnvoyFilters.Ref(f), Patch: i + 1, Old: was[i].Applies, New: is[i].Applies,
					Why: why,
				}, spec,
			})
		}
	}
	return states
}

func (p patchState) flips() bool { return (p.Old == api.AppliesNo) != (p.New == api.AppliesNo) }

func (p patchState) cause() cause {
	c := cause{object: p.Filter, why: p.Why, blind: p.New == api.AppliesNo, whole: true}
	// Numbers are left out so that another patch release of the target keeps the id.
	c.reason = strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return -1
		}
		return r
	}, p.Why)
	if !p.flips() {
		c.why, c.reason, c.unsure, c.blind = fmt.Sprintf("its patch %d adds this; why the result differs is not known",
			p.Patch), "", true, false
	}
	return c
}

// patchAdding blames the patch that brings the filter or resource that came or went.
func (q *inquiry) patchAdding(c clue) cause {
	var steady cause
	for _, p := range q.patches {
		if c.name == "" || patch.Adds(p.spec) != c.name || c.topic == topicField {
			continue
		}
		if p.flips() {
			found := p.cause()
			// A merge names the filter that it changes, and only some of that filter's changes are its own.
			found.unsure = p.spec.GetPatch().GetOperation() == networking.EnvoyFilter_Patch_MERGE
			return found
		}
		if p.Old != api.AppliesNo && !stock.MatchString(c.name) {
			steady = cmp.Or(steady, p.cause())
		}
	}
	return steady
}

func patchArea(spec *networking.EnvoyFilter_EnvoyConfigObjectPatch) []envoy.Type {
	switch spec.GetApplyTo() {
	case networking.EnvoyFilter_CLUSTER:
		return []envoy.Type{envoy.Cluster}
	case networking.EnvoyFilter_ROUTE_CONFIGURATION, networking.EnvoyFilter_VIRTUAL_HOST,
		networking.EnvoyFilter_HTTP_ROUTE:
		return []envoy.Type{envoy.Route, envoy.Listener}
	default:
		return []envoy.Type{envoy.Listener, envoy.Extension}
	}
}

// patchSetting blames a patch that applies on one side only and that sets the changed field, or removes what came back.
func (q *inquiry) patchSetting(c clue) cause {
	for _, p := range q.patches {
		if !p.flips() || !slices.Contains(patchArea(p.spec), c.area) {
			continue
		}
		if p.spec.GetPatch().GetOperation() == networking.EnvoyFilter_Patch_REMOVE {
			if c.topic == topicGained ||
				c.name != "" && c.field == "" && strings.Contains(p.spec.GetMatch().String(), `"`+c.name+`"`) {
				return p.cause().inferred()
			}
			continue
		}
		value := fold(string(encode(p.spec.GetPatch().GetValue().AsMap())))
		sets := func(key string) bool { return strings.Contains(value, `"`+fold(key)+`":`) }
		path := strings.Split(strings.TrimPrefix(c.field, "typed_config."), ".")
		if c.field != "" && sets(path[0]) &&
			(sets(path[len(path)-1]) || strings.Contains(value, fold(path[len(path)-1])+`":`)) ||
			c.topic == topicTLS && c.field == "" && sets("transport_socket") {
			return p.cause()
		}
	}
	return cause{}
}

// merged folds what a patch does on one more subject into what it does on the others.
func merged(a, b api.PatchCheck) api.PatchCheck {
	join := func(x, y api.Applies) api.Applies {
		switch {
		case x == y:
			return x
		case x == api.AppliesYes, y == api.AppliesYes, x == api.AppliesPartly, y == api.AppliesPartly:
			return api.AppliesPartly
		default:
			return api.AppliesUndetermined
		}
	}
	a.Old, a.New = join(a.Old, b.Old), join(a.New, b.New)
	return a
}

// fold makes the two spellings of a protobuf field equal.
func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
