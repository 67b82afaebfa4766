package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const (
	target = meshtest.New
	// third is a revision that is no part of the upgrade.
	third = "other"
)

// even is a byte of which each value is as likely as any other. rapid's own numbers are mostly small.
var even = rapid.Custom(func(t *rapid.T) (n int) {
	for range 8 {
		if n *= 2; rapid.Bool().Draw(t, "bit") {
			n++
		}
	}
	return n
})

// pick shrinks towards the first choice.
func pick[T any](t *rapid.T, label string, choices ...T) T {
	return choices[even.Draw(t, label)*len(choices)/256]
}

func oneIn(t *rapid.T, n int, label string) bool {
	return pick(t, label, append(make([]bool, n-1), true)...)
}

type layout struct {
	versions
	From                                  string
	Helm, DefaultTag, Ingress, NodeAgents bool
	Tags                                  []string
	Namespaces                            []namespaceLayout
	// These are for one cluster of several. SNIHost is that of a primary's route, if not its istiod's own name.
	Context, SNIHost string
	Site             meshtest.Site
}

type namespaceLayout struct {
	Name, Labels string
	InGit        bool
	Workloads    []workloadLayout
}

type workloadLayout struct {
	Name, Kind, Labels, Trouble string
	Replicas                    int32
}

// troubles gives what is wrong with a workload on every revision, and what on the new one.
var troubles = map[string][2]kubesim.Trouble{
	"":                  {},
	"never ready":       {1: {Unready: kubesim.All}},
	"partly ready":      {1: {Unready: 1}},
	"always unready":    {{Unready: kubesim.All}},
	"always partly":     {{Unready: 1}},
	"partly, then none": {{Unready: 1}, {Unready: kubesim.All}},
	"policy":            {1: {Refused: step.ByPolicy}},
	"always policy":     {{Refused: step.ByPolicy}},
	"quota":             {{Refused: step.ByQuota}},
	"503":               {1: {Failing: "503"}},
	"403":               {1: {Failing: "403"}},
	"resets":            {1: {Failing: "0"}},
	"always 503":        {{Failing: "503"}},
	"503, then 404":     {{Failing: "503"}, {Failing: "404"}},
	"rejects":           {1: {RejectsConfig: true}},
	"always rejects":    {{RejectsConfig: true}},
	"crashes":           {1: {CrashLoops: true}},
	"slow":              {{Slow: kubesim.ProgressDeadline - 2}},
	"risky":             {1: {Risky: true}},
	"unpreviewable":     {1: {Unpreviewable: true}},
}

func drawLayout(t *rapid.T) layout {
	l := layout{From: pick(t, "from", meshtest.Old, meshtest.Old, mesh.Default), Helm: oneIn(t, 3, "helm")}
	l.versions = drawVersions(t)
	l.DefaultTag = l.From != mesh.Default || !l.Helm && rapid.Bool().Draw(t, "default tag")
	l.Ingress, l.NodeAgents = oneIn(t, 3, "ingress"), !l.Helm && oneIn(t, 12, "node agents")
	l.NodeAgents = l.NodeAgents && l.old().Has(release.ZtunnelCallsRevision)
	named := []string{"istio.io/rev=stable", "istio.io/rev=" + l.From, "istio.io/rev=prod", "istio.io/rev=" + third}
	const enabled = "istio-injection=enabled"
	ofNamespace := slices.Concat(named[:2], named, []string{enabled, enabled, "", "", enabled + " " + named[1]})
	ofPod := slices.Concat([]string{"", "", ""}, named, []string{"sidecar.istio.io/inject=true"})
	for i := range pick(t, "namespaces", 1, 2, 2, 3) {
		n := namespaceLayout{
			Name: fmt.Sprint("ns", i), Labels: pick(t, "labels", ofNamespace...), InGit: oneIn(t, 8, "git"),
		}
		for j := range pick(t, "workloads", 1, 2, 1, 2, 0, 3) {
			w := workloadLayout{
				Name: fmt.Sprint("w", j), Labels: pick(t, "pod labels", ofPod...),
				Replicas: pick[int32](t, "pods", 1, 2, 1, 2, 3, 0),
				Kind: pick(t, "kind", "deployment", "statefulset", "deployment", "gateway", "injected", "on delete",
					"cronjob"),
			}
			if oneIn(t, 3, "troubled") {
				w.Trouble = pick(t, "trouble", sorted(troubles)...)
			}
			n.Workloads = append(n.Workloads, w)
		}
		l.Namespaces = append(l.Namespaces, n)
	}
	if l.Tags = []string{"stable"}; strings.Contains(fmt.Sprint(l), "=prod") {
		l.Tags = append(l.Tags, "prod")
	}
	return l
}

