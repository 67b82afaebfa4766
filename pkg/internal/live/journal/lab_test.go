package journal

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

var quick = timings{
	duration: 3 * time.Second, patience: 3200 * time.Millisecond, grace: 2 * time.Second, renew: 100 * time.Millisecond,
	poll: 50 * time.Millisecond,
}

// faults is a connection that can be cut, can send each write twice, and can lose answers.
type faults struct {
	next             http.RoundTripper
	cut, twice, deaf atomic.Bool
}

func (f *faults) RoundTrip(request *http.Request) (*http.Response, error) {
	if f.cut.Load() {
		return nil, errors.New("cut")
	}
	response, err := f.next.RoundTrip(request)
	if err != nil || request.GetBody == nil || !f.twice.Load() && !f.deaf.Load() {
		return response, err
	}
	_ = response.Body.Close()
	if f.deaf.Load() {
		return nil, errors.New("answer lost")
	}
	request = request.Clone(request.Context())
	request.Body, _ = request.GetBody()
	return f.next.RoundTrip(request)
}

type fixture struct {
	*testing.T
	faults
	direct, faulty kubernetes.Interface
	namespace      string
}

func TestOnLab(t *testing.T) {
	l := lab.New(t)
	for namespace, test := range map[string]func(*fixture){
		"save": testSave, "damage": testDamage, "private": testPrivate,
		"contention": testContention, "takeover": testTakeover, "release": testRelease,
	} {
		t.Run(namespace, func(t *testing.T) {
			f := &fixture{T: t, direct: l.Client, namespace: namespace}
			config := rest.CopyConfig(l.Config)
			config.QPS = -1
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { f.next = next; return &f.faults })
			f.faulty = kubernetes.NewForConfigOrDie(config)
			_, err := l.Client.CoreV1().Namespaces().Create(t.Context(),
				&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, createOptions)
			must(t, err)
			test(f)
		})
	}
}

func (f *fixture) load() *Journal {
	j, err := Load(f.Context(), f.faulty, f.namespace)
	must(f.T, err)
	return j
}

func (f *fixture) await(kube kubernetes.Interface) *Lock {
	lock, err := await(f.Context(), kube, f.namespace, nil, quick)
	must(f.T, err)
	return lock
}

func (f *fixture) hold(ctx context.Context, lock *Lock, holder string) (context.Context, func()) {
	held, release, err := lock.Acquire(ctx, holder)
	must(f.T, err)
	f.Cleanup(release)
	return held, release
}

func (f *fixture) wantHeldBy(holder string, err error) {
	f.Helper()
	if !errors.Is(err, record.ErrLocked) || !strings.Contains(err.Error(), "by "+holder+";") {
		f.Errorf("error = %v, want the lock held by %s", err, holder)
	}
}

func (f *fixture) wantLost(held context.Context) {
	f.Helper()
	select {
	case <-held.Done():
	case <-time.After(time.Minute):
	}
	if cause := context.Cause(held); !errors.Is(cause, record.ErrLockLost) {
		f.Errorf("cause = %v, want ErrLockLost", cause)
	}
}

func testSave(f *fixture) {
	j, stale := f.load(), f.load()
	if j.Record != nil {
		f.Fatalf("record = %v, want none", j.Record)
	}
	f.twice.Store(true)
	for _, r := range []*record.Record{recordIn(api.PhaseInstalling), largeRecord(), recordIn(api.PhaseCanary)} {
		j.Record = r
		must(f.T, j.Save(f.Context()))
		if diff := cmp.Diff(r, f.load().Record); diff != "" {
			f.Errorf("(-want +got):\n%s", diff)
		}
	}
	late := f.load()
	f.deaf.Store(true)
	j.Record.Phase = api.PhasePromoting
	if j.Save(f.Context()) == nil {
		f.Error("an unanswered write counts as saved")
	}
	f.deaf.Store(false)
	j.Record.Phase = api.PhasePromoted
	must(f.T, j.Save(f.Context()))
	for _, other := range []*Journal{stale, late} {
		other.Record = recordIn(api.PhaseRolledBack)
		if err := other.Save(f.Context()); !errors.Is(err, errChanged) || f.load().Record.Phase != api.PhasePromoted {
			f.Errorf("error = %v, want errChanged and no write", err)
		}
	}
}

func testDamage(f *fixture) {
	j := f.load()
	j.Record = recordIn(api.PhaseCanary)
	must(f.T, j.Save(f.Context()))
	for want, data := range map[string]string{
		"upgrade the plugin":       `{"formatVersion":"2"}`,
		"kubectl delete configmap": `{"formatVersion":"1","record.json":"{}"}`,
	} {
		_, err := f.direct.CoreV1().ConfigMaps(f.namespace).Patch(f.Context(), Name, types.MergePatchType,
			[]byte(`{"data":`+data+`}`), metav1.PatchOptions{})
		must(f.T, err)
		if _, err := Load(f.Context(), f.direct, f.namespace); err == nil || !strings.Contains(err.Error(), want) {
			f.Errorf("error = %v, want one with %q", err, want)
		}
	}
}

func testPrivate(f *fixture) {
	j := f.load()
	f.twice.Store(true)
	for _, overlay := range []string{"first", strings.Repeat("x", 2<<20), ""} {
		if overlay == "" {
			must(f.T, j.DeletePrivate(f.Context()))
		} else {
			must(f.T, j.SavePrivate(f.Context(), &record.Private{Overlay: overlay}))
		}
		got, err := j.Private(f.Context())
		must(f.T, err)
		if got.Overlay != overlay {
			f.Errorf("overlay has %d bytes, want %d", len(got.Overlay), len(overlay))
		}
	}
}

func testContention(f *fixture) {
	f.twice.Store(true)
	first, second := f.await(f.faulty), f.await(f.direct)
	held, _ := f.hold(f.Context(), first, "first")
	_, _, err := second.Acquire(f.Context(), "second")
	f.wantHeldBy("first", err)
	_, err = await(f.Context(), f.direct, f.namespace, nil, quick)
	f.wantHeldBy("first", err)
	if first.Waited() || held.Err() != nil {
		f.Errorf("waited = %v, held = %v", first.Waited(), context.Cause(held))
	}
	must(f.T, f.direct.CoordinationV1().Leases(f.namespace).Delete(f.Context(), Name, metav1.DeleteOptions{}))
	f.wantLost(held)
}

func testTakeover(f *fixture) {
	held, release := f.hold(f.Context(), f.await(f.faulty), "first")
	f.cut.Store(true)
	f.wantLost(held)
	second := f.await(f.direct)
	f.hold(f.Context(), second, "second")
	f.cut.Store(false)
	release()
	lease, err := second.read(f.Context())
	if err != nil || holderOf(lease) != "second" || !second.Waited() {
		f.Errorf("lease = %v, %v; waited = %v", lease, err, second.Waited())
	}
}

func testRelease(f *fixture) {
	ctx, interrupt := context.WithCancel(f.Context())
	_, release := f.hold(ctx, f.await(f.direct), "first")
	interrupt()
	next, err := await(f.Context(), f.direct, f.namespace, func(progress.Event) { release() }, quick)
	must(f.T, err)
	_, err = f.direct.CoordinationV1().Leases(f.namespace).Get(f.Context(), Name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) || !next.Waited() {
		f.Errorf("after release: %v; waited = %v", err, next.Waited())
	}
}
