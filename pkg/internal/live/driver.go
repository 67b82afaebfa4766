// Package live is the Driver of a real cluster. The packages below it each talk to one outside thing.
package live

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/xds"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Options are those that only the I/O cares about.
type Options struct {
	// IstioNamespace is found when empty.
	IstioNamespace string
	// Timeout is how long a wait lasts without progress.
	Timeout       time.Duration
	MaxConcurrent int
	Istioctl      IstioctlSource
	Preview       xds.Options
	// Holder names the command in the lock. It is empty for one that writes nothing.
	Holder string
}

// Driver serves one command.
type Driver struct {
	Options
	Cluster *kube.Client
	// Peers are the other given clusters that can concern this one.
	Peers  []Peer
	Report progress.Func
	// AgreeToDownload is nil where there is nobody to ask.
	AgreeToDownload func(ctx context.Context, question string) (bool, error)

	// mesh is the last one observed.
	mesh     *mesh.Mesh
	place    clusters.Place
	links    *clusters.Links
	journal  *journal.Journal
	private  *record.Private
	lock     *journal.Lock
	istioctl *installer.Istioctl
	early    *earlyCheck
	charts   string
	helm     *installer.Helm
	watcher  *kube.Watcher
	// stopWatch is nil until the first step that needs the watcher.
	stopWatch       func()
	eventsForbidden bool
}

// Close ends the watch, and removes a lock that a killed run has left.
func (d *Driver) Close(ctx context.Context) {
	if d.stopWatch != nil {
		d.stopWatch()
	}
	if d.lock != nil {
		d.lock.Clear(ctx)
	}
}

// Read returns the mesh with the given kinds, and fails if the cluster has no Istio.
func (d *Driver) Read(ctx context.Context, kinds []*snapshot.Resource) (*mesh.Mesh, error) {
	seen, err := d.Cluster.Read(ctx, kinds)
	if err != nil {
		return nil, err
	}
	if reason := seen.Unseen(snapshot.Deployments.Resource); reason != "" {
		return nil, fmt.Errorf("cannot look for Istio: %s; use an identity that may list deployments in all namespaces",
			reason)
	}
	m, err := mesh.Build(seen, d.IstioNamespace)
	if err != nil {
		return nil, err
	}
	return m, m.RequireIstio()
}

// Observe first waits for the lock to be free, if the command is to write. Where only the journal cannot be read,
// it returns the mesh together with the error.
func (d *Driver) Observe(ctx context.Context, needs observe.Needs) (w observe.World, err error) {
	kinds := append(snapshot.MeshResources(), snapshot.WorkloadEntries.Resource)
	if needs.Config {
		kinds = snapshot.Usual()
	} else if needs.Callers || needs.Installers {
		kinds = append(snapshot.MeshResources(), mesh.CallerResources()...)
	}
	if w.Mesh, err = d.Read(ctx, kinds); err != nil {
		return observe.World{}, err
	}
	d.mesh, d.IstioNamespace = w.Mesh, w.Mesh.IstioNamespace
	if d.Holder != "" && d.lock == nil {
		if d.lock, err = journal.Await(ctx, d.Cluster.Kube, d.IstioNamespace, d.Report); err != nil {
			return w, err
		} else if d.lock.Waited() {
			return d.Observe(ctx, needs)
		}
	}
	if d.links == nil || needs.Peers {
		d.links = new(d.readLinks(ctx))
	}
	w.Cluster = clusters.New(w.Mesh, *d.links)
	peers, err := d.freshPeers(ctx, w.Cluster, needs)
	if err != nil {
		return observe.World{}, err
	}
	if w = d.Join(w, peers); d.journal == nil {
		if d.journal, err = journal.Load(ctx, d.Cluster.Kube, d.IstioNamespace); err != nil {
			return w, err
		}
	}
	if w.Record = d.journal.Record; needs.Installers {
		if w.Unread = d.ReadSettings(ctx, &w); w.Unread == nil {
			w.Installed, w.Unread = installer.Installed(ctx, d.Cluster, d.IstioNamespace, w.Place.Remote)
		}
	}
	return w, nil
}

// GoOnFrom takes over what another driver has observed.
func (d *Driver) GoOnFrom(other *Driver) {
	d.IstioNamespace, d.Peers, d.mesh, d.place = other.IstioNamespace, other.Peers, other.mesh, other.place
	d.links, d.journal, d.private = other.links, other.journal, other.private
}

// ReadSettings adds the journal's private part and Helm's releases to a world.
func (d *Driver) ReadSettings(ctx context.Context, w *observe.World) (err error) {
	names := w.Mesh.Releases()
	if current := w.Current(); current.Active() && d.journal != nil {
		if d.private == nil {
			if d.private, err = d.journal.Private(ctx); err != nil {
				return err
			}
		}
		if w.Private = *d.private; current.Helm != nil {
			names = append(names, current.Helm.Base, current.Helm.From, current.Helm.To)
		}
	}
	w.Releases, err = installer.ReadReleases(ctx, d.Cluster, names)
	return err
}

// Lock takes the lock that Observe found free.
func (d *Driver) Lock(ctx context.Context) (held context.Context, user string, release func(), err error) {
	user = d.Cluster.User(ctx)
	host, _ := os.Hostname() // The user and the process still tell holders apart.
	held, release, err = d.lock.Acquire(ctx,
		fmt.Sprintf("%s on %s (%s, process %d)", user, host, d.Holder, os.Getpid()))
	return held, user, release, err
}

// Save writes the journal.
func (d *Driver) Save(ctx context.Context, save upgrade.Save) error {
	if save.Last && !save.Record.Active() {
		if err := d.journal.DeletePrivate(ctx); err != nil {
			return err
		}
	}
	news := save.Record.News(d.journal.Record)
	d.journal.Record = save.Record
	if err := write(ctx, d.journal.Save); err != nil {
		return err
	}
	defer d.announce(ctx, news)
	if save.Private == nil {
		return nil
	}
	d.private = new(*save.Private)
	return write(ctx, func(ctx context.Context) error { return d.journal.SavePrivate(ctx, d.private) })
}

// writeGrace is how long a write that has begun may take after Ctrl-C.
const writeGrace = 5 * time.Second

// write begins no write once ctx has ended. One that has begun may finish, unless the lock was lost.
func write(ctx context.Context, send func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), record.ErrLockLost) {
			cancel()
		} else {
			time.AfterFunc(writeGrace, cancel)
		}
	})()
	return send(graceful)
}

// Info tells the operator one line.
func (d *Driver) Info(format string, args ...any) {
	d.Report(progress.Event{Kind: progress.Info, Message: fmt.Sprintf(format, args...)})
}
