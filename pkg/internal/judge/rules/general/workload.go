package general

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const injectionGuide = "https://istio.io/latest/docs/setup/additional-setup/sidecar-injection/"

var workloadRules = []precheck.Rule{
	{
		ID: "injection-label-wins", Severity: api.SeverityNote, Source: precheck.CanaryGuide,
		Summary: "These namespaces have both istio-injection=enabled and istio.io/rev. The first wins, " +
			"so they follow the default tag.",
		Fix:   "Nothing to do: a move that relabels a namespace removes istio-injection, and rollback restores it.",
		Match: injectionLabelWins,
	},
	{
		ID: "pinned-to-old-revision", Severity: api.SeverityWarning, Source: precheck.CanaryGuide,
		Summary: "These name the old revision in their istio.io/rev label and cannot be relabelled, " +
			"so they will hold up finalize.",
		Fix:   "Label them with a tag at their source, and replace their pods.",
		Match: pinnedToOldRevision,
	},
	{
		ID: "label-names-nothing", Severity: api.SeverityWarning, Source: injectionGuide,
		Summary: "An injection label names no revision or tag, so new pods start without a proxy.",
		Fix:     "Label them with a tag or revision that exists, or remove the label.",
		Match:   labelNamesNothing,
	},
	{
		ID: "proxy-image-pinned", Severity: api.SeverityWarning, Source: injectionGuide,
		Summary: "These pod templates fix the proxy's image, so they keep that proxy on the new revision.",
		Fix:     "As they move, remove the pin where an injector serves them, and elsewhere raise the image's tag.",
		Match:   proxyImagePinned,
	},
	{
		ID: "workload-not-restartable", Severity: api.SeverityWarning, Source: precheck.CanaryGuide,
		Summary: "A rolling restart would not replace these pods, so they keep the old proxy and hold up finalize.",
		Fix:     "Replace their pods yourself once their namespace has moved.",
		Match:   workloadNotRestartable,
	},
}

func injectionLabelWins(c *precheck.Check) {
	for _, namespace := range snapshot.Namespaces.In(c.Snapshot) {
		if namespace.Labels[mesh.InjectionLabel] == "enabled" && namespace.Labels[mesh.RevisionLabel] != "" {
			c.Found(snapshot.Namespaces.Ref(namespace))
		}
	}
}

func pinnedToOldRevision(c *precheck.Check) {
	from := c.From()
	// Where a tag has the revision's name, as default can, the label follows the tag.
	if from == nil || from.Name == c.ToRevision || c.Tag(from.Name) != nil {
		return
	}
	relabelled := func(object api.Object) {
		c.Report(precheck.Hit{Severity: api.SeverityNote, Objects: []api.Object{object},
			Summary: fmt.Sprintf("These name revision %s in their istio.io/rev label, so promote will change it to %s.",
				from.Name, c.ToRevision),
			Fix: "If Git holds the label, change it there too. With a tag in its place, later upgrades " +
				"change no label."})
	}
	for _, namespace := range snapshot.Namespaces.In(c.Snapshot) {
		if namespace.Labels[mesh.RevisionLabel] == from.Name {
			relabelled(snapshot.Namespaces.Ref(namespace))
		}
	}
	for _, gateway := range c.KubeGateways() {
		if gateway.Labels[mesh.RevisionLabel] == from.Name {
			relabelled(gateway.Ref())
		}
	}
	for _, w := range c.Meshed() {
		if !w.Injected() || w.Template.Labels[mesh.RevisionLabel] != from.Name || !podLabelCounts(c, w) {
			continue
		}
		switch w.Object.(type) {
		case nil, *corev1.Pod, *batchv1.Job:
			c.Found(w.Ref)
		default:
			relabelled(w.Ref)
		}
	}
}

// podLabelCounts is false where the namespace's labels, or an opt-out, outrank the template's revision label.
func podLabelCounts(c *precheck.Check, w *mesh.Workload) bool {
	return c.Routing().NamespaceLabels(w.Ref.Namespace).Equal(mesh.InjectionLabels{}) &&
		w.Template.Labels[mesh.InjectLabel] != "false"
}

