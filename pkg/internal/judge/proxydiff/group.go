package proxydiff

import (
	"cmp"
	"maps"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
)

// An example is a delta with the resources that it was found in.
type example struct {
	*delta
	before, after *envoy.Resource
}

func rank(risk api.Risk) int {
	return slices.Index([]api.Risk{api.RiskLow, api.RiskMedium, api.RiskHigh}, risk)
}

func last(b bool) int {
	if b {
		return 1
	}
	return 0
}

// compare puts first the example that best speaks for a row. The order is total, so that reports are repeatable.
func (e example) compare(other example) int {
	if order := cmp.Or(rank(other.risk)-rank(e.risk), last(e.tuning)-last(other.tuning), last(e.side)-last(other.side),
		cmp.Compare(e.topic, other.topic), cmp.Compare(e.where, other.where),
		cmp.Compare(e.what, other.what)); order != 0 {
		return order
	}
	return cmp.Or(slices.Compare(e.hashes(), other.hashes()), slices.Compare(encode(e.fields), encode(other.fields)))
}

func (e example) hashes() (sum []byte) {
	for _, r := range []*envoy.Resource{e.before, e.after} {
		if r != nil {
			sum = append(sum, r.Hash[:]...)
		}
	}
	return sum
}

// A row is one change, on one subject or on many.
type row struct {
	id    string
	cause cause
	lead  example
	count int
	// common means that most resources of the type have the change.
	common    bool
	workloads []api.Object
	roles     map[string]int
}

func (r *row) absorb(other *row) {
	if other.lead.compare(r.lead) < 0 {
		r.lead = other.lead
	}
	r.cause.why, r.cause.unsure = min(r.cause.why, other.cause.why), r.cause.unsure && other.cause.unsure
	r.cause.blind = r.cause.blind || other.cause.blind
	r.count, r.common = max(r.count, other.count), r.common && other.common
	r.workloads = append(r.workloads, other.workloads...)
	for role, n := range other.roles {
		r.roles[role] += n
	}
}

type groupKey struct {
	object      api.Object
	reason, key string
}

type group struct {
	cause  cause
	lead   example
	places map[place]bool
	// resources counts those with the change, of which latest was the last.
	resources int
	latest    *envoy.Resource
}

// A place is where a delta is: a port, a virtual host, or a resource that came or went.
type place struct{ where, name string }

// A tally groups the deltas of one subject. An id depends on that subject alone,
// so it is the same whichever other workloads are compared.
type tally struct {
	inquiry   *inquiry
	groups    map[groupKey]*group
	resources map[envoy.Type]int
	// strays are the losses with no cause of their own.
	strays []example
}

func newTally(q *inquiry) *tally {
	return &tally{inquiry: q, groups: map[groupKey]*group{}, resources: map[envoy.Type]int{}}
}

func (t *tally) add(deltas []delta, before, after *envoy.Resource) {
	for i := range deltas {
		e := example{&deltas[i], before, after}
		if c := t.inquiry.explain(e.clue); !c.found() && t.inquiry.forgetsIdentities(e.clue) {
			harmless := *e.delta
			harmless.risk, harmless.key = api.RiskLow, "identities of "+e.host
			harmless.what = "has other identities for a Service without pods; istiod learns them from the next pod"
			t.file(example{&harmless, before, after}, c)
		} else if c.found() || e.topic != topicLost || e.host != "" {
			t.file(e, c)
		} else {
			t.strays = append(t.strays, e)
		}
	}
}

func (t *tally) file(e example, c cause) {
	key := groupKey{c.object, c.reason, e.key}
	// What guards traffic keeps a row of its own, so that a waiver covers nothing else.
	ownRow := e.topic == topicEgress || e.topic == topicInboundTLS ||
		(e.topic == topicFilter || e.topic == topicPolicy) && !c.total
	if c.whole && !ownRow {
		key.key = ""
	}
	g := t.groups[key]
	if g == nil {
		g = &group{cause: c, lead: e, places: map[place]bool{}}
		t.groups[key] = g
	} else if e.compare(g.lead) < 0 {
		g.lead = e
	}
	g.cause.unsure = g.cause.unsure && c.unsure
	if e.before != g.latest {
		g.resources, g.latest = g.resources+1, e.before
	}
	p := place{where: e.where}
	if e.topic == topicLost || e.topic == topicGained || e.where == "the proxy" {
		p.name = e.what
	}
	g.places[p] = true
}

func (t *tally) finish() []*row {
	// A listener or route config that served several hosts names none, and goes with the last of them.
	var adopter *group
	for _, g := range t.groups {
		if g.cause.found() && g.lead.topic == topicLost && (adopter == nil || g.lead.compare(adopter.lead) < 0) {
			adopter = g
		}
	}
	for _, e := range t.strays {
		if adopter != nil && e.area != envoy.Cluster && e.where == "the proxy" {
			t.file(e, adopter.cause.inferred())
		} else {
			t.file(e, cause{})
		}
	}
	var rows []*row
	for key, g := range t.groups {
		parts := []string{key.object.String(), key.reason, key.key}
		// With no cause to tell two losses apart, what is lost does.
		topic := g.lead.topic
		if !g.cause.found() && !g.lead.tuning && (topic == topicLost || topic == topicRouting || topic == topicTLS) {
			byName := func(a, b place) int { return cmp.Compare(a.where+a.name, b.where+b.name) }
			for _, p := range slices.SortedFunc(maps.Keys(g.places), byName) {
				parts = append(parts, p.where, p.name)
			}
		}
		common := g.resources > 1 && 2*g.resources >= t.resources[g.lead.area]
		rows = append(rows, &row{
			id: digest(parts...), cause: g.cause, lead: g.lead, count: len(g.places), common: common,
		})
	}
	return rows
}
