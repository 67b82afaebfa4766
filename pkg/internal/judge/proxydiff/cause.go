package proxydiff

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// A cause is the object behind a delta. The zero value means that none was found.
type cause struct {
	object api.Object
	why    string
	// reason goes into the id in place of why, which may name versions that change between runs.
	reason string
	unsure bool
	// blind means that the new revision does not see, or does not apply, what the old one did.
	blind bool
	// whole means that the cause acts as one, so that its effects share a row.
	whole bool
	// total extends that to its filters and policies, which otherwise keep a row each.
	total bool
}

func (c cause) found() bool { return c.object.Name != "" }

func (c cause) inferred() cause {
	c.unsure = c.found()
	return c
}

// An inquiry finds the causes of one subject's deltas.
type inquiry struct {
	*world
	namespace, role string
	labels          labels.Set
	patches         []patchState
	known           map[clue]cause
}

func (q *inquiry) explain(c clue) cause {
	if c.topic == topicField {
		// The host is no evidence here, and without it a change to every cluster is looked into once.
		c.host = ""
	}
	found, ok := q.known[c]
	if !ok {
		found = q.search(c)
		q.known[c] = found
	}
	return found
}

// search tries the most direct evidence first.
func (q *inquiry) search(c clue) cause {
	if q.snapshot == nil || slices.Contains([]topic{topicPod, topicAddress, topicKnown, topicRejected}, c.topic) {
		return named(c)
	}
	i := slices.IndexFunc(q.suspects, func(s suspect) bool { return s.ref == c.object })
	if i >= 0 && c.topic != topicGained {
		return q.suspects[i].cause
	}
	return cmp.Or(q.patchAdding(c), q.byTopic(c), q.patchSetting(c), named(c))
}

// named blames the object that the config itself names.
func named(c clue) cause {
	if c.object.Name == "" || c.topic == topicGained || c.topic == topicLost {
		return cause{}
	}
	return cause{
		object: c.object, why: "the proxy's config names it; why the two sides treat it differently is not known",
		whole: c.topic != topicPolicy && c.topic != topicFilter,
	}
}

func (q *inquiry) byTopic(c clue) cause {
	switch c.topic {
	case topicPolicy:
		if c.field == "custom" {
			policy := snapshot.AuthorizationPolicies.Get(q.snapshot, c.object.Namespace, c.object.Name)
			return cmp.Or(q.lostProvider(policy), q.provider())
		}
		return q.setting("trustDomain", "trustDomainAliases", "rootNamespace").inferred()
	case topicFilter:
		switch {
		case strings.HasSuffix(c.name, ".ext_authz"):
			return cmp.Or(q.provider(), q.customPolicy(), q.setting("extensionProviders").inferred())
		case strings.HasSuffix(c.name, ".jwt_authn"), c.name == "istio_authn":
			return q.selecting("RequestAuthentication")
		case c.name == "istio.stats":
			return cmp.Or(q.selecting("Telemetry"), q.setting("defaultProviders")).inferred()
		}
	case topicInboundTLS:
		return cmp.Or(q.selecting("PeerAuthentication"), q.setting("rootNamespace").inferred())
	case topicEgress:
		return cmp.Or(q.setting("outboundTrafficPolicy"), q.selecting("Sidecar"))
	case topicTLS:
		setting := q.setting("enableAutoMtls", "meshMTLS", "tlsDefaults", "trustDomain", "trustDomainAliases",
			"caCertificates")
		return cmp.Or(setting, q.serverPolicy(c), q.gateway()).inferred()
	case topicGained:
		return cmp.Or(q.selecting("Sidecar"), q.byHost(c.host), q.exports())
	case topicLost:
		return cmp.Or(q.byHost(c.host), q.gateway(), q.selecting("Sidecar").inferred(), q.exports())
	case topicRouting:
		return cmp.Or(q.byHost(c.host), q.gateway().inferred(), q.exports())
	case topicField:
		return q.byField(c).inferred()
	default:
	}
	return cause{}
}

func (q *inquiry) byField(c clue) cause {
	switch {
	case strings.Contains(c.field, "access_log"):
		setting := q.setting("accessLogFile", "accessLogFormat", "accessLogEncoding", "defaultProviders",
			"extensionProviders")
		return cmp.Or(q.selecting("Telemetry"), setting)
	case strings.Contains(c.field, "tracing"):
		return cmp.Or(q.selecting("Telemetry"), q.setting("enableTracing", "defaultProviders", "extensionProviders"))
	case c.name == "istio.stats":
		return q.selecting("Telemetry")
	case strings.Contains(c.field, "connect_timeout"):
		return q.setting("connectTimeout")
	case strings.Contains(c.field, "retry_policy"):
		return q.setting("defaultHttpRetryPolicy")
	case strings.Contains(c.field, "normalize_path"), strings.Contains(c.field, "slashes"):
		return q.setting("pathNormalization")
	default:
		return cause{}
	}
}

