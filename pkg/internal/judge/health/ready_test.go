package health

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// moment is a workload's only pod at one moment.
type moment struct {
	unready, old, leaving, replaced bool
	restarts                        int32
}

func (s moment) workload() *mesh.Workload {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "web", UID: "first", Annotations: map[string]string{mesh.RevisionLabel: "new"},
		},
		Spec: corev1.PodSpec{InitContainers: []corev1.Container{{Name: "istio-proxy"}}},
		Status: corev1.PodStatus{
			InitContainerStatuses: []corev1.ContainerStatus{{Name: "istio-proxy", RestartCount: s.restarts}},
		},
	}
	if !s.unready {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	if s.old {
		pod.Annotations[mesh.RevisionLabel] = "old"
	}
	if s.leaving {
		pod.DeletionTimestamp = &metav1.Time{}
	}
	if s.replaced {
		pod.UID = "second"
	}
	return &mesh.Workload{Replicas: 1, Pods: []*corev1.Pod{pod}}
}

func TestReadiness(t *testing.T) {
	for _, c := range []struct {
		name        string
		first, then moment
		want        string
	}{
		{name: "steady"},
		{"restarts before the soak", moment{restarts: 2}, moment{restarts: 2}, ""},
		{"a restart", moment{restarts: 2}, moment{restarts: 3}, "a container of pod web restarted"},
		{"turns unready", moment{}, moment{unready: true}, "pod web stopped being ready"},
		{"a new pod is starting", moment{}, moment{replaced: true, unready: true}, ""},
		{
			"a new pod crashes", moment{unready: true}, moment{unready: true, restarts: 1},
			"a container of pod web restarted",
		},
		{"a new pod has the old proxy", moment{}, moment{replaced: true, old: true}, "pod web is not on new"},
		{"scaled down", moment{}, moment{leaving: true, unready: true}, ""},
	} {
		seen := Watch{}
		first := seen.Incident(step.Member{}, c.first.workload(), "new")
		if then := seen.Incident(step.Member{}, c.then.workload(), "new"); first != "" || then != c.want {
			t.Errorf("%s: got %q and then %q, want only %q", c.name, first, then, c.want)
		}
	}
}

func TestUnreadinessNamesTheWaitingContainer(t *testing.T) {
	w := moment{unready: true}.workload()
	proxy := &w.Pods[0].Status.InitContainerStatuses[0]
	proxy.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	const want = "0 of 1 pods are ready on new; container istio-proxy of pod web is in CrashLoopBackOff"
	if got := unreadiness(w, "new"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// workloadOf wants three pods. It has one for each letter: N is ready on the new revision, n is not ready there, and
// O and o are the same on the old one.
func workloadOf(pods string) *mesh.Workload {
	w := &mesh.Workload{Replicas: 3}
	for i, letter := range pods {
		state := moment{unready: letter == 'n' || letter == 'o', old: letter == 'O' || letter == 'o'}
		pod := state.workload().Pods[0]
		pod.Namespace, pod.Name, pod.UID = "shop", fmt.Sprint("web-", i), types.UID(fmt.Sprint(i))
		w.Pods = append(w.Pods, pod)
	}
	return w
}

func TestReadyHoldsAWorkloadToItsBaseline(t *testing.T) {
	for _, c := range []struct {
		name string
		// The pods before the move, as the soak begins, and as it ends.
		before, first, last string
		want                api.GateResult
	}{
		{"healthy throughout", "OOO", "NNN", "NNN", api.GatePassed},
		{"one pod short", "OOO", "NNn", "NNn", api.GateFailed},
		{"every pod is gone", "OOO", "NNN", "", api.GateFailed},
		{"an old pod is back", "OOO", "NNN", "NNNO", api.GateFailed},
		{"as unhealthy as before", "OOo", "NNn", "NNn", api.GatePassed},
		{"its one bad pod shows late", "OOo", "NNN", "NNn", api.GatePassed},
		{"worse than before", "OOo", "Nnn", "Nnn", api.GateFailed},
		{"two pods fail, and are made up for", "OOo", "NNN", "NnnN", api.GateFailed},
		{"unhealthy, and every pod is gone", "OOo", "NNn", "", api.GateFailed},
		{"never ready, which shows nothing", "ooo", "nnn", "nnn", api.GateInconclusive},
	} {
		member, seen := step.Member{Object: web, Baseline: step.BaselineOf(workloadOf(c.before))}, Watch{}
		seen.Incident(member, workloadOf(c.first), "new")
		gate, evidence := healthyWave()
		gate.Members, evidence.Workloads[web] = []step.Member{member}, workloadOf(c.last)
		evidence.Incidents = map[api.Object]string{web: seen.Incident(member, workloadOf(c.last), "new")}
		if got := Judge(gate, evidence)[0]; got.Gate != step.GateReady || got.Result != c.want {
			t.Errorf("%s: got %+v, want %s", c.name, got, c.want)
		}
	}
}
