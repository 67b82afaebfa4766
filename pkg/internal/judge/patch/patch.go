// Package patch works out whether each patch of an EnvoyFilter takes effect on a proxy.
// istiod reports no miss, so the evidence is the config that it generated.
package patch

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	networking "istio.io/api/networking/v1alpha3"
	typev1beta1 "istio.io/api/type/v1beta1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

type (
	configPatch = networking.EnvoyFilter_EnvoyConfigObjectPatch
	objectMatch = networking.EnvoyFilter_EnvoyConfigObjectMatch
)

// Proxy is one proxy as one revision sees it, with the config that it gets.
type Proxy struct {
	Namespace, RootNamespace, Revision, Role string
	Labels, Metadata                         map[string]string
	Config                                   *envoy.Config
}

// Result is the verdict on one patch. Why is a clause, and empty where the patch applies.
type Result struct {
	Applies api.Applies
	Why     string
}

var applies = Result{Applies: api.AppliesYes}

func miss(format string, args ...any) Result {
	return Result{api.AppliesNo, fmt.Sprintf(format, args...)}
}

func undetermined(why string) Result { return Result{api.AppliesUndetermined, why} }

// Concerns reports whether a filter is meant for the proxy, whichever revision reads it.
func Concerns(f *snapshot.EnvoyFilter, p Proxy) bool {
	if f.Namespace != p.Namespace && f.Namespace != p.RootNamespace {
		return false
	}
	if targets := f.Spec.GetTargetRefs(); len(targets) > 0 {
		gateway := p.Labels["gateway.networking.k8s.io/gateway-name"]
		return gateway != "" && slices.ContainsFunc(targets, func(target *typev1beta1.PolicyTargetReference) bool {
			if target.GetKind() == "Gateway" {
				return f.Namespace == p.Namespace && target.GetName() == gateway
			}
			// Which Services a waypoint serves is not known here; the config shows whether the patch arrived.
			return p.Role == "waypoint"
		})
	}
	return p.Role != "waypoint" &&
		labels.ValidatedSetSelector(f.Spec.GetWorkloadSelector().GetLabels()).Matches(labels.Set(p.Labels))
}

// Check returns one result for each patch of a filter that concerns the proxy.
func Check(f *snapshot.EnvoyFilter, p Proxy) []Result {
	results := make([]Result, len(f.Spec.GetConfigPatches()))
	for i, patch := range f.Spec.GetConfigPatches() {
		if revision, pinned := f.Labels[mesh.RevisionLabel]; pinned && revision != p.Revision {
			results[i] = miss("it is labelled %s=%s, so revision %s does not read it", mesh.RevisionLabel, revision,
				p.Revision)
		} else {
			results[i] = check(patch, p)
		}
	}
	return results
}

// Adds returns the name of what a patch's value brings, or "".
func Adds(patch *networking.EnvoyFilter_EnvoyConfigObjectPatch) string {
	return patch.GetPatch().GetValue().GetFields()["name"].GetStringValue()
}

// maxPattern is the longest proxyVersion that istiod compiles. A longer one matches nothing.
const maxPattern = 1024

// MatchesVersion follows istiod, which searches without anchors and takes a broken pattern for no limit.
func MatchesVersion(patch *networking.EnvoyFilter_EnvoyConfigObjectPatch, version string) bool {
	text := patch.GetMatch().GetProxy().GetProxyVersion()
	if len(text) > maxPattern {
		return false
	}
	pattern, err := regexp.Compile(text)
	return err != nil || pattern.MatchString(version)
}

func check(patch *configPatch, p Proxy) Result {
	proxy := patch.GetMatch().GetProxy()
	if version := p.Metadata["ISTIO_VERSION"]; version != "" && !MatchesVersion(patch, version) {
		return miss("its proxyVersion %s does not match %s", proxy.GetProxyVersion(), version)
	}
	for _, key := range slices.Sorted(maps.Keys(proxy.GetMetadata())) {
		if p.Metadata != nil && p.Metadata[key] != proxy.GetMetadata()[key] {
			return miss("the proxy's metadata %s does not match", key)
		}
	}
	context := patch.GetMatch().GetContext()
	if context != networking.EnvoyFilter_ANY && (context == networking.EnvoyFilter_GATEWAY) != (p.Role == "router") {
		return miss("its context %s is not that of this proxy", context)
	}
	if patch.GetApplyTo() == networking.EnvoyFilter_BOOTSTRAP {
		return undetermined("it patches the bootstrap, which is not served over xDS")
	}
	return judge(patch, sitesOf(patch, p))
}

// judge reads the config after patching: what was added is there, and what was removed cannot be told from a miss.
func judge(patch *configPatch, s sites) Result {
	added, operation := Adds(patch), patch.GetPatch().GetOperation()
	anchored := s.anchor == "" || s.names[s.anchor]
	switch operation {
	case networking.EnvoyFilter_Patch_REMOVE:
		if s.ordered && s.anchor == "" {
			return miss("it names no %s to remove", s.noun)
		}
		if s.ordered && s.names[s.anchor] || !s.ordered && s.found {
			return miss("the %s that it removes is still there", s.noun)
		}
		return undetermined("a removal that worked looks like one that matched nothing")
	case networking.EnvoyFilter_Patch_MERGE, networking.EnvoyFilter_Patch_MERGE_AND_REPLACE_LIST:
		if s.found && (anchored || s.names[added]) {
			return applies
		}
	case networking.EnvoyFilter_Patch_REPLACE:
		if s.ordered && s.anchor == "" {
			return miss("it names no %s to replace", s.noun)
		}
		if s.names[added] {
			return applies
		}
	default:
		needsAnchor := s.ordered &&
			(operation == networking.EnvoyFilter_Patch_INSERT_BEFORE ||
				operation == networking.EnvoyFilter_Patch_INSERT_AFTER)
		anchored = anchored || !needsAnchor
		if s.names[added] && (anchored || !s.ordered) || added == "" && s.found && anchored {
			return applies
		}
		if s.names[added] {
			return undetermined("its anchor " + s.anchor + " is gone, so " + added + " may come from elsewhere")
		}
	}
	switch {
	case !s.found && s.within != "":
		return miss("no %s matches it", s.within)
	case !anchored:
		return miss("its anchor, the %s %s, is not there", s.noun, s.anchor)
	}
	return miss("it matches, but its %s is not in the config: istiod dropped the value, or nothing asks for it", s.noun)
}
