package kubesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// helmRelease holds the records that were deployed, and that of a run which has not ended.
type helmRelease struct {
	history []*settings.Release
	running *settings.Release
}

func (h *helmRelease) last() *settings.Release {
	if h == nil {
		return nil
	}
	if len(h.history) == 0 {
		return h.running
	}
	return h.history[len(h.history)-1]
}

// Releases returns each release as it was last deployed.
func (c *Cluster) Releases() (all settings.Releases) {
	byName := func(a, b mesh.ReleaseName) int { return a.Ref().Compare(b.Ref()) }
	for _, name := range slices.SortedFunc(maps.Keys(c.releases), byName) {
		r := *c.releases[name].last()
		if r.Pending = nil; c.releases[name].running != nil {
			r.Pending = c.releases[name].running.Pending
		}
		all = append(all, &r)
	}
	return all
}

// AddRelease makes it so that Helm has installed a chart: base, istiod, or one that holds the workloads given.
// Its objects replace those of the same name.
func (c *Cluster) AddRelease(name mesh.ReleaseName, chart, version, values string, workloads ...api.Object) {
	parsed, err := release.Parse(version)
	c.check(err)
	var given manifest
	for _, ref := range workloads {
		w := c.Workload(ref)
		object := Loose(snapshot.Lookup(w.Group, ref.Kind), w.Object)
		object.SetUID("")
		object.SetGeneration(0)
		unstructured.RemoveNestedField(object.Object, "metadata", "creationTimestamp")
		given = append(given, object)
	}
	r := &settings.Release{ReleaseName: name, Chart: chart, Version: parsed, Number: 1, Values: c.Values(values)}
	r.Objects = c.chart(r, given)
	for _, object := range r.Objects {
		ref := step.RefOf(object)
		c.Put(snapshot.Lookup(ref.Group, ref.Kind), typed(ref, object.Object))
	}
	c.releases[name] = &helmRelease{history: []*settings.Release{r}}
	c.Settle()
}

// SetBusy begins someone else's Helm run on a release, or ends it without a change. It returns the run's record.
func (c *Cluster) SetBusy(name mesh.ReleaseName, busy bool) (secret step.Delete) {
	const others = "someone else's"
	switch h := c.releases[name]; {
	case h == nil:
	case busy && h.running == nil:
		h.running = &settings.Release{ReleaseName: name, Number: h.last().Number + 1}
		c.markPending(h.running, step.HelmRun{ReleaseName: name, Digest: others})
		return h.running.Pending.Secret
	case !busy && h.running != nil && h.running.Pending.Run.Digest == others:
		h.running = nil
	}
	return secret
}

func (c *Cluster) markPending(r *settings.Release, run step.HelmRun) {
	c.serial++
	name := fmt.Sprintf("sh.helm.release.v1.%s.v%d", r.Name, r.Number)
	secret := step.Ref{Object: api.Object{Kind: "Secret", Namespace: r.Namespace, Name: name}}
	r.Pending = &settings.Pending{
		Run: run, Secret: step.Delete{Ref: secret, UID: types.UID(fmt.Sprint("uid-", c.serial))},
	}
}

func (c *Cluster) deleteHelmRecord(secret step.Delete) error {
	for name, h := range c.releases {
		if h.running != nil && h.running.Pending.Secret == secret {
			return c.request(Write{Ref: secret.Ref, Verb: "delete"}, func() {
				if h.running = nil; len(h.history) == 0 {
					delete(c.releases, name)
				}
			})
		}
	}
	return nil
}

// recordOf returns the record that an upgrade or a rollback writes.
func (c *Cluster) recordOf(action step.Helm) *settings.Release {
	h := c.releases[action.ReleaseName]
	last, r := cmp.Or(h.last(), &settings.Release{}), &settings.Release{ReleaseName: action.ReleaseName}
	if action.Op == step.HelmRollback {
		*r = *h.history[action.Number-1]
	} else {
		r.Chart, r.Version, r.Values = cmp.Or(action.Chart, last.Chart), action.Version, action.Values
		r.Objects = c.chart(r, last.Objects)
	}
	r.Number = last.Number + 1
	return r
}

// helm writes its record, then the objects, and then the record again, so a crash can leave any part undone.
func (c *Cluster) helm(action step.Helm) error {
	name, h := action.ReleaseName, cmp.Or(c.releases[action.ReleaseName], &helmRelease{})
	record := func(store func()) error {
		return c.request(Write{Ref: step.Ref{Object: name.Ref()}, Verb: "helm"}, store)
	}
	var earlier manifest
	if last := h.last(); last != nil {
		earlier = last.Objects
	}
	switch {
	case action.Op == step.HelmUninstall:
		if err := c.prune(earlier, nil, false); err != nil {
			return err
		}
		return record(func() { delete(c.releases, name) })
	case h.running != nil:
		return fmt.Errorf("another operation is in progress on %s", name.Ref())
	}
	next := c.recordOf(action)
	for _, object := range next.Objects {
		ref := step.RefOf(object)
		if live := c.Get(ref); live != nil && find(earlier, ref) == nil && mesh.ReleaseOf(live) != name {
			return fmt.Errorf("%s exists and cannot be imported into %s", ref, name.Ref())
		}
	}
	c.markPending(next, action.Run())
	if err := record(func() { h.running, c.releases[name] = next, h }); err != nil {
		return err
	}
	err := c.apply(earlier, next.Objects)
	if err == nil {
		err = c.prune(earlier, next.Objects, true)
	}
	return cmp.Or(err, record(func() {
		if h.running = nil; err == nil || len(h.history) == 0 {
			h.history = append(h.history, next)
		}
	}))
}

func find(objects manifest, ref step.Ref) *unstructured.Unstructured {
	if i := slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return step.RefOf(o) == ref }); i >= 0 {
		return objects[i]
	}
	return nil
}

// apply is Helm's three-way merge.
func (c *Cluster) apply(earlier, wanted manifest) error {
	for _, object := range wanted {
		ref, content := step.RefOf(object), object.Object
		if live := c.Get(ref); live != nil {
			was := cmp.Or(find(earlier, ref), &unstructured.Unstructured{})
			content = merge(contentOf(live), was.Object, object.DeepCopy().Object)
		}
		after := typed(ref, content)
		if live := c.Get(ref); live != nil && equality.Semantic.DeepEqual(live, after) {
			continue
		}
		if err := c.write("patch", ref, after); err != nil {
			return err
		}
	}
	return nil
}

// prune deletes what a release no longer lists. Only an upgrade heeds the live object's wish to be kept.
func (c *Cluster) prune(earlier, wanted manifest, upgrade bool) error {
	for _, object := range earlier {
		ref := step.RefOf(object)
		live := c.Get(ref)
		if live == nil || find(wanted, ref) != nil ||
			upgrade && live.GetAnnotations()["helm.sh/resource-policy"] == "keep" {
			continue
		}
		if err := c.write("delete", ref, nil); err != nil {
			return err
		}
	}
	return nil
}