func labelNamesNothing(c *precheck.Check) {
	routing := c.Routing()
	if !c.Sees(snapshot.Namespaces.Resource, snapshot.MutatingWebhooks.Resource) {
		return
	}
	// The upgrade matters to these only if it installs that revision, or takes a proxy away that they still have.
	report := func(object api.Object, label, effect string, hasProxy bool) {
		hit := precheck.Hit{
			Objects: []api.Object{object}, Summary: fmt.Sprintf("No revision answers to %s, so %s.", label, effect),
		}
		if label == mesh.RevisionLabel+"="+c.ToRevision {
			hit.Summary += " Once it is installed, it serves them outside any wave."
		} else if !hasProxy {
			hit.Severity = api.SeverityNote
		}
		c.Report(hit)
	}
	proxied := map[string]bool{}
	for _, w := range c.Workloads() {
		proxied[w.Ref.Namespace] = proxied[w.Ref.Namespace] || len(w.Proxies()) > 0
	}
	const uninjected = "new pods start without a proxy"
	for _, namespace := range snapshot.Namespaces.In(c.Snapshot) {
		labels := mesh.LabelsOf(namespace.Labels)
		name := labels.Name()
		if labels.Injection != nil {
			name = map[string]string{"enabled": mesh.Default}[*labels.Injection]
		}
		// An injector with narrower selectors than usual still answers to its name.
		if name != "" && routing.NamespaceInjector(namespace.Name).Webhook == "" && !hasInjector(c, name) {
			report(snapshot.Namespaces.Ref(namespace), labels.Pairs()[0], uninjected, proxied[namespace.Name])
		}
	}
	for _, w := range c.Workloads() {
		name := w.Template.Labels[mesh.RevisionLabel]
		if name != "" && w.Injected() && podLabelCounts(c, w) && len(w.Injection.Called) == 0 && !hasInjector(c, name) {
			report(w.Ref, mesh.RevisionLabel+"="+name, uninjected, len(w.Proxies()) > 0)
		}
	}
	for _, gateway := range c.KubeGateways() {
		name := gateway.Labels[mesh.RevisionLabel]
		if name != "" && gateway.Owner == "" && c.Tag(name) == nil && c.Sees(snapshot.Deployments.Resource) {
			report(gateway.Ref(), mesh.RevisionLabel+"="+name, "nothing programs these gateways", false)
		}
	}
}

func hasInjector(c *precheck.Check, name string) bool {
	if tag := c.Tag(name); tag != nil && tag.Injector != nil {
		return true
	}
	revision := c.Revision(name)
	return revision != nil && revision.Injector != nil && name != mesh.Default
}

func proxyImagePinned(c *precheck.Check) {
	stale := func(image string) bool { return image != "" && !c.To.Admits(release.OfImage(image)) }
	for _, w := range c.Meshed() {
		if stale(w.PinnedImage()) {
			c.Report(precheck.Hit{Objects: []api.Object{w.Ref}, Fix: unpin(c, w)})
		}
	}
	// Without a slash the value is only the last part of the name, and the tag follows the release.
	if image, _ := c.Planned().Value("global.proxy.image"); strings.Contains(image.Value, "/") && stale(image.Value) {
		c.Report(precheck.Hit{Objects: []api.Object{image.Ref},
			Summary: "The value global.proxy.image names a whole image, so the new revision would inject that same " +
				"proxy everywhere.",
			Fix: "Point it at the target's image, or set only the hub."})
	}
}

// unpin minds that only an injector replaces the image auto.
func unpin(c *precheck.Check, w *mesh.Workload) string {
	switch proxy := mesh.Proxy(&w.Template.Spec); {
	case proxy == nil || proxy.Image != w.PinnedImage():
		return fmt.Sprintf("Remove the annotation sidecar.istio.io/proxyImage. If they need a build of your own, "+
			"point it at one of %s as they move.", c.To)
	case w.Injection.Revision == "":
		return fmt.Sprintf("No injector is seen to serve these. Once the new revision runs, point istio-proxy at it "+
			"and raise its tag to %s, or else turn injection on first.", c.To)
	}
	return "Set the image of container istio-proxy to auto."
}

func workloadNotRestartable(c *precheck.Check) {
	stays := func(pod *corev1.Pod) bool {
		revision := mesh.RevisionOf(pod)
		return pod.DeletionTimestamp == nil && revision != "" && revision != c.ToRevision &&
			(c.FromIfSeen() == nil || revision == c.FromIfSeen().Name)
	}
	for _, w := range c.Workloads() {
		obstacle := w.RestartObstacle()
		// With its kind unseen, a controller looks like one that cannot be restarted.
		r := cmp.Or(snapshot.Lookup("apps", w.Ref.Kind), snapshot.Lookup(snapshot.Rollouts.Group, w.Ref.Kind))
		if r != nil && !c.Sees(r) {
			continue
		}
		if obstacle != nil && w.Injected() && slices.ContainsFunc(w.Pods, stays) {
			if obstacle.Evictable {
				obstacle.Fix += "; or pass --evict to promote"
			}
			c.Report(precheck.Hit{Objects: []api.Object{w.Ref},
				Summary: fmt.Sprintf("The old proxy will stay and hold up finalize: %s.", obstacle.Reason),
				Fix:     fmt.Sprintf("Once its namespace has moved: %s.", obstacle.Fix)})
		}
	}
}
