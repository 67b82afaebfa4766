package app

import (
	"cmp"
	"context"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const envoyAdminPort = 15000

// MaxDump is the size of the largest config dump that is read.
const MaxDump = envoy.MaxDumpSize

// Dump is a saved config dump.
type Dump = envoy.Saved

// DiffFiles compares two saved dumps. It needs no cluster.
func DiffFiles(dumps [2]Dump, options DiffOptions) (Diff, error) {
	configs, leftOut, err := envoy.ReadPair(dumps, options.Endpoints)
	if err != nil {
		return Diff{}, err
	}
	var sides [2]proxydiff.Side
	for i, dump := range dumps {
		sides[i].Name = dump.Name
		sides[i].Version, _ = release.Parse(configs[i].Identity.Version) // Not every dump tells it.
	}
	c, err := options.compare(nil, nil, sides[0], sides[1])
	if err != nil {
		return Diff{}, err
	}
	// A part does not say whose it is, and must be masked like the whole that it is compared with.
	for i, config := range configs {
		if other := configs[1-i].Identity; config.Identity.Pod == "" && len(config.Identity.IPs) == 0 {
			config.Identity.Pod, config.Identity.Namespace, config.Identity.IPs = other.Pod, other.Namespace, other.IPs
		}
	}
	workload := api.Object{Kind: "File", Name: dumps[0].Name}
	if id := configs[0].Identity; id.Pod != "" {
		workload = api.Object{Kind: snapshot.Pods.Kind, Namespace: id.Namespace, Name: id.Pod}
	}
	c.Add(options.subject(workload, configs))
	diff := options.judge(c, nil, "")
	for _, kind := range leftOut {
		diff.Report.LeftOut = append(diff.Report.LeftOut, string(kind))
	}
	return diff, nil
}

// DiffPods compares what two live proxies have.
func (s *Session) DiffPods(ctx context.Context, names [2]string, options DiffOptions) (Diff, error) {
	m, current, err := upgradeIn(s.driver(live.Options{}).Observe(ctx, observe.Needs{Config: true}))
	if err != nil {
		return Diff{}, err
	}
	path := "/config_dump"
	if options.Endpoints {
		path += "?include_eds=true"
	}
	var configs [2]*envoy.Config
	var sides [2]proxydiff.Side
	var refs [2]api.Object
	for i, name := range names {
		pod, err := findProxy(m, name, s.Cluster.Namespace)
		if err != nil {
			return Diff{}, err
		}
		data, err := s.Cluster.GetFromPod(ctx, kube.PodPort{
			Namespace: pod.Namespace, Pod: pod.Name, Port: envoyAdminPort,
		}, path, MaxDump)
		if err != nil {
			return Diff{}, err
		}
		refs[i] = snapshot.Pods.Ref(pod)
		sides[i] = proxydiff.Side{
			Name: pod.Namespace + "/" + pod.Name, Revision: m.Revision(mesh.RevisionOf(pod)),
			Version: mesh.ProxyVersion(pod),
		}
		if configs[i], err = envoy.ReadDump("the config dump of pod "+sides[i].Name, data); err != nil {
			return Diff{}, err
		}
	}
	c, err := options.compare(m, current, sides[0], sides[1])
	if err != nil {
		return Diff{}, err
	}
	subject := options.subject(refs[0], configs)
	subject.Labels = snapshot.Pods.Get(m.Snapshot, refs[0].Namespace, refs[0].Name).Labels
	c.Add(subject)
	return options.judge(c, current, s.Cluster.Name), nil
}

func (o DiffOptions) subject(workload api.Object, configs [2]*envoy.Config) proxydiff.Subject {
	role := cmp.Or(configs[0].Identity.Role, configs[1].Identity.Role)
	for i, config := range configs {
		if !o.Endpoints {
			config = config.Without(envoy.Endpoints)
		}
		configs[i] = config.Anonymous()
	}
	return proxydiff.Subject{Workloads: []api.Object{workload}, Role: role, Old: configs[0], New: configs[1]}
}
