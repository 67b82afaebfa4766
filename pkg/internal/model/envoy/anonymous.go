package envoy

import (
	"bytes"
	"regexp"
	"strings"
)

// Anonymous replaces the proxy's own pod name, addresses and revision, so that two pods can be compared.
// Endpoints and host names stay: they are the same for every proxy, whichever pod or istiod they name.
func (c *Config) Anonymous() *Config {
	mask := newMask(c.Identity)
	resources := make([]*Resource, len(c.Resources))
	for i, r := range c.Resources {
		resources[i] = r
		if r.Type == Endpoints || !mask.concerns(r) {
			continue
		}
		content := r.Content()
		mask.apply("", content)
		if masked, err := newResource(r.Type, content); err == nil {
			resources[i] = masked
		}
	}
	anonymous := NewConfig(resources)
	anonymous.Rejected, anonymous.Identity = c.Rejected, c.Identity
	return anonymous
}

type mask struct {
	Identity
	pod *regexp.Regexp
	ips []*regexp.Regexp
}

func newMask(id Identity) mask {
	m := mask{Identity: id}
	quote := func(s string) string { return regexp.QuoteMeta(strings.ToValidUTF8(s, "")) }
	if id.Pod != "" {
		m.pod = regexp.MustCompile(`(^|[^\w.-])` + quote(id.Pod) + `((?:\.` + quote(id.Namespace) + `)?(?:$|[^\w.:-]))`)
	}
	for _, ip := range id.IPs {
		if ip != "" {
			m.ips = append(m.ips, regexp.MustCompile(`(^|[^0-9a-f.:])`+quote(ip)+`($|[^0-9a-f.])`))
		}
	}
	return m
}

func (m mask) concerns(r *Resource) bool {
	for _, part := range append([]string{m.Pod, m.Revision}, m.IPs...) {
		if part != "" && bytes.Contains(r.JSON, []byte(part)) {
			return true
		}
	}
	return false
}

func (m mask) apply(key string, value any) any {
	switch v := value.(type) {
	case object:
		for name, child := range v {
			v[name] = m.apply(name, child)
		}
	case []any:
		for i, item := range v {
			v[i] = m.apply(key, item)
		}
	case string:
		// A revision may be called "default" or "canary", as many other things are.
		namesRevision := key == "istio.io/rev" || strings.HasSuffix(strings.ToLower(key), "revision")
		if namesRevision && v == m.Revision && v != "" {
			return "REVISION"
		}
		if m.pod != nil {
			v = m.pod.ReplaceAllString(v, "${1}POD_NAME${2}")
		}
		for _, ip := range m.ips {
			v = ip.ReplaceAllString(v, "${1}POD_IP${2}")
		}
		return v
	}
	return value
}
