package envoy

import (
	"flag"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestDecodeAndReadDumpAgree(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	word := rapid.StringMatching(`[a-cA_<é]{0,3}`)
	rapid.Check(t, func(t *rapid.T) {
		hosts, port := rapid.SliceOfN(word, 0, 4).Draw(t, "hosts"), rapid.Uint32().Draw(t, "port")
		wait, codec := rapid.Int64Min(0).Draw(t, "wait"), rapid.Int32Range(0, 5).Draw(t, "codec")
		// Each build has the same meaning, and its unordered lists in an order of its own.
		build := func() *anypb.Any {
			shuffled := func() []string { return rapid.Permutation(hosts).Draw(t, "order") }
			l := &listenerv3.Listener{Name: "l"}
			for _, chain := range shuffled() {
				routes := &routev3.RouteConfiguration{}
				for _, host := range shuffled() {
					routes.VirtualHosts = append(routes.VirtualHosts, &routev3.VirtualHost{
						Name: host, Domains: shuffled(),
						TypedPerFilterConfig: map[string]*anypb.Any{host: must(anypb.New(wrapperspb.Int64(wait)))},
						Metadata: &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{
							host: must(structpb.NewStruct(object{host: port})),
						}},
					})
				}
				manager := must(anypb.New(&hcmv3.HttpConnectionManager{
					StatPrefix: chain, CodecType: hcmv3.HttpConnectionManager_CodecType(codec), XffNumTrustedHops: port,
					RequestTimeout: durationpb.New(time.Duration(wait)),
					RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: routes},
				}))
				l.FilterChains = append(l.FilterChains, &listenerv3.FilterChain{
					FilterChainMatch: &listenerv3.FilterChainMatch{
						DestinationPort: wrapperspb.UInt32(port), ServerNames: shuffled(),
					},
					Filters: []*listenerv3.Filter{
						{ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: manager}},
					},
				})
			}
			return must(anypb.New(l))
		}
		spelling := protojson.MarshalOptions{
			UseProtoNames: rapid.Bool().Draw(t, "snake"), UseEnumNumbers: rapid.Bool().Draw(t, "numbers"),
			EmitUnpopulated: rapid.Bool().Draw(t, "defaults"),
		}
		decoded := must(NewDecoder().Decode(TypeURL(Listener), build().GetValue()))
		dumped := must(ReadDump("f", []byte(dumpOf(string(must(spelling.Marshal(build()))))))).Resources[0]
		if decoded.Hash != dumped.Hash {
			t.Fatalf("decoded: %s\ndumped:  %s", decoded.JSON, dumped.JSON)
		}
	})
}

func TestRouteTablesDecodeAlikeByHostAndWhole(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	word, d := rapid.StringMatching(`[a-c<é\x{2028}]{0,2}|token`), NewDecoder()
	rapid.Check(t, func(t *rapid.T) {
		headers := func() []*corev3.HeaderValueOption {
			return []*corev3.HeaderValueOption{{Header: &corev3.HeaderValue{Key: word.Draw(t, "key"), Value: "v"}}}
		}
		size := wrapperspb.UInt32(rapid.Uint32().Draw(t, "size"))
		table := &routev3.RouteConfiguration{
			Name: "80", RequestHeadersToAdd: headers(), MaxDirectResponseBodySizeBytes: size,
		}
		for _, name := range rapid.SliceOfN(word, 0, 5).Draw(t, "hosts") {
			table.VirtualHosts = append(table.VirtualHosts,
				&routev3.VirtualHost{
					Name: name, Domains: rapid.SliceOfN(word, 0, 3).Draw(t, "domains"), RequestHeadersToAdd: headers(),
				})
		}
		raw := must(proto.Marshal(table))
		byHost, whole := must(d.Decode(TypeURL(Route), raw)), must(decodeWhole(Route, raw))
		if byHost.Hash != whole.Hash {
			t.Fatalf("by host: %s\nwhole:   %s", byHost.JSON, whole.JSON)
		}
	})
}

func TestListenersDecodeAlikeByChainAndWhole(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	word, d := rapid.StringMatching(`[ab]{0,1}|token=[xyz]`), NewDecoder()
	rapid.Check(t, func(t *rapid.T) {
		listener := &listenerv3.Listener{Name: "inbound"}
		for _, name := range rapid.SliceOfN(word, 0, 5).Draw(t, "chains") {
			routes := &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: word.Draw(t, "route")}}
			manager := &hcmv3.HttpConnectionManager{StatPrefix: word.Draw(t, "prefix"), RouteSpecifier: routes}
			chain := &listenerv3.FilterChain{Name: name, Filters: []*listenerv3.Filter{{
				Name: "http", ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: must(anypb.New(manager))},
			}}}
			listener.FilterChains = append(listener.FilterChains, chain)
		}
		raw := must(proto.Marshal(listener))
		byChain, whole := must(d.Decode(TypeURL(Listener), raw)), must(decodeWhole(Listener, raw))
		if !reflect.DeepEqual(byChain, whole) {
			t.Fatalf("by chain: %s %v\nwhole:    %s %v", byChain.JSON, byChain.Refers, whole.JSON, whole.Refers)
		}
	})
}

func bytesField(number protowire.Number, content string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), content))
}

func TestUnknownTypesAndFieldsStayVisible(t *testing.T) {
	value := bytesField(1, "a") + bytesField(1, "b") + bytesField(2, bytesField(1, "inner")+"\x10\x07") +
		bytesField(3, "\xff\xfe")
	packed := &anypb.Any{TypeUrl: "x/acme.F", Value: []byte(value)}
	raw := must(proto.Marshal(&corev3.TypedExtensionConfig{Name: "e", TypedConfig: packed}))
	r := must(NewDecoder().Decode(TypeURL(Extension), append(raw, bytesField(99, "new")...)))
	want := `{"#99":"new","name":"e","typed_config":{"#1":["a","b"],"#2":{"#1":"inner","#2":7},"#3":"` +
		digest("\xff\xfe") + `","@type":"x/acme.F"}}`
	same(t, "JSON", want, string(r.JSON))
}

func TestDecodeRefusesBadInput(t *testing.T) {
	for _, c := range []struct{ url, raw, want string }{
		{TypeURL(Cluster), "\x0a\x09a", "decoding"},
		{TypeURL(Cluster), "", "no name"},
		{typePrefix + "envoy.extensions.transport_sockets.tls.v3.Secret", "", "not a type"},
	} {
		if _, err := NewDecoder().Decode(c.url, []byte(c.raw)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %q: got %v, want %q", c.url, c.raw, err, c.want)
		}
	}
}

func TestCacheKeepsWhatIsUsedAndStaysBounded(t *testing.T) {
	d := NewDecoder()
	d.limit = 10 * entryOverhead
	decode := func(name string) *Resource {
		return must(d.Decode(TypeURL(Cluster), must(proto.Marshal(&clusterv3.Cluster{Name: name}))))
	}
	shared := decode("shared")
	for i := range 200 {
		decode(strconv.Itoa(i))
		if decode("shared") != shared {
			t.Fatalf("decoded again after %d others", i)
		}
	}
	if n := len(d.recent) + len(d.older); n > 22 {
		t.Errorf("%d resources are cached", n)
	}
}
