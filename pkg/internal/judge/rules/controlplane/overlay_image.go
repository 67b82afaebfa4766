package controlplane

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const imageGuide = "https://istio.io/latest/docs/ops/configuration/security/harden-docker-images/"

var overlayImageRules = []precheck.Rule{
	{
		ID: "overlay-tag-pinned", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  precheck.CanaryGuide,
		Summary: "The overlay fixes an image tag, so the new revision would not run the target version.",
		Fix:     "Remove the tag from the overlay, or set it to the target's.",
		Match:   overlayTagPinned,
	},
	{
		ID: "overlay-hub-changed", Severity: api.SeverityWarning, Source: precheck.CanaryGuide,
		Summary: "The new revision takes its images from another registry.",
		Fix:     "Set global.hub to a registry that has the target's images and that every node can pull from.",
		Match:   overlayHubChanged,
	},
	{
		ID: "overlay-variant-changed", Severity: api.SeverityWarning, Source: imageGuide,
		Summary: "The new revision uses another image variant, which your registry may lack and which has other " +
			"tools inside.",
		Fix:   "Choose the variant with global.variant alone, and keep today's unless the change is meant.",
		Match: overlayVariantChanged,
	},
	{
		ID: "overlay-revision-mismatch", Severity: api.SeverityBlocker, Source: precheck.CanaryGuide,
		Summary: "The new revision's name, its istiod image and the image that it injects do not agree on one version.",
		Fix: "Remove any fixed tag from the overlay, and install the revision again with the target's " +
			"istioctl or charts.",
		Match: overlayRevisionMismatch,
	},
}

func overlayTagPinned(c *precheck.Check) {
	if c.Overlay == nil {
		return
	}
	values := c.Planned().FromOverlay()
	for _, path := range []string{"global.tag", "pilot.tag", "pilot.image", "global.proxy.image"} {
		image := chartText(values, path)
		if strings.HasSuffix(path, ".tag") && image != "" {
			image = "istio/pilot:" + fmt.Sprint(chartValue(values, path))
		}
		hit := precheck.Hit{Objects: []api.Object{values.Ref}}
		switch version := release.OfImage(image); {
		case !strings.Contains(image, "/") || version.Known() && c.To.Admits(version):
			continue
		case runsDigest(c, image) && !c.To.Admits(c.FromVersion):
			hit.Summary = fmt.Sprintf("The overlay fixes %s at the digest that runs today, so the new revision "+
				"would not run %s.", path, c.To)
			hit.Fix = "Set it to the digest of the target's image."
		case path == "global.proxy.image":
			continue
		case version.Known():
			hit.Summary = fmt.Sprintf("The overlay fixes %s at %s, so the new revision would run that and not %s.",
				path, version, c.To)
		default:
			hit.Severity, hit.Candidate = api.SeverityWarning, true
			hit.Summary = fmt.Sprintf("The overlay fixes %s at an image that shows no version. "+
				"Make sure that it is %s.", path, c.To)
		}
		c.Report(hit)
	}
}

// runsDigest reports whether the old revision's istiod, or one of its proxies, runs the digest that an image names.
func runsDigest(c *precheck.Check, image string) bool {
	_, digest, pinned := strings.Cut(image, "@")
	if !pinned || c.FromIfSeen() == nil {
		return false
	}
	runs := func(container *corev1.Container) bool {
		return container != nil && strings.HasSuffix(container.Image, "@"+digest)
	}
	return runs(c.FromIfSeen().Istiod()) ||
		slices.ContainsFunc(snapshot.Pods.In(c.Snapshot), func(pod *corev1.Pod) bool {
			return mesh.RevisionOf(pod) == c.FromIfSeen().Name && runs(mesh.Proxy(&pod.Spec))
		})
}

// isIstiosHub reports whether a hub is one that a release names by itself.
func isIstiosHub(hub string) bool {
	return hub == "" || hub == "docker.io/istio" || release.RetiredHub(hub)
}

