package plan

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func seeded(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

// drawMesh returns a function that builds the same random mesh each time, and the namespaces that use it.
func drawMesh(t *testing.T, rt *rapid.T) (build func() *world, namespaces []string) {
	from := pick(rt, "from", old, old, mesh.Default)
	defaultTag := from != mesh.Default || rapid.Bool().Draw(rt, "default tag")
	steps := []func(*meshtest.Builder){func(b *meshtest.Builder) {
		b.Revision(from, meshtest.OldVersion).Revision("other", "1.30.0").Tag("stable", from).Tag("prod", from).IngressGateway(from)
		if defaultTag {
			b.Tag(mesh.Default, from)
		}
	}}
	byName := []string{"istio.io/rev=stable", "istio.io/rev=prod", "istio.io/rev=" + from, "istio.io/rev=other"}
	for i := range rapid.IntRange(1, 4).Draw(rt, "namespaces") {
		namespace := fmt.Sprintf("ns%d", i)
		labels := strings.Fields(pick(rt, "labels", append(byName, "", "", "istio-injection=enabled", "istio-injection=enabled "+byName[2], "istio-injection=disabled")...))
		steps = append(steps, func(b *meshtest.Builder) { b.Namespace(namespace, labels...) })
		for j := range rapid.IntRange(0, 3).Draw(rt, "workloads") {
			name, kind := fmt.Sprintf("w%d", j), pick(rt, "kind", "deployment", "deployment", "idle", "statefulset", "cronjob", "injected", "gateway")
			own := strings.Fields(pick(rt, "own labels", append(byName, "", "", "sidecar.istio.io/inject=true")...))
			steps = append(steps, func(b *meshtest.Builder) {
				switch options := meshtest.PodLabels(own...); kind {
				case "deployment":
					b.Deployment(namespace, name, options)
				case "idle":
					b.Deployment(namespace, name, options, meshtest.Replicas(0))
				case "statefulset":
					b.StatefulSet(namespace, name, options)
				case "cronjob":
					b.CronJob(namespace, name, options)
				case "injected":
					b.InjectedGateway(namespace, name, options)
				default:
					b.KubeGateway(namespace, name, mesh.LabelsOf(labelMap(own)).Pairs()...)
				}
			})
		}
		namespaces = append(namespaces, namespace)
	}
	build = func() *world {
		b := meshtest.Cluster(t)
		for _, added := range steps {
			added(b)
		}
		w := newWorld(t, b, from)
		w.failer = rt
		return w
	}
	p := newPlanner(build().input())
	return build, slices.DeleteFunc(namespaces, func(name string) bool { return !p.meshed(name) })
}

func labelMap(pairs []string) map[string]string {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		labels[key] = value
	}
	return labels
}

func drawOptions(rt *rapid.T, namespaces []string) ForwardOptions {
	waves, _ := ParseWaves(pick(rt, "waves", "100%", "10%,50%,100%"))
	options := ForwardOptions{Waves: waves, Strategy: pick(rt, "strategy", StrategyRelabel, StrategyTags), Step: rapid.Bool().Draw(rt, "step")}
	switch scope := pick(rt, "scope", "whole", "namespace", "tag", "exclude"); {
	case scope == "tag":
		options.Tags = []string{pick(rt, "tag", "stable", mesh.Default)}
	case len(namespaces) == 0:
	case scope == "namespace":
		options.Namespaces = []string{pick(rt, "namespace", namespaces...)}
	case scope == "exclude":
		options.Exclude = []string{pick(rt, "namespace", namespaces...)}
	}
	return options
}

// watch fails if, after any step, a pod would lose its injector, or anything on a third revision would be taken over.
func watch(w *world) {
	injected := func() map[api.Object]string {
		revisions := map[api.Object]string{}
		for _, workload := range w.Mesh().Workloads {
			revision := workload.Injection.Revision
			if revision == target || revision == w.record.FromRevision {
				revision = "either"
			}
			if workload.Injected() && workload.Ref.Namespace != meshtest.IstioNamespace {
				revisions[workload.Ref] = revision
			}
		}
		return revisions
	}
	before := injected()
	w.afterStep = func(added step.Step) {
		if diff := cmp.Diff(before, injected()); diff != "" {
			w.Fatalf("injection changed with %s %v (-before +after):\n%s", added.Action, added.Object, diff)
		}
	}
}

