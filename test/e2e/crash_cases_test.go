package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

func (m *crashMesh) badJournals(t *testing.T) {
	journals := m.Client.CoreV1().ConfigMaps(istioNamespace)
	good, err := journals.Get(t.Context(), crashJournal, metav1.GetOptions{})
	check(t, err)
	good.ResourceVersion = ""
	store := func(key, value string) {
		changed := good.DeepCopy()
		changed.Data[key] = value
		_, err := journals.Update(t.Context(), changed, metav1.UpdateOptions{})
		check(t, err)
	}
	defer store("formatVersion", good.Data["formatVersion"])
	for _, bad := range []struct{ key, value, cause, fix string }{
		{"record.json", good.Data["record.json"][:100], "is damaged", "kubectl delete configmap " + crashJournal},
		{"formatVersion", "99", "a newer kubectl-meshupgrade", "upgrade the plugin"},
	} {
		store(bad.key, bad.value)
		m.writesNothing(t, func() {
			for _, command := range []string{"canary", "promote", "rollback", "finalize"} {
				m.start(t, command, disturbance{}).wait(t).exits(api.ExitError).says(bad.cause, bad.fix)
			}
		})
	}
}

// othersChanges begins promoted, and ends with a rollback that only has to be run again.
func (m *crashMesh) othersChanges(t *testing.T) {
	const tag = "istio-revision-tag-prod"
	point := func(revision string) {
		m.Kubectl(t, "label", "--overwrite", "namespace/"+shop.ByRevision, "mutatingwebhookconfiguration/"+tag,
			revisionKey+"="+revision)
	}
	point("theirs")
	m.start(t, "rollback", disturbance{}).wait(t).exits(api.ExitNeedsPerson).
		says("someone else changed", shop.ByRevision, tag, `"theirs"`)
	now := m.state(t)
	equal(t, "their label", now.Labels[shop.ByRevision][revisionKey], "theirs")
	equal(t, "tags", now.Tags, map[string]string{"default": oldRevision, "prod": "theirs"})

	point(oldRevision)
	m.Run(t, m.Programs.IstioctlOld, "tag", "set", "prod", "--revision", oldRevision, "--overwrite")
}

func statusResponse(code int, reason metav1.StatusReason) *http.Response {
	body := fmt.Sprintf(
		`{"kind":"Status","apiVersion":"v1","status":"Failure","message":"planted fault","reason":%q,"code":%d}`,
		reason, code)
	return &http.Response{
		StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(body)),
	}
}

// failInstaller refuses istioctl its Deployment, after it has written other objects.
func (m *crashMesh) failInstaller(t *testing.T) {
	t.Helper()
	m.start(t, "canary",
		disturbance{answer: func(_ *proxiedRun, request *http.Request, write string) (*http.Response, error) {
			if write == installerWrite && strings.Contains(request.URL.Path, "/deployments") {
				return statusResponse(http.StatusForbidden, metav1.StatusReasonForbidden), nil
			}
			return nil, nil
		}}).wait(t).exits(api.ExitError).says("planted fault", "Run the same command to resume")
	if len(m.list(t, revisionKey+"="+m.newRevision, crashResources...)) == 0 {
		t.Error("the installer failed before it wrote anything")
	}
}

func labelsANamespace(write string) bool {
	return strings.HasPrefix(write, "PATCH namespaces/") && strings.Count(write, "/") == 1
}

func (m *crashMesh) interruptedCanary(t *testing.T) {
	m.failInstaller(t)
	m.start(t, "canary", disturbance{at: func(run *proxiedRun, point cutPoint) {
		if point.when == "before" && labelsANamespace(point.write) {
			run.signal(os.Interrupt)
		}
	}}).wait(t).exits(api.ExitInterrupted).says("resume")
	if _, locked := m.crashState(t).Objects["Lease "+istioNamespace+"/"+crashJournal]; locked {
		t.Error("the interrupted run kept the lock")
	}
	m.finish(t, "canary")
}

