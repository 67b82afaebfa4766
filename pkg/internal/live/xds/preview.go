// Package xds asks two istiods what they would send to a workload, in the name of its proxy. It writes nothing.
package xds

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// DefaultConcurrency keeps a preview's load near that of a small rollout.
const DefaultConcurrency = 4

// stableConfigAttempts bounds the reads of a pair while the mesh's config is changing.
const stableConfigAttempts = 3

// Options say how to preview.
type Options struct {
	// Concurrency is the most requests that each istiod has open at once.
	Concurrency int
	Endpoints   bool
	// Exhaustive gives every workload a preview of its own.
	Exhaustive bool
	// UseTokens allows minting service account tokens where plaintext xDS is off.
	UseTokens bool
}

// Error says why something could not be previewed, and what to do about it.
type Error struct{ Reason, Fix string }

func (e *Error) Error() string { return e.Reason + "; " + e.Fix }

// Request names what to preview.
type Request struct {
	Options
	Mesh     *mesh.Mesh
	Old, New *mesh.Revision
	// Host, if set, is the cluster in which their istiods run.
	Host      *kube.Client
	Workloads []*mesh.Workload
	Report    progress.Func
	// Gate accepts a sidecar without a pod whose inbound ports are unseen, unless some config tells them apart.
	Gate bool
	// OldInjector, if set, injects the pods of the old twin.
	OldInjector Twin
}

type previewer struct {
	Request
	istiods [2]*istiod
	spare   spareAddresses
}

// Preview gives each workload to the comparison, as compared or as unseen. It only fails if ctx ends, or
// with kube.ErrNoForward before any result.
func Preview(ctx context.Context, c *kube.Client, request Request, comparison *proxydiff.Comparison) error {
	request.Concurrency = cmp.Or(request.Concurrency, DefaultConcurrency)
	p := &previewer{Request: request, spare: findSpareAddresses(request.Mesh)}
	decoder := envoy.NewDecoder()
	for i, revision := range []*mesh.Revision{p.Old, p.New} {
		d, err := connect(ctx, c, cmp.Or(request.Host, c), revision, decoder, p.Options)
		if errors.Is(err, kube.ErrNoForward) {
			return err
		} else if err != nil {
			unseen(comparison, p.Workloads, err)
			return ctx.Err()
		}
		defer d.close()
		p.istiods[i] = d
	}
	return p.run(ctx, comparison)
}

func (p *previewer) run(ctx context.Context, comparison *proxydiff.Comparison) error {
	var mu sync.Mutex
	count := progress.Event{Kind: progress.Count, Message: "Previewing workloads", Total: len(p.Workloads)}
	var workers errgroup.Group
	workers.SetLimit(p.Concurrency)
	for _, group := range groups(p.Mesh, p.Workloads, p.Exhaustive) {
		if ctx.Err() != nil {
			break
		}
		workers.Go(func() error {
			p.previewGroup(ctx, group, comparison)
			mu.Lock()
			defer mu.Unlock()
			count.Done += len(group)
			p.Report(count)
			return nil
		})
	}
	return cmp.Or(workers.Wait(), ctx.Err())
}

func unseen(comparison *proxydiff.Comparison, workloads []*mesh.Workload, err error) {
	explained := &Error{err.Error(), "try again"}
	errors.As(err, &explained)
	for _, w := range workloads {
		comparison.Unseen(w.Ref, explained.Reason, explained.Fix)
	}
}

func (p *previewer) previewGroup(ctx context.Context, group []*mesh.Workload, comparison *proxydiff.Comparison) {
	subject, partly, err := p.preview(ctx, group[0])
	for _, w := range group {
		subject.Workloads = append(subject.Workloads, w.Ref)
	}
	if refused, alone := errors.AsType[targetRefusalError](err); alone {
		comparison.RefusedPod(subject.Workloads, refused.problem.Reason)
		return
	}
	if err == nil {
		comparison.Add(subject)
		err = partly
	}
	if err != nil {
		unseen(comparison, group, err)
	}
}