func (w workloadLayout) ref(namespace string) api.Object {
	ref := api.Object{Kind: snapshot.Deployments.Kind, Namespace: namespace, Name: w.Name}
	switch w.Kind {
	case "statefulset", "on delete":
		ref.Kind = snapshot.StatefulSets.Kind
	case "daemonset":
		ref.Kind = snapshot.DaemonSets.Kind
	case "gateway":
		ref.Name += "-istio"
	}
	return ref
}

func (w workloadLayout) add(b *meshtest.Builder, namespace string) {
	labels := strings.Fields(w.Labels)
	options := []meshtest.Option{meshtest.PodLabels(labels...), meshtest.Replicas(w.Replicas)}
	switch w.Kind {
	case "deployment":
		b.Deployment(namespace, w.Name, options...)
	case "statefulset":
		b.StatefulSet(namespace, w.Name, options...)
	case "on delete":
		meshtest.Edit(b.StatefulSet(namespace, w.Name, options...), snapshot.StatefulSets, namespace, w.Name,
			func(s *appsv1.StatefulSet) { s.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType })
	case "daemonset":
		b.DaemonSet(namespace, w.Name, options...)
	case "cronjob":
		b.CronJob(namespace, w.Name, options...)
	case "injected":
		b.InjectedGateway(namespace, w.Name, options...)
	case "gateway":
		b.KubeGateway(namespace, w.Name, labels...)
	}
}

func releaseOf(name string) mesh.ReleaseName {
	return mesh.ReleaseName{Namespace: meshtest.IstioNamespace, Name: name}
}

// build returns the mesh without its troubles.
func (l layout) build(t testing.TB) *Cluster {
	version := l.old().String()
	b := meshtest.Cluster(t).Named(cmp.Or(l.Context, "test")).At(l.Site).Revision(l.From, version)
	tags := slices.Clone(l.Tags)
	// Each revision costs the precheck much time, so the third is only there if it is used.
	if strings.Contains(fmt.Sprint(l), "="+third) {
		b.Revision(third, version)
	}
	if l.DefaultTag {
		tags = append(tags, mesh.Default)
	}
	for _, tag := range tags {
		b.Tag(tag, l.From)
	}
	const ingress = "ingress"
	switch {
	case l.Ingress && l.Helm:
		b.InjectedGateway(meshtest.IstioNamespace, ingress, meshtest.PodLabels("istio.io/rev="+l.From))
	case l.Ingress:
		b.IngressGateway(l.From)
	}
	if l.Site.Name != "" {
		b.Expose(l.From)
	}
	if l.Site.ServesRemotes {
		b.Route(mesh.Suffixed("istiod-vs", l.From), l.From, l.SNIHost)
	}
	if l.NodeAgents {
		b.NodeAgents(l.From, version)
	}
	for _, n := range l.Namespaces {
		if b.Namespace(n.Name, strings.Fields(n.Labels)...); n.InGit {
			b.Own(meshtest.ArgoCD, snapshot.Namespaces.Resource, "", n.Name)
		}
		for _, w := range n.Workloads {
			w.add(b, n.Name)
		}
	}
	c := New(t, b)
	if l.Helm {
		values := "revision: " + l.From
		c.AddRelease(releaseOf("base"), "base", version, "defaultRevision: "+l.From)
		c.AddRelease(releaseOf("istiod"), "istiod", version,
			values+"\nrevisionTags: ["+strings.Join(tags, ",")+"]"+l.siteValues())
		if l.Ingress {
			workload := api.Object{Kind: snapshot.Deployments.Kind, Namespace: meshtest.IstioNamespace, Name: ingress}
			c.AddRelease(releaseOf(ingress), "gateway", version, values, workload)
		}
	}
	return c
}

func (l layout) siteValues() (text string) {
	values := l.Site.Values()
	for _, key := range sorted(values) {
		text += "\n" + key + ": " + string(step.ValueOf(values[key]))
	}
	return text
}

func (l layout) afflict(c *Cluster) {
	for _, n := range l.Namespaces {
		for _, w := range n.Workloads {
			c.SetTrouble(w.ref(n.Name), kubesim.AnyRevision, troubles[w.Trouble][0])
			c.SetTrouble(w.ref(n.Name), target, troubles[w.Trouble][1])
		}
	}
	c.Settle()
}