func overlayHubChanged(c *precheck.Check) {
	next, differs := arriving(c)
	if !differs {
		return
	}
	before, after := c.Running().InstallValues(), next.InstallValues()
	if before.Root == nil || after.Root == nil {
		return
	}
	facts, _ := c.Catalog.FactsOf(c.To)
	was, will := chartText(before, "global.hub"), cmp.Or(chartText(after, "global.hub"), facts.Hub)
	// Istio's own hubs, those that close among them, are gcp-hosting-retired's matter.
	if was != will && (!isIstiosHub(was) || !isIstiosHub(will)) {
		c.Report(precheck.Hit{Objects: []api.Object{next.Ref()},
			Summary: fmt.Sprintf("The new revision pulls from %s instead of %s. Where nodes cannot, "+
				"moved pods do not start.", cmp.Or(will, "Istio's own hub"), was)})
	}
}

// variants returns the image variant that the values ask for, and the one that their tag ends in.
func variants(values precheck.Document) (asked, inTag string) {
	for _, variant := range []string{"distroless", "debug"} {
		if strings.HasSuffix(chartText(values, "global.tag"), "-"+variant) {
			inTag = variant
		}
	}
	return chartText(values, "global.variant"), inTag
}

func overlayVariantChanged(c *precheck.Check) {
	next, differs := arriving(c)
	if !differs {
		return
	}
	before, after := c.Running().InstallValues(), next.InstallValues()
	if before.Root == nil || after.Root == nil {
		return
	}
	proxyVariant := func(s precheck.Settings, values precheck.Document) string {
		imageType, _ := s.MeshConfig().Text("defaultConfig.image.imageType")
		asked, inTag := variants(values)
		// The ambient profiles choose distroless unless told otherwise.
		if s.Revision == nil && chartValue(values, "global.variant") == nil &&
			slices.Contains(supplied(s), inEnv+"PILOT_ENABLE_AMBIENT") {
			asked = "distroless"
		}
		return cmp.Or(imageType, chartText(values, "global.proxy.variant"), asked, inTag, "default")
	}
	objects := []api.Object{next.Ref()}
	if asked, inTag := variants(after); asked != "" && inTag != "" {
		c.Report(precheck.Hit{
			Objects: objects,
			Summary: fmt.Sprintf("The tag ends in -%s and global.variant adds -%s to it, which names no image.", inTag,
				asked),
		})
	} else if was, will := proxyVariant(c.Running(), before), proxyVariant(next, after); was != will {
		c.Report(precheck.Hit{
			Objects: objects,
			Summary: fmt.Sprintf("Proxies change from the %s image to the %s one, which your registry may lack and "+
				"which has other tools inside.", was, will),
		})
	}
}

func overlayRevisionMismatch(c *precheck.Check) {
	installed := c.Revision(c.ToRevision)
	if installed == nil || installed == c.FromIfSeen() || !installed.Version.Known() {
		return
	}
	report := func(format string, other release.Version) {
		c.Report(precheck.Hit{
			Objects: []api.Object{installed.Ref()},
			Summary: fmt.Sprintf("Revision %s runs istiod %s, but "+format+".", installed.Name, installed.Version,
				other),
		})
	}
	values := c.SettingsOf(installed).InstallValues()
	injected := release.OfImage("istio/proxyv2:" + fmt.Sprint(chartValue(values, "global.tag")))
	// A name often outlives a patch, so only its minor counts.
	named, _ := release.Parse(strings.Replace(installed.Name, "-", ".", 2))
	switch {
	case !c.To.Admits(installed.Version):
		report("the target is %s", c.To)
	case injected.Known() && !injected.Admits(installed.Version):
		report("injects proxies of %s", injected)
	case named.Major == 1 && named.Minor != installed.Version.Minor:
		report("its name says %s", named)
	}
}
