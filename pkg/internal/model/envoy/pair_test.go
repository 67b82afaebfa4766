package envoy

import (
	"strings"
	"testing"
)

// The shapes are those of Envoy's admin API, and of istioctl's pkg/writer/envoy/configdump.
const (
	dbCluster    = `{"name":"db","connectTimeout":"1s"}`
	agentCluster = `{"name":"agent","type":"STATIC"}`
	inListener   = `{"name":"in","trafficDirection":"INBOUND"}`
	statsPort    = `{"address":{"socketAddress":{"address":"0.0.0.0","portValue":15090}}}`
	webRoute     = `{"name":"80","virtualHosts":[{"name":"web"}]}`
	statsRoute   = `{"virtualHosts":[{"name":"backend"}]}`
)

var (
	bootstrap = typed(adminPrefix+"BootstrapConfigDump", `"bootstrap":{"dynamic_resources":{"cds_config":{}}}`)
	statics   = typed(adminPrefix+"ClustersConfigDump", `"static_clusters":[{"cluster":`+agentCluster+`}]`)
	clusters  = typed(adminPrefix+"ClustersConfigDump",
		`"static_clusters":[{"cluster":`+agentCluster+`}],"dynamic_active_clusters":[{"cluster":`+dbCluster+`}]`)
	wholeDump = dumpOf(bootstrap, clusters,
		typed(adminPrefix+"ListenersConfigDump", `"static_listeners":[{"listener":`+statsPort+`}],
			"dynamic_listeners":[{"active_state":{"listener":`+inListener+`}}]`),
		typed(adminPrefix+"RoutesConfigDump", `"static_route_configs":[{"route_config":`+statsRoute+`}],
			"dynamic_route_configs":[{"route_config":`+webRoute+`}]`))
)

func readPair(a, b string) ([2]*Config, []Type, error) {
	return ReadPair([2]Saved{{"a", []byte(a)}, {"b", []byte(b)}}, false)
}

func TestPartsAgainstTheWhole(t *testing.T) {
	db, all := []string{"cluster db"}, []string{"cluster db", "listener in", "route 80"}
	notClusters := []Type{Listener, Route}
	for _, c := range []struct {
		name, dump string
		compared   []string
		leftOut    []Type
	}{
		{"istioctl's clusters", "[" + agentCluster + "," + dbCluster + "]", db, notClusters},
		{"istioctl's listeners", "[" + inListener + "," + statsPort + "]", all[1:2], []Type{Route, Cluster}},
		{"istioctl's routes", "[" + webRoute + "," + statsRoute + "]", all[2:], []Type{Listener, Cluster}},
		{"as YAML", "- name: db\n  connectTimeout: 1s\n", db, notClusters},
		{"a query", dumpOf(typed(adminPrefix+"ClustersConfigDump.DynamicCluster", `"cluster":`+dbCluster)), db,
			notClusters},
		{"a static query", dumpOf(typed(adminPrefix+"ClustersConfigDump.StaticCluster", `"cluster":`+agentCluster)),
			[]string{"cluster agent"}, notClusters},
		{"a section", clusters, db, notClusters},
		{"a section without its type", `{"dynamicActiveClusters":[{"cluster":` + dbCluster + `}]}`, db, notClusters},
		{"under keys", `{"shop":{"web-0":` + wholeDump + `}}`, all, nil},
		{"after kubectl", "Defaulted container \"web\" out of: web, istio-proxy\n" + wholeDump, all, nil},
		{"among headers", "HTTP/1.1 200 OK\r\nserver: envoy\r\n\r\n" + wholeDump + "\n[me@host]$ exit", all, nil},
		{"after curl's meter", "  0     0 --:--:-- --:--:--     0" + wholeDump, all, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, pair := range [][2]string{{c.dump, wholeDump}, {wholeDump, c.dump}} {
				configs, leftOut, err := readPair(pair[0], pair[1])
				if err != nil {
					t.Fatal(err)
				}
				same(t, "compared", c.compared, names(configs[0].Resources))
				same(t, "the two sides", configs[0].Resources, configs[1].Resources)
				same(t, "left out", c.leftOut, leftOut)
			}
		})
	}
}

func TestALossIsNoPartLeftOut(t *testing.T) {
	for name, dump := range map[string]string{
		"a whole dump without listeners": dumpOf(bootstrap, clusters),
		"an empty section":               dumpOf(clusters, typed(adminPrefix+"ListenersConfigDump", "")),
	} {
		configs, _, err := readPair(wholeDump, dump)
		if err != nil || configs[0].Get(Listener, "in") == nil || configs[1].Get(Listener, "in") != nil {
			t.Errorf("%s hides the lost listener: %v", name, err)
		}
	}
}

func TestAnEnvoyWithoutControlPlane(t *testing.T) {
	c := read(t, dumpOf(typed(adminPrefix+"BootstrapConfigDump", ""), statics,
		typed(adminPrefix+"ListenersConfigDump", `"static_listeners":[{"listener":`+statsPort+`}]`)))
	same(t, "resources", []string{"cluster agent", "listener 0.0.0.0_15090"}, names(c.Resources))
}

func TestPairsThatAreRefused(t *testing.T) {
	for dump, want := range map[string]string{
		dumpOf(bootstrap, statics):                             "check that the proxy is connected",
		"[" + inListener + "]":                                 "no kind of config in common",
		"a line\n" + wholeDump[:200]:                           "cut off",
		wholeDump + "\n" + wholeDump:                           "more JSON follows",
		"\"a\": 1},\n" + dbCluster + ",\n" + dbCluster + "]":   "lacks its start",
		`{"a":` + wholeDump + `,"b":` + wholeDump + `}`:        "2 dumps",
		`[{"name":"db","addedViaApi":true,"hostStatuses":[]}]`: "not a config dump",
	} {
		if _, _, err := readPair(clusters, dump); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", dump, err, want)
		}
	}
}
