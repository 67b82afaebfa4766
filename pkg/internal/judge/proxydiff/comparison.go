// Package proxydiff compares the config of proxies by meaning: it says each change in words, groups it,
// rates it and names its cause. It does no I/O.
package proxydiff

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// maxCached bounds the cache of compared resources, as listeners differ from workload to workload.
const maxCached = 20_000

// Side is one of the two things compared. Revision is nil for a file.
type Side struct {
	Name     string
	Revision *mesh.Revision
	Version  release.Version
}

// Options sets up a Comparison. Mesh is nil for files.
type Options struct {
	Mesh     *mesh.Mesh
	Old, New Side
	// Diffs asks for a unified diff with each change.
	Diffs  bool
	Waived func(id string) bool
}

// Subject is one proxy on both sides.
type Subject struct {
	// Workloads share this preview, and are all in one namespace.
	Workloads []api.Object
	// Labels are the pod's.
	Labels map[string]string
	// Role is sidecar, router or waypoint.
	Role string
	// OldMetadata and NewMetadata hold the node's string metadata, and may be nil.
	OldMetadata, NewMetadata map[string]string
	Old, New                 *envoy.Config
	// OldPod and NewPod are the same template as each revision injects it, or nil.
	OldPod, NewPod *corev1.Pod
}

func (s Subject) namespace() string {
	if len(s.Workloads) == 0 {
		return s.Old.Identity.Namespace
	}
	return s.Workloads[0].Namespace
}

// Comparison collects the changes of many subjects. Its methods are safe for concurrent use.
type Comparison struct {
	options Options
	world   *world

	cacheMu sync.RWMutex
	cache   map[[2][32]byte][]delta

	mu       sync.Mutex
	rows     map[string]*row
	patches  map[patchID]*patchRow
	roles    map[string]int
	compared int
	unknown  []api.Problem
}

type patchID struct {
	filter api.Object
	patch  int
}

// A patchRow keeps the reason from a subject on which the patch flips, if there is one.
type patchRow struct {
	api.PatchCheck
	flips bool
}

// New returns an empty comparison.
func New(options Options) *Comparison {
	return &Comparison{
		options: options, world: worldOf(options), cache: map[[2][32]byte][]delta{},
		rows: map[string]*row{}, patches: map[patchID]*patchRow{}, roles: map[string]int{},
	}
}

// Unseen records a workload that could not be previewed.
func (c *Comparison) Unseen(workload api.Object, reason, fix string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unknown = append(c.unknown, api.Problem{Object: workload, Reason: reason, Fix: fix})
}

// Add compares one subject.
func (c *Comparison) Add(s Subject) {
	q := &inquiry{
		world: c.world, namespace: s.namespace(), role: s.Role, labels: s.Labels,
		patches: c.world.checkPatches(s, c.options), known: map[clue]cause{},
	}
	t := newTally(q)
	old, next, known := setAsideKnown(s.Old, s.New, c.options.Old.Version, c.options.New.Version)
	t.add(known, nil, nil)
	a, b := old.Resources, next.Resources
	for len(a) > 0 || len(b) > 0 {
		var before, after *envoy.Resource
		order := len(b) - len(a)
		if len(a) > 0 && len(b) > 0 {
			order = cmp.Or(cmp.Compare(a[0].Type, b[0].Type), cmp.Compare(a[0].Name, b[0].Name))
		}
		if order <= 0 {
			before, a = a[0], a[1:]
		}
		if order >= 0 {
			after, b = b[0], b[1:]
		}
		if before != nil {
			t.resources[before.Type]++
		}
		if before == nil || after == nil || before.Hash != after.Hash {
			t.add(c.deltas(before, after), before, after)
		}
	}
	t.add(rejections(s.Old, s.New), nil, nil)
	if s.OldPod != nil && s.NewPod != nil {
		t.add(comparePods(s.OldPod, s.NewPod, c.world.before.revision, c.world.after.revision), nil, nil)
		t.add(oldAddresses(s.NewPod, c.options.Old.Revision), nil, nil)
	}
	rows := t.finish()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.compared += max(len(s.Workloads), 1)
	c.roles[s.Role]++
	for _, r := range rows {
		r.workloads, r.roles = slices.Clone(s.Workloads), map[string]int{s.Role: 1}
		if known := c.rows[r.id]; known != nil {
			known.absorb(r)
		} else {
			c.rows[r.id] = r
		}
	}
	for _, p := range q.patches {
		id := patchID{p.Filter, p.Patch}
		known := c.patches[id]
		if known == nil {
			c.patches[id] = &patchRow{p.PatchCheck, p.flips()}
			continue
		}
		known.PatchCheck = merged(known.PatchCheck, p.PatchCheck)
		if p.flips() && !known.flips || p.flips() == known.flips && p.Why > known.Why {
			known.Why, known.flips = p.Why, p.flips()
		}
	}
}

func (c *Comparison) deltas(before, after *envoy.Resource) []delta {
	var key [2][32]byte
	for i, r := range []*envoy.Resource{before, after} {
		if r != nil {
			key[i] = r.Hash
			// Resources of two types can have the same JSON.
			key[i][0] ^= r.Type[1]
		}
	}
	c.cacheMu.RLock()
	deltas, found := c.cache[key]
	c.cacheMu.RUnlock()
	if found {
		return deltas
	}
	deltas = compareResources(before, after)
	c.cacheMu.Lock()
	defer c.cacheMu.Unlock()
	if len(c.cache) >= maxCached {
		clear(c.cache)
	}
	c.cache[key] = deltas
	return deltas
}

func rejections(before, after *envoy.Config) []delta {
	var deltas []delta
	for _, name := range slices.Sorted(maps.Keys(after.Rejected)) {
		s := site{
			clue: clue{area: envoy.Listener}, resource: name, where: "the proxy", path: "error_state", out: &deltas,
		}
		for _, r := range slices.Concat(before.Resources, after.Resources) {
			if r.Name == name {
				s.area = r.Type
			}
		}
		reason, _, _ := strings.Cut(after.Rejected[name], "\n")
		s.report(topicRejected, api.RiskHigh, "rejects "+name+": "+reason, nil, after.Rejected[name])
	}
	return deltas
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:5])
}
