package general

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
	typev1beta1 "istio.io/api/type/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	envoypatch "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/patch"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var configRules = []precheck.Rule{
	{
		ID: "config-pinned-to-revision", Severity: api.SeverityBlocker,
		Source:  "https://istio.io/latest/docs/reference/config/labels/#IoIstioRev",
		Summary: "Config labelled istio.io/rev is read by that revision alone, so workloads lose it when they move.",
		Fix:     "Remove the label, so that both revisions read it.",
		Match:   configPinnedToRevision,
	},
	{
		ID: "envoyfilter-version-pinned", Severity: api.SeverityBlocker,
		Source:  "https://istio.io/latest/docs/reference/config/networking/envoy-filter/",
		Summary: "A patch is limited to today's proxy version, so it stops applying on the new one without any error.",
		Fix:     "Add a copy of the patch for the target version, keep the old one, and check it with proxy-diff.",
		Match:   envoyFilterVersionPinned,
	},
}

func configPinnedToRevision(c *precheck.Check) {
	for _, r := range snapshot.IstioResources() {
		configs := c.Snapshot.Objects(r)
		for _, config := range configs {
			if precheck.ReadBy(config, c.ToRevision) || precheck.ShippedWithIstio(config) ||
				hasCopyFor(c.ToRevision, config, configs) {
				continue
			}
			label, objects := config.GetLabels()[mesh.RevisionLabel], []api.Object{r.Ref(config)}
			if from := c.From(); from == nil || from.Name == label {
				c.Report(precheck.Hit{Objects: objects,
					Summary: fmt.Sprintf("These are labelled istio.io/rev=%s, so revision %s does not read them and "+
						"workloads lose them when they move.", label, c.ToRevision),
					Fix: fmt.Sprintf("Remove the label, or add copies labelled istio.io/rev=%s.", c.ToRevision)})
			} else if c.Revision(label) == nil {
				c.Report(precheck.Hit{Severity: api.SeverityNote, Objects: objects,
					Summary: fmt.Sprintf("These are labelled istio.io/rev=%s, which is no revision's own name. "+
						"Tags do not count for config, so no istiod reads them, now or after the upgrade.", label),
					Fix: "Delete them. Removing the label instead puts them into effect at once."})
			}
		}
	}
}

func hasCopyFor(revision string, config metav1.Object, all []metav1.Object) bool {
	return slices.ContainsFunc(all, func(other metav1.Object) bool {
		return other.GetNamespace() == config.GetNamespace() && precheck.ReadBy(other, revision) &&
			proto.Equal(other.(snapshot.IstioConfig).Message(), config.(snapshot.IstioConfig).Message())
	})
}

func envoyFilterVersionPinned(c *precheck.Check) {
	filters := snapshot.EnvoyFilters.In(c.Snapshot)
	var today []string
	for _, filter := range filters {
		// A filter that the new revision does not read at all is another rule's finding.
		if !precheck.ReadBy(filter, c.ToRevision) ||
			c.FromIfSeen() != nil && !precheck.ReadBy(filter, c.FromIfSeen().Name) {
			continue
		}
		for i, p := range filter.Spec.GetConfigPatches() {
			if envoypatch.MatchesVersion(p, c.To.String()) {
				continue
			}
			if today == nil {
				today = proxyVersions(c)
			}
			if slices.ContainsFunc(today, func(version string) bool { return envoypatch.MatchesVersion(p, version) }) &&
				!hasSuccessor(c, filter, p, filters) {
				c.Report(precheck.Hit{Objects: []api.Object{snapshot.EnvoyFilters.Ref(filter)},
					Summary: fmt.Sprintf("Patch %d applies to proxies matching %s, so it stops applying on %s "+
						"without any error.",
						i+1, p.GetMatch().GetProxy().GetProxyVersion(), c.To),
					Fix: fmt.Sprintf("Add a copy of the patch for %d.%d, keep the old one, and check it with "+
						"proxy-diff.", c.To.Major, c.To.Minor)})
			}
		}
	}
}

// proxyVersions returns the versions that proxies report today; stale ones may trail istiod.
func proxyVersions(c *precheck.Check) []string {
	versions := map[string]bool{}
	if c.KnowsFromVersion() {
		versions[c.FromVersion.String()] = true
	}
	for _, pod := range snapshot.Pods.In(c.Snapshot) {
		if version := mesh.ProxyVersion(pod); version.Known() && !mesh.Finished(pod) {
			versions[version.String()] = true
		}
	}
	return slices.Collect(maps.Keys(versions))
}

// hasSuccessor looks for a patch that does the same job, for the same workloads, on the target.
func hasSuccessor(
	c *precheck.Check, filter *snapshot.EnvoyFilter, old *precheck.Patch, all []*snapshot.EnvoyFilter,
) bool {
	return slices.ContainsFunc(all, func(other *snapshot.EnvoyFilter) bool {
		return other.Namespace == filter.Namespace && precheck.ReadBy(other, c.ToRevision) &&
			maps.Equal(other.Spec.GetWorkloadSelector().GetLabels(), filter.Spec.GetWorkloadSelector().GetLabels()) &&
			slices.EqualFunc(other.Spec.GetTargetRefs(), filter.Spec.GetTargetRefs(),
				func(a, b *typev1beta1.PolicyTargetReference) bool { return proto.Equal(a, b) }) &&
			slices.ContainsFunc(other.Spec.GetConfigPatches(), func(p *precheck.Patch) bool {
				return sameJob(p, old) && envoypatch.MatchesVersion(p, c.To.String())
			})
	})
}

// sameJob lets the values differ in detail, since that is the reason to have one patch for each version.
func sameJob(a, b *precheck.Patch) bool {
	if a.GetApplyTo() != b.GetApplyTo() || a.GetPatch().GetOperation() != b.GetPatch().GetOperation() ||
		!proto.Equal(place(a), place(b)) {
		return false
	}
	first, second := a.GetPatch().GetValue().GetFields(), b.GetPatch().GetValue().GetFields()
	if name := first["name"].GetStringValue(); name != "" {
		return name == second["name"].GetStringValue()
	}
	return slices.Equal(slices.Sorted(maps.Keys(first)), slices.Sorted(maps.Keys(second)))
}

// place is a patch's match without the version.
func place(p *precheck.Patch) proto.Message {
	return &networking.EnvoyFilter_EnvoyConfigObjectMatch{
		Context: p.GetMatch().GetContext(), ObjectTypes: p.GetMatch().GetObjectTypes(),
		Proxy: &networking.EnvoyFilter_ProxyMatch{Metadata: p.GetMatch().GetProxy().GetMetadata()},
	}
}