func TestRollbackUndoesAnyCommandsCutAnywhere(t *testing.T) {
	seeded(t, func(rt *rapid.T) {
		build, namespaces := drawMesh(t, rt)
		w := build()
		before := w.state()
		watch(w)
		for range rapid.IntRange(1, 3).Draw(rt, "commands") {
			var p *step.Plan
			switch pick(rt, "command", "forward", "forward", "forward", "partial", "wave") {
			case "forward":
				p = w.forward(drawOptions(rt, namespaces))
			case "partial":
				p = w.rollback(RollbackOptions{Namespaces: namespaces[:min(1, len(namespaces))], KeepRevision: true})
			default:
				p = w.rollback(RollbackOptions{Wave: w.record.Wave, KeepRevision: true})
			}
			w.runUpTo(p, rapid.IntRange(-1, 20).Draw(rt, "cut"))
		}
		w.runUpTo(w.rollback(RollbackOptions{KeepRevision: true}), rapid.IntRange(0, 10).Draw(rt, "rollback cut"))
		if left := w.run(w.rollback(RollbackOptions{KeepRevision: true})).LeftBehind; len(left) > 0 {
			rt.Fatalf("left behind: %v", left)
		}
		if diff := cmp.Diff(before, w.state()); diff != "" {
			rt.Fatalf("(-before +after):\n%s", diff)
		}
		if again := w.rollback(RollbackOptions{KeepRevision: true}); !again.Empty() {
			rt.Fatalf("a second rollback would still %v", writes(again))
		}
		w.run(w.rollback(RollbackOptions{}))
		if w.Mesh().Revision(target) != nil {
			rt.Fatalf("the new revision is still installed")
		}
	})
}

func TestAnyRouteEndsWhereAnUndisturbedUpgradeDoes(t *testing.T) {
	seeded(t, func(rt *rapid.T) {
		build, namespaces := drawMesh(t, rt)
		finish := func(w *world, options ForwardOptions) map[string]string {
			if left := w.run(w.forward(options)).LeftBehind; len(left) > 0 {
				rt.Fatalf("left behind: %v", left)
			}
			if again := w.forward(options); !again.Empty() {
				rt.Fatalf("a second promote would still %v", writes(again))
			}
			w.run(Finalize(w.input()))
			state := w.state()
			for name, content := range state {
				if strings.Contains(name+content, "meshupgrade-") {
					rt.Fatalf("%s keeps a tag of the plugin's", name)
				}
			}
			return state
		}
		want := finish(build(), ForwardOptions{Strategy: StrategyTags})

		w := build()
		watch(w)
		for range rapid.IntRange(1, 2).Draw(rt, "commands") {
			w.runUpTo(w.forward(drawOptions(rt, namespaces)), rapid.IntRange(-1, 20).Draw(rt, "cut"))
		}
		last := ForwardOptions{Strategy: pick(rt, "last strategy", StrategyRelabel, StrategyTags)}
		if held := w.record.Held; len(held) > 0 {
			last.Waves, _ = ParseWaves(strings.Join(held, "+"))
		}
		if diff := cmp.Diff(want, finish(w, last)); diff != "" {
			rt.Fatalf("(-undisturbed +got):\n%s", diff)
		}
	})
}

func TestGatewaysChangeOwnerOnlyInTheirOwnStage(t *testing.T) {
	seeded(t, func(rt *rapid.T) {
		build, namespaces := drawMesh(t, rt)
		w := build()
		owners := func() map[api.Object]string {
			owners := map[api.Object]string{}
			for _, g := range w.Mesh().Gateways {
				owners[g.Ref()] = g.Owner
			}
			return owners
		}
		before := owners()
		w.afterStep = func(added step.Step) {
			for gateway, owner := range owners() {
				if owner != before[gateway] && *added.Object != gateway {
					rt.Fatalf("%s %s moved %s to %q", added.Action, added.Object, gateway, owner)
				}
				before[gateway] = owner
			}
		}
		for range 3 {
			w.run(w.forward(drawOptions(rt, namespaces)))
		}
	})
}

func TestWavesHoldEveryNamespaceOnce(t *testing.T) {
	seeded(t, func(rt *rapid.T) {
		var loads []load
		var want []string
		for i := range rapid.IntRange(0, 12).Draw(rt, "namespaces") {
			loads = append(loads, load{fmt.Sprintf("n%02d", i), rapid.IntRange(0, 30).Draw(rt, "workloads"), rapid.Bool().Draw(rt, "pending")})
			want = append(want, loads[i].namespace)
		}
		waves, err := ParseWaves(pick(rt, "waves", "1%", "10%,50%,100%", "n03,20%,n01+n02", "n99,100%"))
		if err != nil {
			rt.Fatal(err)
		}
		if got := slices.Sorted(slices.Values(slices.Concat(waves.split(loads)...))); !slices.Equal(got, want) {
			rt.Fatalf("waves hold %v, want %v", got, want)
		}
	})
}
