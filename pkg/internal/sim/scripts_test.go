package sim

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// shop is examples/shop, on which the lab runs the same scripts.
var shop = layout{From: meshtest.Old, DefaultTag: true, Ingress: true, Tags: []string{"prod"},
	Namespaces: []namespaceLayout{
		{Name: "shop", Labels: "istio.io/rev=prod", Workloads: []workloadLayout{
			{Name: "web", Kind: "deployment", Replicas: 2}, {Name: "cart", Kind: "deployment", Replicas: 1},
		}},
		{Name: "payments", Labels: "istio-injection=enabled", Workloads: []workloadLayout{
			{Name: "checkout", Kind: "deployment", Replicas: 1}, {Name: "ledger", Kind: "statefulset", Replicas: 2},
		}},
		{Name: "warehouse", Labels: "istio.io/rev=" + meshtest.Old, Workloads: []workloadLayout{
			{Name: "stock", Kind: "deployment", Replicas: 1}, {Name: "scanner", Kind: "daemonset", Replicas: 2},
		}},
	}}

var shortKinds = map[string]string{
	"Namespace": "ns", "Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "Service": "svc",
	"MutatingWebhookConfiguration": "mwc", "ValidatingWebhookConfiguration": "vwc",
}

func TestScripts(t *testing.T) {
	tr := newTrial(t, t, shop, sets.New[string]())
	files, err := filepath.Glob("testdata/*.txt")
	check(t, err)
	heal := func() {}
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(t, err)
		// Each entry is a line, and the indented ones after it.
		for entry := range strings.Lines(strings.ReplaceAll(string(text), "\n  ", "\t")) {
			lines := strings.Split(strings.TrimSpace(entry), "\t")
			switch words := strings.Fields(lines[0]); {
			case lines[0] == "! heal":
				heal()
			case strings.HasPrefix(entry, "! "):
				heal = tr.plant(words[1], words[2])
			case strings.HasPrefix(entry, "$ "):
				want := map[string][]string{}
				for _, line := range lines[1:] {
					words := strings.Fields(line)
					want[words[0]] = slices.Sorted(slices.Values(append(want[words[0]], words[1:]...)))
				}
				diff := cmp.Diff(want, tr.play(words[1:]))
				tr.require(diff == "", "script", "%s: %s (-want +got):\n%s", file, lines[0], diff)
			}
		}
	}
	all := actions()
	for status := range step.Failed + 1 {
		all.Insert(fmt.Sprint("status ", status))
	}
	all.Delete(fmt.Sprintf("%T", step.Helm{})) // istioctl has installed the shop.
	if missed := all.Difference(tr.reached); len(missed) > 0 {
		t.Errorf("no script reaches %q", sets.List(missed))
	}
}

func (t *trial) plant(fault, object string) (heal func()) {
	namespace, name, _ := strings.Cut(object, "/")
	workload := api.Object{Namespace: namespace, Name: name}
	switch fault {
	case "never-ready-on-new":
		t.SetTrouble(workload, target, kubesim.Trouble{Unready: kubesim.All})
	case "never-ready":
		t.SetTrouble(workload, kubesim.AnyRevision, kubesim.Trouble{Unready: kubesim.All})
	case "refuse-pods":
		t.SetTrouble(workload, kubesim.AnyRevision, kubesim.Trouble{Refused: step.ByPolicy})
	case "deny-writes":
		t.locked = namespaceRef(namespace)
		return func() { t.locked = step.Ref{} }
	case "relabel-at-gate":
		t.atGate = func() { t.label(namespace, map[string]string{mesh.RevisionLabel: "prod"}) }
		return func() {
			t.atGate = nil
			t.label(namespace, map[string]string{mesh.RevisionLabel: ""})
		}
	default:
		t.t.Fatalf("there is no fault %s", fault)
	}
	return t.Heal
}

// play runs a command, and describes the result as a script does.
func (t *trial) play(words []string) map[string][]string {
	const oneByOne = "--max-concurrent=1"
	if t.SideBySide = 8; slices.Contains(words, oneByOne) {
		t.SideBySide = 1
	}
	a := t.run(command{Line: strings.Replace(strings.Join(words, " "), oneByOne, "", 1)})
	got := map[string][]string{"exit": {fmt.Sprint(a.code), string(t.phase())}, "leads": nil, "runs": nil, "wrote": nil}
	for _, n := range t.Namespaces {
		if t.Injector(n.Name, nil) == target {
			got["leads"] = append(got["leads"], n.Name)
		}
	}
	for _, w := range t.Workloads() {
		if name := w.Ref.Name; t.runs(w.Ref, target) {
			if t.runs(w.Ref, t.From) {
				name += "*"
			}
			got["runs"] = append(got["runs"], name)
		}
	}
	for _, w := range a.requests {
		name := strings.NewReplacer(target, "new", t.From, "old").Replace(w.Name)
		if w.Verb == "create" {
			name = "+"
		}
		if kind := shortKinds[w.Kind]; kind != "" {
			got["wrote"] = append(got["wrote"], kind+"/"+name)
		}
	}
	for key, words := range got {
		got[key] = slices.Compact(slices.Sorted(slices.Values(words)))
	}
	return got
}
