package gate

import (
	"encoding/json"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

func TestOutcome(t *testing.T) {
	for result, want := range map[api.GateResult][2]api.Outcome{
		api.GatePassed:       {"", ""},
		api.GateInconclusive: {"", api.OutcomeGateFailed},
		api.GateFailed:       {api.OutcomeGateFailed, api.OutcomeGateFailed},
		api.GateUnknown:      {api.OutcomeNeedsPerson, api.OutcomeNeedsPerson},
	} {
		check := api.GateCheck{Result: result}
		if got := [2]api.Outcome{Options{}.Outcome(check), Options{RequireTraffic: true}.Outcome(check)}; got != want {
			t.Errorf("%s, without and with RequireTraffic: got %q, want %q", result, got, want)
		}
	}
}

func TestConnectionTrouble(t *testing.T) {
	rejection := func(text string) string {
		return `{"resources": {"type.googleapis.com/envoy.config.listener.v3.Listener": {"lastError": "` + text + `"}}}`
	}
	for _, c := range []struct {
		entry, want string
		final       bool
	}{
		{`null`, "is not connected to istiod", false},
		{rejection(""), "", false},
		{rejection("no such filter"), "rejected its Listener config: no such filter", true},
		{rejection(strings.Repeat("é", 999)), "rejected its Listener config: " + strings.Repeat("é", maxRejection), true},
		{`{"cluster_sent": "1", "cluster_acked": "1"}`, "", false},
		{`{"cluster_sent": "2", "cluster_acked": "1"}`, "has not accepted its latest config", false},
		{`{"listener_sent": "1"}`, "has not accepted its latest config", false},
	} {
		var entry *connection
		if err := json.Unmarshal([]byte(c.entry), &entry); err != nil {
			t.Fatal(err)
		}
		if got, final := entry.trouble(); got != c.want || final != c.final {
			t.Errorf("%s: got %q, %t; want %q, %t", c.entry, got, final, c.want, c.final)
		}
	}
}

func member(namespace, name string) step.Member {
	return step.Member{Object: api.Object{Kind: "Deployment", Namespace: namespace, Name: name}}
}

func TestExpand(t *testing.T) {
	members := []step.Member{member("shop", "web.v2"), member("cart", "db"), member("shop", "db")}
	for window, want := range map[time.Duration]string{0: "1s", 90500 * time.Millisecond: "90s"} {
		want = `up{n=~"cart|shop", w=~"db|web\\.v2"}[` + want + `] $1`
		if got := expand(`up{n=~"$namespaces", w=~"$workloads"}[$window] $1`, members, window); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	someName := rapid.StringMatching(`[ab][ab.-]{0,2}`)
	property(t, func(t *rapid.T) {
		names, other := rapid.SliceOfN(someName, 1, 4).Draw(t, "names"), someName.Draw(t, "other")
		var members []step.Member
		for _, name := range names {
			members = append(members, member("shop", name))
		}
		// PromQL quotes as Go does, and anchors its patterns.
		pattern, err := strconv.Unquote(expand(`"$workloads"`, members, 0))
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range append([]string{other}, names...) {
			if matched := regexp.MustCompile("^(?:" + pattern + ")$").MatchString(name); matched != slices.Contains(names, name) {
				t.Fatalf("%s matches %s: %t", pattern, name, matched)
			}
		}
	})
}

// sighting is a workload's only pod at one moment.
type sighting struct {
	unready, old, leaving, replaced bool
	restarts                        int32
}

func (s sighting) workload() *mesh.Workload {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "first", Annotations: map[string]string{mesh.RevisionLabel: "new"}},
		Spec:       corev1.PodSpec{InitContainers: []corev1.Container{{Name: "istio-proxy"}}},
		Status:     corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{Name: "istio-proxy", RestartCount: s.restarts}}},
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
		first, then sighting
		want        string
	}{
		{name: "steady"},
		{"restarts before the soak", sighting{restarts: 2}, sighting{restarts: 2}, ""},
		{"a restart", sighting{restarts: 2}, sighting{restarts: 3}, "a container of pod web restarted"},
		{"turns unready", sighting{}, sighting{unready: true}, "pod web stopped being ready"},
		{"a new pod is starting", sighting{}, sighting{replaced: true, unready: true}, ""},
		{"a new pod crashes", sighting{unready: true}, sighting{unready: true, restarts: 1}, "a container of pod web restarted"},
		{"a new pod has the old proxy", sighting{}, sighting{replaced: true, old: true}, "pod web is not on new"},
		{"scaled down", sighting{}, sighting{leaving: true, unready: true}, ""},
	} {
		seen := newReadiness()
		if first, then := seen.trouble(c.first.workload(), "new"), seen.trouble(c.then.workload(), "new"); first != "" || then != c.want {
			t.Errorf("%s: got %q and then %q, want only %q", c.name, first, then, c.want)
		}
	}
}

func TestUnreadinessNamesTheWaitingContainer(t *testing.T) {
	w := sighting{unready: true}.workload()
	w.Pods[0].Status.InitContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	const want = "0 of 1 pods are ready on new; container istio-proxy of pod web is in CrashLoopBackOff"
	if got := Unreadiness(w, "new"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCommand(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the commands are written for sh")
	}
	for _, c := range []struct {
		command string
		timeout time.Duration
		reason  string
	}{
		{"true", time.Minute, ""},
		{"sleep 2 &", time.Minute, ""},
		{`echo "$MESHUPGRADE_WORKLOADS"; echo no >&2; exit 3`, time.Minute, "exit status 3: Deployment/shop/web no"},
		{"printf %02000d 7; false", time.Minute, "exit status 1: " + strings.Repeat("0", outputKept-1) + "7"},
		{"exec sleep 60", 10 * time.Millisecond, "it did not end within 10ms"},
	} {
		gates := Gates{Options: Options{Command: c.command}, Timeout: c.timeout}
		check := gates.command(t.Context(), &soak{members: []step.Member{member("shop", "web")}})
		if failed(check) != (c.reason != "") || failed(check) && check.Problems[0].Reason != c.reason {
			t.Errorf("%s: got %+v, want the reason %q", c.command, check, c.reason)
		}
	}
}
