package controlplane

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// limit is what Istio's ValidateMeshConfig or ValidateMeshNetworks asks of a value that parses.
type limit struct {
	path, want string
	holds      func(string) bool
}

const wantAddress = "a host and a port, such as name.example:9411"

var proxyLimits = []limit{
	{"drainDuration", "whole seconds, 1s or more", durationIs(func(d time.Duration) bool {
		return d > 0 && d%time.Second == 0
	})},
	{"discoveryAddress", wantAddress, isAddress},
	{"statsdUdpAddress", wantAddress, isAddress},
	{"tracing.zipkin.address", wantAddress, isAddress},
	{"tracing.datadog.address", wantAddress, isAddress},
	{"envoyMetricsServiceAddress", wantAddress, isAddress},
	{"envoyMetricsService.address", wantAddress, isAddress},
	{"envoyAccessLogService.address", wantAddress, isAddress},
}

func meshLimits(v release.Version) []limit {
	longest, inWords := 30*time.Second, "30s"
	if v.Has(release.LongConnectTimeout) {
		longest, inWords = time.Hour, "1h"
	}
	return []limit{
		{"connectTimeout", "whole milliseconds from 1ms to " + inWords, durationIs(func(d time.Duration) bool {
			return d > 0 && d <= longest && d%time.Millisecond == 0
		})},
		{"protocolDetectionTimeout", "whole milliseconds", durationIs(func(d time.Duration) bool {
			return d%time.Millisecond == 0
		})},
		{"trustDomain", "a DNS name", dnsName.MatchString},
		{"trustDomainAliases", "DNS names", dnsName.MatchString},
		{"serviceSettings.hosts", "DNS names, with a wildcard only at the start", func(host string) bool {
			return dnsName.MatchString("x" + strings.TrimPrefix(host, "*"))
		}},
		{"meshMTLS.ecdhCurves", "left out, as only tlsDefaults takes curves", func(string) bool { return false }},
	}
}

var networkLimits = []limit{
	{"endpoints.fromRegistry", "a cluster's name, of letters, digits and dashes", func(name string) bool {
		return dnsName.MatchString(name) && !strings.Contains(name, ".")
	}},
	{"gateways.registryServiceName", "a DNS name", dnsName.MatchString},
	{"gateways.address", "an IP address or a DNS name", isHost},
}

// Istio's labels, unlike those of Kubernetes, may have capitals.
const dnsLabel = "[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?"

var dnsName = regexp.MustCompile(`^` + dnsLabel + `(\.` + dnsLabel + `)*\.?$`)

// durationIs passes what is no duration, which the parser has reported.
func durationIs(test func(time.Duration) bool) func(string) bool {
	return func(text string) bool {
		d, err := time.ParseDuration(text)
		return err != nil || test(d)
	}
}

func isHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || dnsName.MatchString(host)
}

func isAddress(address string) bool {
	host, port, _ := net.SplitHostPort(address) // A malformed one has neither.
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0 && isHost(host)
}

// within holds a document, read at a path, to limits. A placeholder such as ${NAME} is filled in later, and passes.
func (r *reading) within(limits []limit, node any, path string) {
	for _, l := range limits {
		for _, found := range (precheck.Document{Root: node}).Find(l.path) {
			if text, isText := found.(string); isText && text != "" && !strings.ContainsAny(text, "${") {
				r.expect(l.holds(text), joinPath(path, l.path), l.want)
			}
		}
	}
}

// readMesh reads a mesh config as an istiod of that version does.
func readMesh(d precheck.Document, v release.Version) *reading {
	r := readAs(meshSchema, d)
	r.within(meshLimits(v), r.known, "")
	r.within(proxyLimits, r.known["defaultConfig"], "defaultConfig")
	return r
}

func readNetworks(d precheck.Document) *reading {
	r := readAs(networksSchema, d)
	networks, _ := r.known["networks"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		path := "networks." + name
		r.within(networkLimits, networks[name], path)
		for _, gateway := range precheck.Find(networks[name], []string{"gateways"}) {
			port := precheck.Find(gateway, []string{"port"})
			r.expect(len(port) > 0 && fmt.Sprint(port[0]) != "0", path+".gateways.port", "set")
		}
	}
	return r
}