// command is a command line, and what goes wrong while it runs.
type command struct {
	Line   string
	Faults []fault
}

// prelude returns the commands that lead to a phase, if nothing is in their way.
func prelude(phase api.Phase) []command {
	cut := []fault{{Kind: "crash after", At: atItsStep}}
	installed := []command{{Line: "canary"}}
	promoted := append(slices.Clip(installed), command{Line: "promote --evict --node-agents"})
	return map[api.Phase][]command{
		api.PhaseInstalling:  {{"canary", cut}},
		api.PhaseCanary:      installed,
		api.PhasePromoting:   append(installed, command{"promote", cut}),
		api.PhasePromoted:    promoted,
		api.PhaseRollingBack: slices.Concat(promoted, []command{{"rollback", cut}}),
		api.PhaseFinalizing:  slices.Concat(promoted, []command{{"finalize", cut}}),
		api.PhaseRolledBack:  append(installed, command{Line: "rollback"}),
		api.PhaseFinalized:   slices.Concat(promoted, []command{{Line: "finalize"}}),
	}[phase]
}

// drawCommand leans towards the command that takes the upgrade on, so that the late phases are reached.
func drawCommand(t *rapid.T, l layout, phase api.Phase) command {
	next := phases.RowOf(phase).Next
	if next == "" {
		next = phases.Canary
	}
	verb := pick(t, "verb", append([]phases.Verb{next, next}, phases.Verbs...)...)
	namespace := func() string { return pick(t, "namespace", l.Namespaces...).Name }
	var flags []string
	switch verb {
	case phases.Canary, phases.Promote:
		flags = []string{
			"--namespaces=", "--namespaces=", "--namespaces=", "--strategy=tags",
			"--on-failure=halt", "--on-failure=rollback-all", "--waves=100%",
			"--exclude-namespaces=", "--tags=stable", "--step", "--evict", "--strategy=relabel",
			"--waive=" + pinnedRule,
			"--waive=" + proxydiff.UnknownPreviews, "--set=" + accessLog, "--gate-command=" + kubesim.FailingScript,
			"--skip-gates=traffic", "--soak=0s", "--node-agents", "--tags=default", "--dry-run",
		}
	case phases.Rollback:
		flags = []string{"--keep-revision", "--keep-revision", "--namespaces=", "--namespaces=", "--evict", "--dry-run"}
	default:
		flags = []string{"", "", "", "", "--dry-run"}
	}
	words := []string{string(verb)}
	for range pick(t, "flags", 0, 1, 1, 2, 3) {
		flag := pick(t, "flag", flags...)
		if strings.HasSuffix(flag, "=") {
			flag += namespace()
		}
		words = append(words, flag)
	}
	c := command{Line: strings.Join(words, " ")}
	for range pick(t, "faults", 0, 1, 1, 2) {
		c.Faults = append(c.Faults, drawFault(t, namespace()))
	}
	return c
}

// intentOf reads the few flags that the tests use.
func intentOf(line string) (intent upgrade.Intent, err error) {
	words := strings.Fields(line)
	intent.Verb, intent.Command = phases.Verb(words[0]), line
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		switch list := strings.Split(value, ","); name {
		case "--namespaces":
			intent.Namespaces = list
		case "--exclude-namespaces":
			intent.Exclude = list
		case "--tags":
			intent.Tags = list
		case "--strategy":
			intent.Options.Strategy = &value
		case "--on-failure":
			intent.Options.OnFailure = &value
		case "--waves":
			intent.Options.Waves = &value
		case "--skip-gates":
			intent.Options.Skip = &list
		case "--soak":
			intent.Options.Soak = &metav1.Duration{}
		case "--gate-command":
			intent.Script = value
		case "--waive":
			intent.Waivers = append(intent.Waivers, value)
		case "--set":
			intent.Sets = []string{value}
		case "--expect-plan":
			intent.ExpectPlan = value
		case "--step":
			intent.Step = true
		case "--evict":
			intent.Evict = true
		case "--node-agents":
			intent.NodeAgents = true
		case "--keep-revision":
			intent.KeepRevision = true
		case "--dry-run":
			intent.DryRun = true
		default:
			return intent, fmt.Errorf("the simulation knows no flag %s", name)
		}
	}
	return intent, nil
}
