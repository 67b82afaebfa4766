package general

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

const supportedReleases = "https://istio.io/latest/docs/releases/supported-releases/"

var versionRules = []precheck.Rule{
	{
		ID: "target-unknown", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Source: supportedReleases,
		Summary: "This build has no facts about the target release, so it cannot tell what that changes.",
		Fix: "Update the plugin. Or see what each proxy would get with proxy-diff -A --to VERSION, which needs " +
			"no facts; then read that release's upgrade notes, and waive this rule.",
		Match: targetUnknown,
	},
	{
		ID: "kubernetes-range", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Source: supportedReleases,
		Summary: "The target does not support this version of Kubernetes.",
		Fix:     "Upgrade Kubernetes first, to a version that the running Istio supports too.",
		Match:   kubernetesRange,
	},
	{
		ID: "minor-skip", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Source: precheck.CanaryGuide,
		Summary: "One canary upgrade can cross two minors at most.",
		Fix:     "Upgrade in several hops.",
		Match:   minorSkip,
	},
	{
		ID: "revision-name", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Source: precheck.CanaryGuide,
		Summary: "The new revision cannot have this name.",
		Fix:     "Choose another with --revision.",
		Match:   revisionName,
	},
	{
		ID: "proxy-skew", Severity: api.SeverityNote, Source: supportedReleases,
		Summary: "A proxy may be one minor older than its istiod, and never newer.",
		Fix:     "Restart these workloads, or upgrade them with the tool that installed them, before the next hop.",
		Match:   proxySkew,
	},
}

func targetUnknown(c *precheck.Check) {
	if _, known := c.Catalog.FactsOf(c.To); !known {
		c.Report(precheck.Hit{
			Summary: fmt.Sprintf("This build knows Istio 1.%d to 1.%d, so it cannot tell what %s changes.",
				c.Catalog.Oldest().Minor, c.Catalog.Newest().Minor, c.To),
		})
	}
}

func kubernetesRange(c *precheck.Check) {
	facts, known := c.Catalog.FactsOf(c.To)
	if !known {
		return
	}
	kube, err := release.Parse(c.Snapshot.KubeVersion)
	if err != nil {
		c.CannotSee("the Kubernetes version",
			"Check that the API server answers kubectl version, or pass --kube-version with --snapshot.")
		return
	}
	supports := fmt.Sprintf("Istio 1.%d supports Kubernetes %s", facts.Minor, facts.Kubernetes)
	switch {
	case facts.Kubernetes.Contains(kube.Minor):
	case kube.Minor > facts.Kubernetes.Last:
		c.Report(precheck.Hit{
			Severity: api.SeverityWarning,
			Summary:  fmt.Sprintf("%s; this cluster's 1.%d is newer.", supports, kube.Minor),
			Fix:      "Choose a later Istio, or go on to one soon.",
		})
	case facts.KubernetesTested.Contains(kube.Minor):
		c.Report(precheck.Hit{
			Severity: api.SeverityWarning,
			Summary:  fmt.Sprintf("%s; this cluster's 1.%d is tested but not supported.", supports, kube.Minor),
		})
	default:
		c.Report(precheck.Hit{Summary: fmt.Sprintf("%s; this cluster's 1.%d is too old.", supports, kube.Minor)})
	}
}

func minorSkip(c *precheck.Check) {
	if !c.KnowsFromVersion() {
		return
	}
	switch crossed := c.To.Minor - c.FromVersion.Minor; {
	case crossed > precheck.MaxHop:
		c.Report(precheck.Hit{
			Summary: fmt.Sprintf("This upgrade crosses %d minors; one canary upgrade can cross two at most.", crossed),
			Fix:     "Upgrade in hops, finishing each before the next: " + c.DescribeRoute() + ".",
		})
	case crossed == precheck.MaxHop:
		c.Report(precheck.Hit{Severity: api.SeverityNote,
			Summary: fmt.Sprintf("This upgrade skips 1.%d, which a canary may do. The changes of both minors "+
				"arrive at once.", c.To.Minor-1),
			Fix: "Nothing to do."})
	}
}

func revisionName(c *precheck.Check) {
	// The name also goes into that of istiod's Service.
	longest := validation.DNS1123LabelMaxLength - len("istiod-")
	switch name := c.ToRevision; {
	case len(validation.IsDNS1123Label(name)) > 0 || len(name) > longest:
		c.Report(precheck.Hit{
			Summary: fmt.Sprintf("%q cannot name a revision: it takes up to %d lower-case letters, "+
				"digits and inner dashes.", name, longest),
			Fix: fmt.Sprintf("Write it like --revision %d-%d-%d.", c.To.Major, c.To.Minor, c.To.Patch),
		})
	case c.Revision(name) != nil && name != mesh.Default:
	case slices.Contains([]string{mesh.Default, mesh.CanaryTag, mesh.HoldTag}, name) || c.Tag(name) != nil:
		c.Report(precheck.Hit{
			Summary: fmt.Sprintf("%q is the name of a tag, so a revision of that name would claim the "+
				"tag's namespaces.", name),
		})
	}
}

func proxySkew(c *precheck.Check) {
	for _, w := range c.Workloads() {
		for _, pod := range w.Pods {
			proxy, revision := mesh.ProxyVersion(pod), c.Revision(mesh.RevisionOf(pod))
			if !proxy.Known() || revision == nil || !revision.Version.Known() || pod.DeletionTimestamp != nil {
				continue
			}
			if behind := revision.Version.Minor - proxy.Minor; behind < 0 || behind > 1 {
				c.Report(precheck.Hit{Objects: []api.Object{w.Ref}, Summary: fmt.Sprintf(
					"Proxies of 1.%d get their config from istiod 1.%d (revision %s). A proxy may be one minor "+
						"older, and never newer.",
					proxy.Minor, revision.Version.Minor, revision.Name)})
			}
		}
	}
}
