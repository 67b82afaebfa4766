package xds

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/standin"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Twin is an istiod on this machine, which has no login.
type Twin interface {
	// Addresses are those of its plain HTTP and gRPC ports.
	Addresses() (web, xds string)
	// Ended says why its process has ended, if it has.
	Ended() error
}

// targetRefusalError is a refusal of what the old twin takes.
type targetRefusalError refusal

func (r targetRefusalError) Error() string { return r.problem.Error() }

func (p *previewer) twins() bool { return p.istiods[0].twin != nil }

func connectTwin(twin Twin, revision *mesh.Revision, decoder *envoy.Decoder, options Options) (*istiod, error) {
	web, address := twin.Addresses()
	d := &istiod{
		Revision: revision, twin: twin, injectURL: "http://" + web + "/inject",
		injector: &http.Transport{MaxIdleConnsPerHost: options.Concurrency},
	}
	return d, d.open(
		address,
		decoder,
		options,
		grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
	)
}

// PreviewTwins is Preview between two twins, which are also asked to validate the Istio objects in scope.
func PreviewTwins(
	ctx context.Context, twins [2]Twin, request Request, inScope func(namespace string) bool,
	comparison *proxydiff.Comparison,
) error {
	request.Concurrency = cmp.Or(request.Concurrency, DefaultConcurrency)
	p := &previewer{Request: request, spare: findSpareAddresses(request.Mesh)}
	decoder := envoy.NewDecoder()
	for side, revision := range []*mesh.Revision{p.Old, p.New} {
		d, err := connectTwin(twins[side], revision, decoder, p.Options)
		if err != nil {
			return err
		}
		defer d.close()
		p.istiods[side] = d
	}
	if request.OldInjector != nil {
		web, _ := request.OldInjector.Addresses()
		p.istiods[0].injectURL = "http://" + web + "/inject"
	}
	for _, r := range snapshot.IstioResources() {
		for _, object := range p.Mesh.Snapshot.Objects(r) {
			if inScope(object.GetNamespace()) && ctx.Err() == nil {
				p.validate(ctx, r, object, comparison)
			}
		}
	}
	return p.run(ctx, comparison)
}

func (p *previewer) validate(
	ctx context.Context, r *snapshot.Resource, object metav1.Object, comparison *proxydiff.Comparison,
) {
	kind := metav1.GroupVersionKind(object.(snapshot.Sourced).GetObjectKind().GroupVersionKind())
	text := snapshot.AsWritten(object)
	var answers [2]*admissionv1.AdmissionResponse
	err := both(func(side int) (err error) {
		web, _ := p.istiods[side].twin.Addresses()
		answers[side], err = p.istiods[side].admit(ctx, "http://"+web+"/validate", kind, object.GetNamespace(), text)
		return err
	})
	switch failure, failed := errors.AsType[*Error](err); {
	case failed:
		comparison.Unseen(api.Object{Kind: r.Kind, Name: "*"}, "not validated: "+failure.Reason, failure.Fix)
	case err != nil:
		comparison.Unseen(r.Ref(object), "not validated: "+err.Error(), "try again")
	case answers[1].Allowed:
	case answers[0].Allowed:
		comparison.RefusedObject(r.Ref(object), grounds(answers[1]))
	default:
		comparison.Unseen(r.Ref(object), "both sides refuse it, so it may have had no effect: "+grounds(answers[1]),
			"correct it; if a snapshot left that value out, compare the cluster itself")
	}
}

// Injected reports whether a workload's next pod gets its proxy from an injector.
func Injected(w *mesh.Workload) bool { return w.HasProxy() && throughInjector(w) }

// Admit returns the next pod of each workload, as a twin lets it in. One that the twin refuses is left as it was
// written, and its preview then says why. Without a twin, all are.
func Admit(ctx context.Context, twin Twin, revision *mesh.Revision, workloads []*mesh.Workload) ([]*corev1.Pod, error) {
	pods := make([]*corev1.Pod, len(workloads))
	for i, w := range workloads {
		pods[i] = nextPod(w)
	}
	if twin == nil {
		return pods, nil
	}
	d, err := connectTwin(twin, revision, nil, Options{Concurrency: DefaultConcurrency})
	if err != nil {
		return nil, err
	}
	defer d.close()
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(DefaultConcurrency)
	for i, w := range workloads {
		if !Injected(w) {
			continue
		}
		workers.Go(func() error {
			injected, err := d.inject(ctx, pods[i])
			if pods[i] = cmp.Or(injected, pods[i]); errors.As(err, &refusal{}) {
				return nil
			}
			return err
		})
	}
	return pods, workers.Wait()
}

// checkServes catches a gateway to which both twins send nothing, as they would if they both lacked an input.
func checkServes(m *mesh.Mesh, w *mesh.Workload, configs [2]*envoy.Config) error {
	serves := func(config *envoy.Config) bool {
		if w.Role == mesh.RoleWaypoint {
			return config.HasCluster("inbound-vip|")
		}
		return listens(w.Role, config)
	}
	if !w.IsGateway() || serves(configs[0]) || serves(configs[1]) || !standin.MeantToServe(m, w) {
		return nil
	}
	return &Error{
		"it serves nothing on either side, so an input may be missing",
		"check its Gateway, and add what attaches to it; or " + standin.LookLive,
	}
}