// preview returns what can be compared, and with partly, why that is not all.
func (p *previewer) preview(ctx context.Context, w *mesh.Workload) (_ proxydiff.Subject, partly, err error) {
	var pods [2]*corev1.Pod
	var identities [2]*proxyIdentity
	var errs [2]error
	err = both(func(side int) error {
		pods[side], identities[side], errs[side] = p.identify(ctx, w, p.istiods[side])
		return errs[side]
	})
	if refused, is := errors.AsType[refusal](errs[1]); is && errs[0] == nil && p.twins() {
		return proxydiff.Subject{}, nil, targetRefusalError(refused)
	} else if err != nil {
		return proxydiff.Subject{}, nil, err
	}
	// A change that has reached only one istiod would look like the new revision's doing.
	var configs [2]*envoy.Config
	for range stableConfigAttempts {
		var configStable [2]bool
		if err := both(func(side int) (err error) {
			configs[side], configStable[side], err = p.istiods[side].config(ctx, identities[side])
			return err
		}); err != nil {
			return proxydiff.Subject{}, nil, err
		}
		if configStable[0] && configStable[1] {
			break
		}
	}
	if p.twins() {
		partly = checkServes(p.Mesh, w, configs)
	} else if err := p.checkOwnership(w, configs); err != nil {
		return proxydiff.Subject{}, nil, err
	}
	missed := missesServices(p.Mesh, w, pods[0].Labels, [2]release.Version{p.Old.Version, p.New.Version}, configs)
	if side := slices.Index(missed[:], true); side >= 0 {
		revision := p.istiods[side].Name
		if w.IsGateway() {
			return proxydiff.Subject{}, nil, &Error{
				"it has no pod, so revision " + revision + " did not find its Service", startAPod,
			}
		}
		partly = p.portsUnseen(w, pods[0].Labels, revision)
		configs = [2]*envoy.Config{configs[0].WithoutInboundPorts(), configs[1].WithoutInboundPorts()}
	}
	subject := proxydiff.Subject{
		Labels: pods[1].Labels, Role: identities[1].role, OldMetadata: identities[0].metadata,
		NewMetadata: identities[1].metadata,
		Old:         p.withoutAddress(w, configs[0]), New: p.withoutAddress(w, configs[1]),
	}
	if !p.twins() {
		partly = cmp.Or(p.blindSpot(w), partly)
	}
	if live := w.CurrentPod(); live != nil {
		subject.Labels = live.Labels
	}
	if throughInjector(w) {
		subject.OldPod, subject.NewPod = pods[0], pods[1]
	}
	return subject, partly, nil
}

// both runs the old and the new side at once, so that they see the cluster at the same moment.
func both(run func(side int) error) error {
	var errs [2]error
	var wait sync.WaitGroup
	wait.Go(func() { errs[0] = run(0) })
	errs[1] = run(1)
	wait.Wait()
	return cmp.Or(errs[0], errs[1])
}

// identify returns the workload's pod under one revision, and the node that its proxy would be.
func (p *previewer) identify(ctx context.Context, w *mesh.Workload, d *istiod) (*corev1.Pod, *proxyIdentity, error) {
	var pod *corev1.Pod
	var err error
	version := d.Version
	if throughInjector(w) {
		if pod, err = d.inject(ctx, nextPod(w)); err == nil && mesh.ProxyVersion(pod).Known() {
			version = mesh.ProxyVersion(pod)
		}
	} else {
		pod, err = d.redeploy(ctx, w, p.Mesh.Revision(RevisionOf(p.Mesh, w, "")))
	}
	if err != nil {
		return nil, nil, err
	}
	at := place{name: previewName, addresses: p.addresses(w)}
	if live := w.CurrentPod(); live != nil {
		at.name, at.node = live.Name, live.Spec.NodeName
		running := mesh.ProxyVersion(live)
		if d.Revision == p.Old && mesh.RevisionOf(live) == d.Name && running.Known() {
			version = running
		}
	}
	if !version.Known() {
		return nil, nil, &Error{
			"no image of revision " + d.Name + " tells its version", "install it with images whose tag is the version",
		}
	}
	var mounted *mesh.Revision
	if w.Role == mesh.RoleComponentGateway && !throughInjector(w) {
		mounted = d.Revision
	}
	identity, err := newProxyIdentity(pod, at, version, mounted)
	return pod, identity, err
}

