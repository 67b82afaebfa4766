// Package sim is the Driver of the tests: the real loop and the real decisions run on a cluster in memory.
package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// Cluster adds the journal and its lock to a cluster in memory.
type Cluster struct {
	*kubesim.Cluster
	// Journal and Private are the journal's two parts as JSON, or nil.
	Journal, Private []byte
	// Holder names whoever has the lock.
	Holder string
	// Machines holds, by revision, the proxies that are connected from outside the cluster.
	Machines map[string][]string
	// SideBySide is how many steps begin together.
	SideBySide int
	// Root is its root of trust, and Given are the other clusters of the last Survey.
	Root  string
	Given []*Cluster

	// known is what was last seen of those.
	known    map[*Cluster]observe.World
	loseLock context.CancelCauseFunc
}

var _ run.Driver = (*Cluster)(nil)

// The journal's parts, as Intercept sees their writes.
var (
	JournalRef = journalRef("ConfigMap")
	PrivateRef = journalRef("Secret")
)

func journalRef(kind string) (ref step.Ref) {
	ref.Kind, ref.Namespace, ref.Name = kind, meshtest.IstioNamespace, "meshupgrade-journal"
	return ref
}

// New returns a cluster with the builder's objects, and no journal.
func New(t testing.TB, b *meshtest.Builder) *Cluster {
	return &Cluster{Cluster: kubesim.New(t, b), Machines: map[string][]string{}, SideBySide: 1}
}

// Record reads the journal. It is nil where there is none.
func (c *Cluster) Record() (r *record.Record, err error) {
	if c.Journal == nil {
		return nil, nil
	}
	if err := json.Unmarshal(c.Journal, &r); err != nil {
		return nil, err
	}
	return r, r.Check()
}

// Observe takes one tick.
func (c *Cluster) Observe(_ context.Context, needs observe.Needs) (w observe.World, err error) {
	c.Tick()
	if w, err = c.alone(needs); err != nil {
		return w, err
	}
	if err = c.refresh(needs); err != nil {
		return observe.World{}, err
	}
	return c.among(w), nil
}

func (c *Cluster) alone(needs observe.Needs) (w observe.World, err error) {
	if c.Unreachable {
		return w, ErrUnreachable
	}
	if w.Record, err = c.Record(); err != nil {
		return w, err
	}
	w.Mesh = c.Mesh()
	if w.Cluster = clusters.New(w.Mesh, c.links()); needs.Installers {
		if w.Installed, w.Releases = c.Installed(), c.Releases(); c.Private != nil {
			err = json.Unmarshal(c.Private, &w.Private)
		}
	}
	return w, err
}

// Fetch has no istioctl to run a precheck with.
func (c *Cluster) Fetch(_ context.Context, q observe.Questions) (facts observe.Facts, err error) {
	if q.Install != nil {
		facts.Rendered = c.Render(*q.Install)
	}
	if q.Shared != nil {
		facts.Shared = c.RenderShared(q.Shared.Revision, q.Shared.Version.String())
	}
	if q.Precheck {
		facts.Istioctl = &observe.IstioctlCheck{}
	}
	if q.UsersOf != "" {
		facts.Users = c.usersOf(q.UsersOf)
	}
	return facts, nil
}

// Lock fails while Holder is set.
func (c *Cluster) Lock(ctx context.Context) (held context.Context, user string, release func(), err error) {
	if c.Holder != "" {
		return nil, "", nil, fmt.Errorf("%w by %s", record.ErrLocked, c.Holder)
	}
	c.Holder = "sim"
	held, c.loseLock = context.WithCancelCause(ctx)
	return held, c.Holder, func() {
		c.LoseLock()
		c.Holder, c.loseLock = "", nil
	}, nil
}

// LoseLock takes the lock away from the run that holds it, if one does.
func (c *Cluster) LoseLock() {
	if c.loseLock != nil {
		c.loseLock(record.ErrLockLost)
	}
}

// Save writes the two parts one after the other, in the order that upgrade.Save asks for.
func (c *Cluster) Save(ctx context.Context, save upgrade.Save) error {
	if save.Last && !save.Record.Active() {
		if err := c.store(ctx, PrivateRef, &c.Private, ""); err != nil {
			return err
		}
	}
	if err := c.store(ctx, JournalRef, &c.Journal, step.ValueOf(save.Record)); err != nil || save.Private == nil {
		return err
	}
	return c.store(ctx, PrivateRef, &c.Private, step.ValueOf(save.Private))
}

func (c *Cluster) store(ctx context.Context, ref step.Ref, part *[]byte, content step.Value) error {
	store := func() {
		if *part = nil; content != "" {
			*part = []byte(content)
		}
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case c.Intercept != nil:
		return c.Intercept(kubesim.Write{Ref: ref, Verb: "update"}, store)
	}
	store()
	return nil
}

// Do runs the steps in turn. Those that begin together all run, whatever becomes of the first.
func (c *Cluster) Do(ctx context.Context, steps []step.Step, goOn bool) []step.Result {
	results, halted := make([]step.Result, len(steps)), false
	for i, each := range steps {
		if ctx.Err() != nil || halted && !goOn && i%c.SideBySide == 0 {
			break
		}
		results[i] = c.Cluster.Do(each.Do)
		halted = halted || results[i].Status.Halts()
	}
	return results
}
