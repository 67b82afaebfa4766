package proxydiff

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// A node is a JSON object of Envoy config, whose shape is open: unknown types must compare too.
type node = map[string]any

func child(n node, path ...string) node {
	for _, key := range path {
		n, _ = n[key].(node)
	}
	return n
}

func text(n node, key string) string {
	if n[key] == nil {
		return ""
	}
	return fmt.Sprint(n[key])
}

func nodes(value any) []node {
	list, _ := value.([]any)
	var out []node
	for _, item := range list {
		if n, ok := item.(node); ok {
			out = append(out, n)
		}
	}
	return out
}

func without(n node, keys ...string) node {
	n = maps.Clone(n)
	for _, key := range keys {
		delete(n, key)
	}
	return n
}

func encode(value any) []byte {
	data, _ := json.Marshal(value) // It came from JSON.
	return data
}

// brief gives a value as JSON. A long one becomes a string of its start; -o diff has the whole.
func brief(value any) string {
	const limit = 400
	if value == nil {
		return ""
	}
	data := encode(value)
	if len(data) > limit {
		data = encode(strings.ToValidUTF8(string(data[:limit]), "") + "…")
	}
	return string(data)
}

func joinPath(path, key string) string {
	if path == "" || key == "" || strings.HasPrefix(key, "[") {
		return path + key
	}
	return path + "." + key
}

func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// An edit is one changed value. Either side is nil where it is absent.
type edit struct {
	path          string
	before, after any
}

func edits(path string, before, after any) []edit {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	var out []edit
	a, aIsNode := before.(node)
	b, bIsNode := after.(node)
	// A lone new field reads the same whether or not its parent was there before.
	if aIsNode && bIsNode || before == nil && len(b) == 1 || after == nil && len(a) == 1 {
		for _, key := range keysOf(a, b) {
			out = append(out, edits(joinPath(path, key), a[key], b[key])...)
		}
		return out
	}
	if x, y := nodes(before), nodes(after); len(x) > 0 && len(x) == len(y) {
		for i := range x {
			out = append(out, edits(fmt.Sprintf("%s[%d]", path, i), x[i], y[i])...)
		}
	}
	if len(out) == 0 {
		return []edit{{path, before, after}}
	}
	return out
}

var (
	index = regexp.MustCompile(`\[\d+\]`)
	// A setting is a number, duration, boolean or enum, as opposed to a name that differs from place to place.
	setting   = regexp.MustCompile(`^("?-?[\d.]+s?"?|true|false|"[A-Z][A-Za-z0-9_]*"|\{\})$`)
	tlsTuning = regexp.MustCompile(`alpn_protocols|cipher_suites|ecdh_curves|signature_algorithms|` +
		`sds_config|session|timeout|match\.|\.name$`)
)

func (e edit) field() string { return index.ReplaceAllString(e.path, "") }

func (e edit) words() string {
	field := strings.NewReplacer("typed_config.", "", "common_tls_context.", "").Replace(e.field())
	before, after := brief(e.before), brief(e.after)
	switch {
	case e.after == nil:
		return "drops " + field
	case e.before == nil && setting.MatchString(after) && after != "{}":
		return "sets " + field + " to " + strings.Trim(after, `"`)
	case e.before == nil:
		return "sets " + field
	case setting.MatchString(before) && setting.MatchString(after):
		return "changes " + field + " from " + strings.Trim(before, `"`) + " to " + strings.Trim(after, `"`)
	default:
		return "changes " + field
	}
}

func (s site) edited(t topic, risk api.Risk, e edit, suffix string) *delta {
	s.field = e.field()
	d := s.at(e.path).report(t, risk, e.words()+suffix, e.before, e.after)
	d.key = string(s.area) + " " + d.key
	if risk == api.RiskHigh {
		d.key += digest(string(encode(e.before)), string(encode(e.after)))
	}
	return d
}

// plain reports each changed field that no caller has a better word for.
func (s site) plain(before, after node) { s.plainIn("", before, after) }

func (s site) plainIn(suffix string, before, after node) {
	for _, e := range edits("", before, after) {
		from, to := brief(e.before), brief(e.after)
		switch field := e.field(); {
		case from == `"BlackHoleCluster"` && to == `"PassthroughCluster"`,
			from == `"PassthroughCluster"` && to == `"BlackHoleCluster"`:
			s.at(e.path).egress(to == `"PassthroughCluster"`, e.before, e.after)
		case strings.HasPrefix(field, "transport_socket"):
			s.edited(topicTLS, api.RiskHigh, e, suffix).tuning = tlsTuning.MatchString(field) &&
				!strings.Contains(field, "secret_config")
		case strings.HasSuffix("."+field, ".cluster"), strings.Contains(field, "weighted_clusters"),
			strings.HasSuffix(field, "route_config_name"),
			strings.HasPrefix(field, "redirect"), strings.HasPrefix(field, "direct_response"),
			strings.HasPrefix(field, "address"):
			s.edited(topicRouting, api.RiskHigh, e, suffix)
		case strings.HasPrefix(field, "typed_per_filter_config") && guards.MatchString(field+from+to):
			s.edited(topicField, api.RiskHigh, e, suffix)
		default:
			s.edited(topicField, api.RiskMedium, e, suffix)
		}
	}
}

func (s site) egress(allowed bool, before, after any) {
	what := "blocks unknown hosts: the outbound traffic policy becomes REGISTRY_ONLY"
	if allowed {
		what = "lets unknown hosts through: the outbound traffic policy becomes ALLOW_ANY"
	}
	s.clue = clue{area: s.area}
	d := s.report(topicEgress, api.RiskHigh, what, before, after)
	d.side = s.where != "outbound"
}

// pair matches the items of two lists, by each key in turn. It returns, for each item before, its index after or -1,
// and the indexes after that are left.
func pair[T any](before, after []T, keys ...func(T) string) (partner, gained []int) {
	partner = slices.Repeat([]int{-1}, len(before))
	taken := make([]bool, len(after))
	for _, key := range keys {
		free := map[string][]int{}
		for j, item := range after {
			if !taken[j] {
				k := key(item)
				free[k] = append(free[k], j)
			}
		}
		for i, item := range before {
			if partner[i] >= 0 {
				continue
			}
			if k := key(item); len(free[k]) > 0 {
				partner[i], free[k] = free[k][0], free[k][1:]
				taken[partner[i]] = true
			}
		}
	}
	for j := range after {
		if !taken[j] {
			gained = append(gained, j)
		}
	}
	return partner, gained
}

// swaps calls found for each two items, by their indexes before, that changed places.
func swaps(partner []int, found func(first, second int)) {
	for i := range partner {
		for j := i + 1; j < len(partner); j++ {
			if partner[j] >= 0 && partner[j] < partner[i] {
				found(i, j)
			}
		}
	}
}

// overtaken is swaps for a long list. It names, for each item, only the one that got furthest ahead of it.
func overtaken(partner []int, found func(item, by int)) {
	foremost := -1
	for i, place := range slices.Backward(partner) {
		switch {
		case place < 0:
		case foremost >= 0 && partner[foremost] < place:
			found(i, foremost)
		default:
			foremost = i
		}
	}
}