func (p *previewer) withoutAddress(w *mesh.Workload, config *envoy.Config) *envoy.Config {
	config.Identity.IPs = p.addresses(w)
	return config.Anonymous()
}

// addresses are those that a preview poses with. No proxy is connected to a twin, so there a pod's own will do.
func (p *previewer) addresses(w *mesh.Workload) (own []string) {
	if !p.twins() {
		return p.spare.like(p.istiods[0].pods[0])
	}
	if pod := w.CurrentPod(); pod != nil {
		for _, address := range pod.Status.PodIPs {
			own = append(own, address.IP)
		}
	}
	if own == nil {
		return []string{p.spare.v4}
	}
	return own
}

// checkOwnership catches the releases that send nothing to a Gateway until they own it.
func (p *previewer) checkOwnership(w *mesh.Workload, configs [2]*envoy.Config) error {
	if w.Role != mesh.RoleKubeGateway && w.Role != mesh.RoleWaypoint {
		return nil
	}
	for side, d := range p.istiods {
		silent := !listens(w.Role, configs[side]) && listens(w.Role, configs[1-side])
		if silent && RevisionOf(p.Mesh, w, "") != d.Name {
			return &Error{
				"revision " + d.Name + " sends it no listener, perhaps only because it does not own the Gateway",
				"try a copy of the Gateway on that revision, and compare with: proxy-diff POD POD",
			}
		}
	}
	return nil
}

// ownListener is named by its address. With ambient, a gateway also gets others that come from no Gateway.
var ownListener = regexp.MustCompile(`_\d+$`)

func listens(role mesh.Role, config *envoy.Config) bool {
	return slices.ContainsFunc(config.Of(envoy.Listener), func(listener *envoy.Resource) bool {
		return role == mesh.RoleWaypoint || ownListener.MatchString(listener.Name)
	})
}

// blindSpot names the inbound config that istiod finds by a pod's address, which a preview does not have.
func (p *previewer) blindSpot(w *mesh.Workload) error {
	for _, entry := range snapshot.ServiceEntries.In(p.Mesh.Snapshot) {
		selector := entry.Spec.GetWorkloadSelector().GetLabels()
		if entry.Namespace == w.Ref.Namespace && len(selector) > 0 &&
			labels.SelectorFromValidatedSet(selector).Matches(labels.Set(w.Template.Labels)) {
			return &Error{
				"the inbound ports that ServiceEntry " + entry.Name +
					" gives it cannot be previewed; the rest was compared",
				"move one pod, and compare with: proxy-diff POD POD",
			}
		}
	}
	return nil
}

// RevisionOf returns the revision that a workload runs or would get, other than except, or "" if there is none.
func RevisionOf(m *mesh.Mesh, w *mesh.Workload, except string) string {
	var names []string
	for _, pod := range w.Pods {
		names = append(names, mesh.RevisionOf(pod))
	}
	if throughInjector(w) {
		names = append(names, w.Injection.Revision)
	} else {
		names = append(names, mesh.RevisionOf(&corev1.Pod{ObjectMeta: w.Template.ObjectMeta, Spec: w.Template.Spec}))
	}
	for _, name := range names {
		if name != except && m.Revision(name) != nil {
			return name
		}
	}
	return ""
}
