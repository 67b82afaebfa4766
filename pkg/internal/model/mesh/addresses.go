package mesh

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

var (
	// addressKeys are the fields, values, annotations and variables that say where to get config or certificates.
	addressKeys = []string{
		"discoveryAddress", "discovery_address", "sidecar.istio.io/discoveryAddress", "caAddress", "xdsAddress",
		"address", "CA_ADDR", "CA_ADDRESS", "XDS_ADDRESS", "ISTIOD_SAN",
	}
	// proxyConfigKeys hold a whole proxy config as text.
	proxyConfigKeys = []string{"proxy.istio.io/config", "PROXY_CONFIG"}
)

// Address is a setting that says where an istiod is.
type Address struct{ Setting, Value string }

func (a Address) String() string { return a.Setting + " is " + a.Value }

// AddressesIn finds those of a decoded document, such as mesh config or an overlay. Their settings start with path.
func AddressesIn(path string, node any) (found []Address) {
	switch node := node.(type) {
	case map[string]any:
		if name, isVariable := node["name"].(string); isVariable && node["value"] != nil {
			node = map[string]any{name: node["value"]}
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			below := strings.TrimPrefix(path+"."+key, ".")
			if text, isText := node[key].(string); isText {
				found = append(found, addressesAt(below, key, text)...)
			} else {
				found = append(found, AddressesIn(below, node[key])...)
			}
		}
	case []any:
		for i, item := range node {
			found = append(found, AddressesIn(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	}
	return found
}

func addressesAt(setting, key, text string) []Address {
	switch {
	case slices.Contains(addressKeys, key):
		return []Address{{setting, text}}
	case slices.Contains(proxyConfigKeys, key):
		return AddressesIn(setting, decoded(text))
	}
	return nil
}

// decoded gives nil for text that does not parse, from which Istio takes no address either.
func decoded(text string) (document map[string]any) {
	if yaml.Unmarshal([]byte(text), &document) != nil {
		return nil
	}
	return document
}

func addressesAmong(kind string, pairs map[string]string) (found []Address) {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		found = append(found, addressesAt(kind+" "+key, key, pairs[key])...)
	}
	return found
}

func proxyAddresses(spec *corev1.PodSpec) (found []Address) {
	if proxy := Proxy(spec); proxy != nil {
		for _, env := range proxy.Env {
			found = append(found, addressesAt("variable "+env.Name, env.Name, env.Value)...)
		}
	}
	return found
}

// DiscoveryAddress returns where a pod itself tells its proxy to get config, and false if it leaves that to Istio.
// Of several settings, the agent takes the last that is looked at here.
func DiscoveryAddress(pod *corev1.Pod) (Address, bool) {
	all := append(proxyAddresses(&pod.Spec), addressesAmong("annotation", pod.Annotations)...)
	for _, address := range slices.Backward(all) {
		if strings.Contains(address.Setting, "discovery") {
			return address, true
		}
	}
	return Address{}, false
}

// StoredAddresses returns those in the ConfigMaps from which the revision configures its proxies.
func (r *Revision) StoredAddresses() (meshConfig, values []Address) {
	if r.MeshConfigMap != nil {
		meshConfig = AddressesIn("", decoded(r.MeshConfigMap.Data["mesh"]))
	}
	if r.InjectorConfigMap != nil {
		all := decoded(r.InjectorConfigMap.Data["values"])
		for _, read := range []string{"global", "sidecarInjectorWebhook"} {
			values = append(values, AddressesIn(read, all[read])...)
		}
	}
	return meshConfig, values
}

// Naming returns the addresses that lead to a revision's own Service, for a client in the namespace.
func (m *Mesh) Naming(revision, namespace string, addresses []Address) []Address {
	var ips []string
	if r := m.Revision(revision); r != nil && r.Service != nil {
		ips = append([]string{r.Service.Spec.ClusterIP}, r.Service.Spec.ClusterIPs...)
	}
	return slices.DeleteFunc(slices.Clone(addresses), func(address Address) bool {
		host := hostOf(address.Value)
		// After svc comes the cluster's domain, which can be any.
		labels := append(strings.Split(host, "."), "", "")
		byName := labels[0] == Suffixed("istiod", revision) && cmp.Or(labels[1], namespace) == m.IstioNamespace &&
			cmp.Or(labels[2], "svc") == "svc"
		return !byName && (host == "" || !slices.Contains(ips, host))
	})
}

func hostOf(address string) string {
	if _, rest, hasScheme := strings.Cut(address, "://"); hasScheme {
		address = strings.Trim(rest, "/")
	}
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.ToLower(address)
}
