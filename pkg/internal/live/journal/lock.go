package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// runAnnotation tells apart two runs that give the same holder name.
const runAnnotation = "meshupgrade/run"

// timings are all measured on this machine's clock. The times in the Lease are only for people.
type timings struct {
	// duration is how long a lease must stand still before it can be taken over.
	duration time.Duration
	// patience is the longest that Await waits.
	patience time.Duration
	// grace is how long a holder carries on without a renewal. It is well short of duration.
	grace       time.Duration
	renew, poll time.Duration
}

var defaultTimings = timings{
	duration: 15 * time.Second, patience: 20 * time.Second, grace: 10 * time.Second,
	renew: 2 * time.Second, poll: 500 * time.Millisecond,
}

func heldBy(holder string) error {
	return fmt.Errorf("%w by %s; wait until that command ends, then run this one again",
		record.ErrLocked, cmp.Or(holder, "another run"))
}

// lost is the cause with which the context of a held lock ends. Why is nil if another run has taken it.
func lost(why error) error {
	because := ""
	if why != nil {
		because = " because the API server could not be reached (" + why.Error() + ")"
	}
	return fmt.Errorf(
		"%w%s, so nothing more was written; look at kubectl meshupgrade status, then run the command again",
		record.ErrLockLost, because)
}

// Lock is the right to write to a mesh, which was free when Await returned.
type Lock struct {
	leases    coordinationclient.LeaseInterface
	namespace string
	timings
	// lease is the last one seen, and nil if there was none.
	lease  *coordinationv1.Lease
	run    string
	waited bool
}

// Await waits until the lock is free or abandoned, and returns record.ErrLocked if its holder lives on.
// It only reads.
func Await(ctx context.Context, kube kubernetes.Interface, namespace string, report progress.Func) (*Lock, error) {
	return await(ctx, kube, namespace, report, defaultTimings)
}

func await(
	ctx context.Context, kube kubernetes.Interface, namespace string, report progress.Func, t timings,
) (*Lock, error) {
	l := &Lock{leases: kube.CoordinationV1().Leases(namespace), namespace: namespace, timings: t, run: rand.Text()}
	var firstSeen, lastRenewed time.Time
	for {
		before, asked := l.lease, time.Now()
		var err error
		if l.lease, err = l.read(ctx); err != nil {
			return nil, err
		}
		holder := holderOf(l.lease)
		switch {
		case holder == "":
			return l, nil
		case !l.waited:
			l.waited, firstSeen, lastRenewed = true, time.Now(), time.Now()
			if report != nil {
				report(progress.Event{
					Kind:    progress.Info,
					Message: fmt.Sprintf("Waiting up to %s for the lock, which %s holds", t.patience, holder),
				})
			}
		case l.lease.ResourceVersion != before.ResourceVersion:
			lastRenewed = time.Now()
			if lastRenewed.Sub(firstSeen)+t.duration > t.patience {
				return nil, heldBy(holder)
			}
		case asked.Sub(lastRenewed) >= t.duration:
			return l, nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(t.poll):
		}
	}
}

// Waited reports whether another run held the lock, so that what was read before may be stale.
func (l *Lock) Waited() bool { return l.waited }

// Acquire takes the lock, or returns record.ErrLocked if another run has taken it since Await.
// The held context ends with ctx, or with the cause record.ErrLockLost. The lock is renewed until
// release is called, also after ctx has ended, so that an interrupted run can stop in order.
func (l *Lock) Acquire(ctx context.Context, holder string) (held context.Context, release func(), err error) {
	asked := time.Now()
	if err := l.take(ctx, holder); err != nil {
		return nil, nil, err
	}
	held, lose := context.WithCancelCause(ctx)
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	renewer.Go(func() {
		if why := l.keep(renewing, asked); renewing.Err() == nil {
			lose(lost(why))
		}
	})
	return held, sync.OnceFunc(func() {
		lose(nil)
		stopRenewing()
		renewer.Wait()
		l.drop(context.WithoutCancel(ctx))
	}), nil
}

// Clear removes the lease that a killed run left, if this run has not taken it over.
// If that fails, the next run tries again.
func (l *Lock) Clear(ctx context.Context) {
	if l.lease != nil && !l.owns(l.lease) && l.take(ctx, "a run that clears an abandoned lock") == nil {
		l.drop(context.WithoutCancel(ctx))
	}
}

func (l *Lock) take(ctx context.Context, holder string) error {
	now := metav1.NowMicro()
	wanted := &coordinationv1.Lease{ObjectMeta: newHeader(l.namespace), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: ptr.To(cmp.Or(holder, "unknown")), AcquireTime: &now, RenewTime: &now,
		LeaseDurationSeconds: ptr.To(int32(max(1, l.duration.Seconds()))),
	}}
	wanted.Annotations = map[string]string{runAnnotation: l.run}
	var lease *coordinationv1.Lease
	var err error
	if l.lease == nil {
		lease, err = l.leases.Create(ctx, wanted, createOptions)
	} else {
		wanted.UID, wanted.ResourceVersion = l.lease.UID, l.lease.ResourceVersion
		lease, err = l.leases.Update(ctx, wanted, updateOptions)
	}
	if lostRace(err) || l.lease != nil && apierrors.IsNotFound(err) {
		// The race can be with this very write, if its first answer was lost.
		if lease, err = l.read(ctx); err == nil && !l.owns(lease) {
			return heldBy(holderOf(lease))
		}
	}
	if err != nil {
		return fmt.Errorf("taking the lock, Lease %s/%s: %w", l.namespace, Name, err)
	}
	l.lease = lease
	return nil
}

// keep renews the lease until ctx ends or the lock is lost. It returns why the API server could not be reached, if so.
func (l *Lock) keep(ctx context.Context, renewed time.Time) error {
	for kept := true; kept; {
		inTime, cancel := context.WithDeadline(ctx, renewed.Add(l.grace))
		renewed, kept = l.renewOnce(inTime)
		timedOut := inTime.Err() != nil
		if cancel(); !kept && timedOut {
			return fmt.Errorf("no answer for %s", l.grace)
		}
	}
	return nil
}

// renewOnce returns the time at which it sent the renewal that succeeded.
func (l *Lock) renewOnce(ctx context.Context) (sent time.Time, kept bool) {
	for pause := l.renew; ; pause = l.poll {
		select {
		case <-ctx.Done():
			return sent, false
		case <-time.After(pause):
		}
		sent = time.Now()
		l.lease.Spec.RenewTime = &metav1.MicroTime{Time: sent}
		lease, err := l.leases.Update(ctx, l.lease, updateOptions)
		if err == nil {
			l.lease = lease
			return sent, true
		}
		if lease, err = l.read(ctx); err != nil {
			continue
		}
		if !l.owns(lease) {
			return sent, false
		}
		l.lease = lease
	}
}

// drop deletes the lease if it is still this run's. If that fails, the lease runs out by itself.
func (l *Lock) drop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, l.grace/2)
	defer cancel()
	_ = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := l.read(ctx)
		if err != nil || !l.owns(lease) {
			return err
		}
		return l.leases.Delete(ctx, Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{ResourceVersion: &lease.ResourceVersion},
		})
	})
}

// read returns nil if there is no lease.
func (l *Lock) read(ctx context.Context) (*coordinationv1.Lease, error) {
	lease, err := l.leases.Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the lock, Lease %s/%s: %w", l.namespace, Name, err)
	}
	return lease, nil
}

func (l *Lock) owns(lease *coordinationv1.Lease) bool {
	return lease != nil && lease.Annotations[runAnnotation] == l.run && holderOf(lease) != ""
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}