func (q *inquiry) exports() cause {
	exports := q.setting("defaultServiceExportTo", "defaultVirtualServiceExportTo", "defaultDestinationRuleExportTo")
	return exports.inferred()
}

// among blames the narrowest suspect of a kind that fits, and is unsure if there are several.
func (q *inquiry) among(kind string, fits func(suspect) bool) cause {
	var found []suspect
	for _, s := range q.suspects {
		if s.ref.Kind == kind && fits(s) {
			found = append(found, s)
		}
	}
	if len(found) == 0 {
		return cause{}
	}
	breadth := func(s suspect) int {
		if s.ref.Namespace != q.namespace {
			return 1
		}
		return -len(s.selector)
	}
	c := slices.MinFunc(found, func(a, b suspect) int { return breadth(a) - breadth(b) }).cause
	c.unsure = len(found) > 1
	return c
}

func (q *inquiry) selects(s suspect) bool {
	return labels.ValidatedSetSelector(s.selector).Matches(q.labels)
}

func (q *inquiry) reaches(namespace string) bool {
	return namespace == q.namespace || namespace == q.before.root
}

func (q *inquiry) selecting(kind string) cause {
	return q.among(kind, func(s suspect) bool {
		return q.reaches(s.ref.Namespace) && q.selects(s) && (kind != "Sidecar" || q.role == "sidecar")
	})
}

func (q *inquiry) gateway() cause {
	return q.among("Gateway", func(s suspect) bool { return q.role == "router" && q.selects(s) })
}

// serverPolicy blames a PeerAuthentication of the service called, which automatic mTLS follows.
func (q *inquiry) serverPolicy(c clue) cause {
	return q.among("PeerAuthentication", func(s suspect) bool {
		return c.host != "" && (s.ref.Namespace == namespaceOf(c.host) || s.ref.Namespace == q.before.root)
	})
}

func namespaceOf(host string) string {
	if parts := strings.Split(host, "."); len(parts) > 2 && parts[2] == "svc" {
		return parts[1]
	}
	return ""
}

func (q *inquiry) byHost(host string) cause {
	lists := func(s suspect) bool { return slices.Contains(s.hosts, host) }
	return cmp.Or(q.namespaces[namespaceOf(host)], q.among("ServiceEntry", lists), q.among("VirtualService", lists))
}

func (q *inquiry) customPolicies() []*snapshot.AuthorizationPolicy {
	return slices.DeleteFunc(snapshot.AuthorizationPolicies.In(q.snapshot), func(p *snapshot.AuthorizationPolicy) bool {
		return p.Spec.GetProvider() == nil || !q.reaches(p.Namespace) ||
			!q.selects(suspect{selector: p.Spec.GetSelector().GetMatchLabels()})
	})
}

func (q *inquiry) provider() cause {
	for _, policy := range q.customPolicies() {
		if c := q.lostProvider(policy); c.found() {
			return c
		}
	}
	return cause{}
}

func (q *inquiry) customPolicy() cause {
	policies := q.customPolicies()
	return q.among("AuthorizationPolicy", func(s suspect) bool {
		return slices.ContainsFunc(policies, func(p *snapshot.AuthorizationPolicy) bool {
			return snapshot.AuthorizationPolicies.Ref(p) == s.ref
		})
	})
}

// forgetsIdentities reports whether a change is to the identities of a Service that has no pod. An istiod that saw its
// last pods still lists theirs.
func (q *inquiry) forgetsIdentities(c clue) bool {
	if q.snapshot == nil || c.topic != topicTLS || !strings.Contains(c.field, "subject_alt_names") ||
		q.snapshot.Unseen(snapshot.Pods.Resource) != "" {
		return false
	}
	name, _, _ := strings.Cut(c.host, ".")
	service := snapshot.Services.Get(q.snapshot, namespaceOf(c.host), name)
	if service == nil || len(service.Spec.Selector) == 0 {
		return false
	}
	selector := labels.ValidatedSetSelector(service.Spec.Selector)
	return !slices.ContainsFunc(snapshot.Pods.In(q.snapshot), func(pod *corev1.Pod) bool {
		return pod.Namespace == service.Namespace && selector.Matches(labels.Set(pod.Labels))
	})
}
