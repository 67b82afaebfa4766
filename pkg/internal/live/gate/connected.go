package gate

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

const (
	monitoringPort = 15014
	maxSyncz       = 256 << 20
	// reconnectGrace covers a proxy that is between two istiod replicas, or has yet to answer a push.
	reconnectGrace = 15 * time.Second
	maxRejection   = 300
)

// connection is one entry of istiod's /debug/syncz.
type connection struct {
	Proxy string `json:"proxy"`
	// Resources came with 1.23. Before that, a rejection shows only as a push that is never acknowledged.
	Resources map[string]struct {
		LastError string `json:"lastError"`
	} `json:"resources"`
	ClusterSent   string `json:"cluster_sent"`
	ClusterAcked  string `json:"cluster_acked"`
	ListenerSent  string `json:"listener_sent"`
	ListenerAcked string `json:"listener_acked"`
}

// trouble says what is wrong with a connection, which may be nil, and whether waiting cannot mend it.
func (c *connection) trouble() (reason string, final bool) {
	if c == nil {
		return "is not connected to istiod", false
	}
	for _, typeURL := range slices.Sorted(maps.Keys(c.Resources)) {
		if text := []rune(c.Resources[typeURL].LastError); len(text) > 0 {
			return fmt.Sprintf("rejected its %s config: %s", strings.TrimPrefix(path.Ext(typeURL), "."), string(text[:min(len(text), maxRejection)])), true
		}
	}
	if c.Resources == nil && (c.ClusterSent != c.ClusterAcked || c.ListenerSent != c.ListenerAcked) {
		return "has not accepted its latest config", false
	}
	return "", false
}

// connections asks every replica of a revision, as each knows only its own proxies. The key is pod.namespace.
func (g *Gates) connections(ctx context.Context, revision string) (map[string]*connection, error) {
	selector := labels.Set{"app": "istiod", mesh.RevisionLabel: revision}
	replicas, err := g.Cluster.Kube.CoreV1().Pods(g.IstioNamespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	all := map[string]*connection{}
	for _, pod := range replicas.Items {
		if !mesh.Ready(&pod) {
			continue
		}
		body, err := g.Cluster.GetFromPod(ctx, kube.PodPort{Namespace: pod.Namespace, Pod: pod.Name, Port: monitoringPort}, "/debug/syncz", maxSyncz)
		var list []*connection
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		if err != nil {
			return nil, fmt.Errorf("asking %s for its proxies: %w", pod.Name, err)
		}
		for _, c := range list {
			// A preview can pose under a proxy's name, and must not hide its rejection.
			if _, final := all[c.Proxy].trouble(); !final {
				all[c.Proxy] = c
			}
		}
	}
	return all, nil
}

// ConnectedProxies names, as pod.namespace, whatever is connected to a revision.
func ConnectedProxies(ctx context.Context, c *kube.Client, istioNamespace, revision string) ([]string, error) {
	connections, err := (&Gates{Cluster: c, IstioNamespace: istioNamespace}).connections(ctx, revision)
	return slices.Sorted(maps.Keys(connections)), err
}

func (g *Gates) measureRejections(ctx context.Context, wave *plan.Wave, revision string) {
	connections, _ := g.connections(ctx, revision) // Without them, no earlier rejection excuses a later one.
	for i, member := range wave.Members {
		for _, pod := range g.proxies(member.Object, revision) {
			if _, rejects := connections[pod.Name+"."+pod.Namespace].trouble(); rejects {
				wave.Members[i].Rejecting = true
			}
		}
	}
}

// connected wants every proxy connected to the new istiod, with no config rejected.
func (g *Gates) connected(ctx context.Context, s *soak) api.GateCheck {
	var problems []api.Problem
	var unreadable error
	// Running out of time leaves the last problems standing.
	_ = wait.PollUntilContextTimeout(ctx, time.Second, min(reconnectGrace, g.Timeout), true, func(context.Context) (bool, error) {
		var connections map[string]*connection
		if connections, unreadable = g.connections(ctx, s.Revision); unreadable != nil {
			return false, nil
		}
		var final bool
		problems, final = g.disconnected(s, connections)
		return len(problems) == 0 || final, nil
	})
	switch {
	case unreadable != nil:
		return api.GateCheck{Result: api.GateUnknown, Summary: "istiod could not be asked about its proxies", Problems: []api.Problem{{
			Object: api.Object{Kind: "Deployment", Namespace: g.IstioNamespace, Name: mesh.Suffixed("istiod", s.Revision)},
			Reason: unreadable.Error(), Fix: "let its port 15014 be reached by port-forward, or pass --skip-gates " + GateConnected,
		}}}
	case len(problems) > 0:
		return api.GateCheck{Result: api.GateFailed, Summary: "proxies rejected their config, or are not connected", Problems: problems}
	}
	summary := "proxies are connected, and have accepted their config"
	if slices.ContainsFunc(s.members, func(m plan.Member) bool { return m.Rejecting }) {
		summary += ", apart from some that rejected it before the move too"
	}
	return api.GateCheck{Result: api.GatePassed, Summary: summary}
}

func (g *Gates) disconnected(s *soak, connections map[string]*connection) (problems []api.Problem, final bool) {
	for _, member := range s.members {
		for _, pod := range g.proxies(member.Object, s.Revision) {
			if reason, rejects := connections[pod.Name+"."+pod.Namespace].trouble(); reason != "" && !(rejects && member.Rejecting) {
				problems = append(problems, api.Problem{Object: member.Object, Reason: "the proxy of pod " + pod.Name + " " + reason,
					Fix: fmt.Sprintf("see what changes for it: kubectl meshupgrade proxy-diff %s/%s -n %s -o wide", member.Kind, member.Name, member.Namespace)})
				final = final || rejects
				break
			}
		}
	}
	return problems, final
}
