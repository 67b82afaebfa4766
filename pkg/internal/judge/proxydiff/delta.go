package proxydiff

import (
	"regexp"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
)

// A topic is what a delta is about, which decides where its cause is looked for.
type topic int

// Where one cause has several effects, the first of these topics speaks for them.
const (
	topicRejected topic = iota
	topicPolicy
	topicFilter
	topicInboundTLS
	topicEgress
	topicTLS
	topicLost
	topicRouting
	topicGained
	topicField
	topicPod
	// topicAddress is a setting that leads to the old istiod, and topicKnown one of knownChanges.
	topicAddress
	topicKnown
)

// A clue is all that attribution reads of a delta.
type clue struct {
	topic topic
	area  envoy.Type
	// object is the Istio object that the config itself names.
	object api.Object
	// name is that of the filter or resource that came or went, or that holds the field.
	name string
	// host is the service that the config leads to.
	host string
	// field is the path of a changed field, without indexes.
	field string
}

// A delta is one difference between two versions of a resource. It depends on nothing else, so it can be cached.
type delta struct {
	clue
	where, what string
	// key is equal for the same change in another place.
	key  string
	risk api.Risk
	// tuning marks a high risk that is medium where the release makes the change everywhere.
	tuning bool
	// side marks a by-product, which never speaks for its row.
	side   bool
	fields []api.FieldChange
}

// A site is a part of a resource, and collects the deltas found in it.
type site struct {
	clue
	resource, where, path string
	out                   *[]delta
}

func (s site) at(path string) site {
	s.path = joinPath(s.path, path)
	return s
}

func (s site) report(t topic, risk api.Risk, what string, before, after any) *delta {
	d := delta{clue: s.clue, where: s.where, what: what, key: what, risk: risk}
	d.topic = t
	d.fields = []api.FieldChange{{Resource: s.resource, Path: s.path, Before: brief(before), After: brief(after)}}
	*s.out = append(*s.out, d)
	return &(*s.out)[len(*s.out)-1]
}

// compareResources returns the deltas between two versions of a resource, of which one may be nil.
func compareResources(before, after *envoy.Resource) []delta {
	r := either(before, after)
	var deltas []delta
	s := site{clue: clue{area: r.Type}, resource: string(r.Type) + " " + r.Name, out: &deltas}
	s.where = s.resource
	if r.Type == envoy.Cluster || r.Type == envoy.Endpoints {
		s.host = hostIn(r.Name)
	}
	if before == nil || after == nil {
		s.wholeResource(r, after == nil)
		return deltas
	}
	a, b := before.Content(), after.Content()
	switch r.Type {
	case envoy.Listener:
		s.listener(r.Name, a, b)
	case envoy.Route:
		s.routeConfig(a, b)
	case envoy.Cluster:
		s.cluster(a, b)
	case envoy.Extension:
		s.name, s.object = r.Name, extensionObject(r.Name)
		s.filterConfig(filter{name: r.Name, body: a}, filter{name: r.Name, body: b}, "extension")
	default:
		s.plain(a, b)
	}
	return deltas
}

func either(a, b *envoy.Resource) *envoy.Resource {
	if a != nil {
		return a
	}
	return b
}

func (s site) wholeResource(r *envoy.Resource, lost bool) {
	s.where, s.name = "the proxy", r.Name
	if r.Type == envoy.Extension {
		s.object = extensionObject(r.Name)
		verb, risk, before, after := "gains", api.RiskMedium, any(nil), any(r.Name)
		if lost {
			verb, risk, before, after = "loses", api.RiskHigh, after, before
		}
		d := s.report(topicFilter, risk, verb+" extension "+r.Name, before, after)
		d.key, d.side = verb+" filter "+r.Name, true
		return
	}
	if s.host == "" {
		s.host = onlyHost(r.JSON)
	}
	if istiodHost.MatchString(s.host) {
		return
	}
	if !lost {
		s.gained(s.resource, r.Name)
		return
	}
	s.object = firstObject(r.JSON)
	d := s.lost(s.resource, r.Name)
	parts := strings.Split(r.Name, "|")
	if r.Type == envoy.Cluster && len(parts) == 4 && parts[0] == "outbound" && parts[2] != "" {
		d.what, d.topic = "loses subset "+parts[2]+" of "+parts[3]+":"+parts[1], topicRouting
	}
	if r.Type == envoy.Endpoints {
		d.risk = api.RiskMedium
	}
}

func (s site) lost(what string, value any) *delta {
	d := s.report(topicLost, api.RiskHigh, "loses "+what, value, nil)
	d.key, d.side = "loses", s.area != envoy.Cluster && s.host == ""
	return d
}

func (s site) gained(what string, value any) *delta {
	d := s.report(topicGained, api.RiskLow, "gains "+what, nil, value)
	d.key, d.side = "gains", s.area != envoy.Cluster
	return d
}

var (
	// The Services of revisions and tags come and go with an upgrade.
	istiodHost  = regexp.MustCompile(`^istiod(-[a-z0-9-]+)?\.[a-z0-9-]+\.svc\b`)
	clusterName = regexp.MustCompile(`(?:outbound|inbound-vip)\|\d+\|[^|"]*\|([^|"]+)`)
	configPath  = regexp.MustCompile(`/apis/networking\.istio\.io/\w+/namespaces/([^/"]+)/` +
		`(destination-rule|virtual-service)/([^/"]+)`)
	extension = regexp.MustCompile(`^extenst?ions\.istio\.io/(wasmplugin|trafficextension)/([^.]+)\.([^~]+)`)
	kinds     = map[string]string{
		"destination-rule": "DestinationRule", "virtual-service": "VirtualService",
		"wasmplugin": "WasmPlugin", "trafficextension": "TrafficExtension",
	}
)

func hostIn(name string) string {
	if m := clusterName.FindStringSubmatch(name); m != nil {
		return m[1]
	}
	return ""
}

// onlyHost returns the service that some config leads to, or "" unless that is exactly one.
func onlyHost(config []byte) string {
	host := ""
	for _, m := range clusterName.FindAllSubmatch(config, -1) {
		if host != "" && host != string(m[1]) {
			return ""
		}
		host = string(m[1])
	}
	return host
}

// firstObject returns the first DestinationRule or VirtualService that istiod noted in some config.
func firstObject(config []byte) api.Object {
	if m := configPath.FindSubmatch(config); m != nil {
		return api.Object{Kind: kinds[string(m[2])], Namespace: string(m[1]), Name: string(m[3])}
	}
	return api.Object{}
}

func extensionObject(name string) api.Object {
	m := extension.FindStringSubmatch(name)
	if m == nil {
		return api.Object{}
	}
	if strings.Contains(name, "translated-wasmplugin") {
		m[1] = "wasmplugin"
	}
	return api.Object{Kind: kinds[m[1]], Namespace: m[2], Name: m[3]}
}