func (m *crashMesh) contestedLock(t *testing.T) {
	stalled := make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled) })
	holder := m.start(t, "promote",
		disturbance{answer: func(_ *proxiedRun, request *http.Request, write string) (*http.Response, error) {
			if !labelsANamespace(write) {
				return nil, nil
			}
			stall()
			<-request.Context().Done()
			return nil, request.Context().Err()
		}})
	select {
	case <-stalled:
	case <-time.After(2 * time.Minute):
		t.Fatal("promote labelled no namespace")
	}
	second := m.start(t, "rollback", disturbance{})
	second.wait(t).exits(api.ExitBlocked).says("locked by", "(promote,", fmt.Sprint(holder.cmd.Process.Pid))
	equal(t, "writes of the second run", len(second.passed()), 0)

	before := len(holder.passed())
	leases := m.Client.CoordinationV1().Leases(istioNamespace)
	taken, err := leases.Patch(t.Context(), crashJournal, types.MergePatchType,
		[]byte(`{"metadata":{"annotations":null},"spec":{"holderIdentity":"another run"}}`), metav1.PatchOptions{})
	check(t, err)
	journal := func() string {
		return m.Kubectl(t, "get", "configmap", crashJournal, "-n", istioNamespace,
			"-o", "jsonpath={.metadata.resourceVersion}")
	}
	saved := journal()
	holder.wait(t).exits(api.ExitError).says("lost the lock")
	equal(t, "writes without the lock", fmt.Sprint(holder.passed()[before:]), "[]")
	equal(t, "the journal's version", journal(), saved)
	lease, err := leases.Get(t.Context(), crashJournal, metav1.GetOptions{})
	check(t, err)
	equal(t, "the other run's Lease", lease.ResourceVersion, taken.ResourceVersion)
	m.dropLock(t)
}

func (m *crashMesh) takeoverAmidFaults(t *testing.T) {
	m.start(t, "promote", disturbance{at: func(run *proxiedRun, point cutPoint) {
		if strings.HasPrefix(point.write, "journal") {
			run.signal(os.Kill)
		}
	}}).wait(t)
	died := time.Now()

	faults := &plantedFaults{counts: map[string]int{}}
	var firstWrite time.Time
	note := sync.OnceFunc(func() { firstWrite = time.Now() })
	m.start(t, "promote", disturbance{at: func(*proxiedRun, cutPoint) { note() }, answer: faults.answer}).wait(t).
		succeeds().says("for the lock")
	if waited := firstWrite.Sub(died); waited < 15*time.Second {
		t.Errorf("the lock was taken after only %s", waited)
	}
	m.wantAfter(t, "promote")
	t.Logf("faults: %v", faults.counts)
	equal(t, "kinds of fault", len(faults.counts), len(faultKinds)+1)
}

var faultKinds = []string{"conflict", "429", "500", "503", "dropped"}

// plantedFaults fails the first try of each write, in turns, and some reads.
type plantedFaults struct {
	mu     sync.Mutex
	tried  []string
	reads  int
	counts map[string]int
}

func (f *plantedFaults) choose(write string, guarded bool) (kind string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case write == "":
		if f.reads++; f.reads%40 == 0 {
			kind = "read"
		}
	case !slices.Contains(f.tried, write):
		if kind = faultKinds[len(f.tried)%len(faultKinds)]; kind == "conflict" && !guarded {
			kind = "429"
		}
		f.tried = append(f.tried, write)
	}
	if kind != "" {
		f.counts[kind]++
	}
	return kind
}

func (f *plantedFaults) answer(run *proxiedRun, request *http.Request, write string) (*http.Response, error) {
	if !fromPlugin(request) || request.Header.Get("Upgrade") != "" {
		return nil, nil
	}
	// Only a write that names a resourceVersion can meet a conflict.
	guarded := request.Method == http.MethodPut
	if request.Method == http.MethodPatch {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
		request.Body, guarded = io.NopCloser(bytes.NewReader(body)), bytes.Contains(body, []byte(`"resourceVersion"`))
	}
	switch f.choose(write, guarded) {
	case "conflict":
		return statusResponse(http.StatusConflict, metav1.StatusReasonConflict), nil
	case "429":
		return statusResponse(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests), nil
	case "500":
		return statusResponse(http.StatusInternalServerError, metav1.StatusReasonInternalError), nil
	case "503", "read":
		return statusResponse(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable), nil
	case "dropped":
		// The write lands, but its answer and all watches are lost.
		response, err := run.upstream.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		run.server.CloseClientConnections()
		return nil, errors.Join(errors.New("dropped"), response.Body.Close())
	}
	return nil, nil
}

func (m *crashMesh) historyInStatus(t *testing.T) {
	user := m.Kubectl(t, "auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")
	history := decode[api.StatusReport](m.run(t, "status", "-o", "json").succeeds()).History
	var got []string
	for _, entry := range history[max(0, len(history)-5):] {
		command, _, _ := strings.Cut(entry.Command, " ")
		got = append(got, command+" "+string(entry.Outcome))
		if entry.User != user || entry.Time.IsZero() {
			t.Errorf("%+v, want user %s and a time", entry, user)
		}
	}
	equal(t, "history", got, []string{"canary failed", "canary interrupted", "canary done", "promote ", "promote done"})
	m.run(t, "status").succeeds().says(user, "interrupted", "unfinished")
}
