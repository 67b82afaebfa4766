package proxy

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"
)

func indexed(t *testing.T, typeURL string, bodies ...string) map[string]resource {
	t.Helper()
	var all []*anypb.Any
	for _, body := range bodies {
		all = append(all, &anypb.Any{})
		if err := protojson.Unmarshal([]byte(`{"@type": "`+typeURL+`", `+body+`}`), all[len(all)-1]); err != nil {
			t.Fatal(err)
		}
	}
	resources, err := index(all)
	if err != nil {
		t.Fatal(err)
	}
	return resources
}

// The constraints are those of Envoy's tcp_proxy.proto and listener_components.proto.
func TestValidationOpensTypedConfigs(t *testing.T) {
	const tcp = `"type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy"`
	const wrapped = `"name": "f", "typed_config": {"@type": "type.googleapis.com/udpa.type.v1.TypedStruct", "type_url":`
	for filter, want := range map[string]string{
		`"name": "f", "typed_config": {"@type": ` + tcp + `, "cluster": "c", "stat_prefix": "s"}`: "",
		`"name": "f", "typed_config": {"@type": ` + tcp + `, "cluster": "c"}`:                     "StatPrefix",
		wrapped + tcp + `, "value": {"cluster": "c"}}`:                                            "StatPrefix",
		wrapped + `"type.googleapis.com/acme.Filter", "value": {"knob": 1}}`:                      "",
		`"name": ""`: "Filter.Name",
	} {
		got := indexed(t, listenerType, `"name": "l", "filter_chains": [{"filters": [{`+filter+`}]}]`)["l"].fault
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", filter, got, want)
		}
	}
}

func TestOnlyTheCounterRemembersARejectedCluster(t *testing.T) {
	set := newResourceSet()
	for i, c := range []struct {
		update   update
		clusters []string
		want     string
		rejected bool
	}{
		{update{}, []string{`"name": "a"`, `"name": "bad", "connect_timeout": "0s"`}, "a", true},
		{update{partial: true}, []string{`"name": "b"`}, "a b", false},
		{update{partial: true, removed: []string{"a"}}, nil, "b", false},
		{update{}, []string{`"name": "c"`}, "c", false},
	} {
		set.apply(c.update, indexed(t, clusterType, c.clusters...))
		got := strings.Join(slices.Sorted(maps.Keys(set.accepted)), " ")
		if got != c.want || (set.reason != "") != c.rejected || set.rejections != 1 {
			t.Errorf("update %d: holds %q, with reason %q and %d rejections", i, got, set.reason, set.rejections)
		}
	}
}

func TestProtocol(t *testing.T) {
	if usesDelta("1.21.6", "") || !usesDelta("1.22.0", "") || !usesDelta("1.21.6", "true") ||
		usesDelta("1.32.0", "false") {
		t.Error("want delta from 1.22, unless ISTIO_DELTA_XDS says otherwise")
	}
}
