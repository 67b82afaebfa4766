package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// TestJournalTrouble loses and damages the journal of a mesh with a gateway.
func TestJournalTrouble(t *testing.T) {
	m := newTrialMesh(t, "default")
	m.begin(t)

	t.Run("damaged/an unknown phase", m.damagedJournal("phase", "Promoted"))
	t.Run("damaged/one revision on both sides", m.damagedJournal("toRevision", oldRevision))
	m.trial(t, "lost under the lock", m.journalLostUnderLock)
	m.trial(t, "lost with borrowed labels", func(t *testing.T) {
		m.do(t, "canary", "--namespaces", "alpha,beta").succeeds()
		m.wantUndoNotes(t, "Namespace /alpha", "Namespace /beta")
		m.rollsBackWithoutJournal(t)
	})
	m.trial(t, "lost after promote", func(t *testing.T) {
		m.do(t, "promote").succeeds()
		// alpha and beta have their own labels again.
		const tag = "MutatingWebhookConfiguration /istio-revision-tag-"
		m.wantUndoNotes(t, "Namespace /gamma", "Deployment delta/web", tag+"prod", tag+"default")
		m.rollsBackWithoutJournal(t)
	})
	m.trial(t, "a troubled rollback", func(t *testing.T) {
		m.do(t, "promote").succeeds()
		t.Run("finalize is refused", m.finalizeDuringRollback)
		t.Run("a lost Secret is named", m.secretLost)
	})
	t.Run("lost, and then finished", m.finishesWithoutJournal)
}

// storedRecord returns the top-level fields of the journal's record.
func (c *cluster) storedRecord(t *testing.T) (fields map[string]json.RawMessage) {
	t.Helper()
	check(t, json.Unmarshal([]byte(c.field(t, "configmap/"+crashJournal, `.data.record\.json`)), &fields))
	return fields
}

func (c *cluster) storeRecord(t *testing.T, fields map[string]json.RawMessage) {
	t.Helper()
	journals := c.Client.CoreV1().ConfigMaps(istioNamespace)
	journal, err := journals.Get(t.Context(), crashJournal, metav1.GetOptions{})
	check(t, err)
	text, err := json.Marshal(fields)
	check(t, err)
	journal.Data["record.json"] = string(text)
	_, err = journals.Update(t.Context(), journal, metav1.UpdateOptions{})
	check(t, err)
}

func (m *trialMesh) damagedJournal(field, value string) func(*testing.T) {
	return func(t *testing.T) {
		defer m.storeRecord(t, m.storedRecord(t))
		record := m.storedRecord(t)
		if record[field] == nil {
			t.Fatalf("the record has no %s", field)
		}
		record[field] = json.RawMessage(`"` + value + `"`)
		m.storeRecord(t, record)
		m.writesNothing(t, func() {
			for _, command := range []string{"status", "precheck", "proxy-diff"} {
				m.run(t, command).exits(api.ExitError).says(crashJournal, "damaged")
			}
			for _, command := range []string{"canary", "promote", "rollback", "finalize"} {
				m.do(t, command).exits(api.ExitError).says(crashJournal, "damaged")
			}
		})
	}
}

// deleteJournalPart deletes the journal's "configmaps" or "secrets" object. The function that it returns puts that
// back, unless the plugin has written another.
func (m *trialMesh) deleteJournalPart(t *testing.T, resource string) (restore func()) {
	t.Helper()
	client := m.Dynamic.Resource(services.GroupVersion().WithResource(resource)).Namespace(istioNamespace)
	saved, err := client.Get(t.Context(), crashJournal, metav1.GetOptions{})
	check(t, err)
	check(t, client.Delete(t.Context(), crashJournal, metav1.DeleteOptions{}))
	saved.SetResourceVersion("")
	return func() {
		if _, err := client.Create(t.Context(), saved, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			check(t, err)
		}
	}
}

// wantUndoNotes fails the test unless these objects carry an undo note, and no other namespace does.
func (m *trialMesh) wantUndoNotes(t *testing.T, want ...string) {
	t.Helper()
	got := slices.DeleteFunc(m.undoNoted(t), func(key string) bool {
		return !strings.HasPrefix(key, "Namespace ") && !slices.Contains(want, key)
	})
	equal(t, "objects with "+undoNoteKey, got, slices.Sorted(slices.Values(want)))
}

func (m *trialMesh) journalLostUnderLock(t *testing.T) {
	wave := newHeldWave(t)
	wave.start(t, m.Command(t.Context(), plugin, m.twoWaves()...))
	defer m.deleteJournalPart(t, "configmaps")()
	wave.release(t).succeeds()
	m.wantRunning(t, m.newRevision, "alpha", "beta")
	equal(t, "stored phase", string(m.storedRecord(t)["phase"]), `"promoting"`)
}

func (m *trialMesh) wantUpgradeShown(t *testing.T) {
	t.Helper()
	status := m.status(t)
	equal(t, "phase", status.Phase, api.PhasePromoting)
	equal(t, "revisions", []string{status.FromRevision, status.ToRevision}, []string{oldRevision, m.newRevision})
}

func (m *trialMesh) rollsBackWithoutJournal(t *testing.T) {
	t.Helper()
	defer m.deleteJournalPart(t, "configmaps")()
	m.wantUpgradeShown(t)
	m.do(t, "rollback").succeeds()
	m.awaitUnmoved(t)
}

// finalizeDuringRollback cuts a rollback before it has moved anything, so that nothing uses the old revision yet.
func (m *trialMesh) finalizeDuringRollback(t *testing.T) {
	m.startProxied(t, disturbance{at: func(run *proxiedRun, point cutPoint) {
		if point.when == "after" && strings.HasPrefix(point.write, "journal "+string(api.PhaseRollingBack)) {
			run.signal(os.Kill)
		}
	}}, m.args("rollback", "--keep-revision", "--yes")...).wait(t)
	m.dropLock(t)
	equal(t, "phase", m.status(t).Phase, api.PhaseRollingBack)
	equal(t, "tags", m.state(t).Tags, map[string]string{"default": m.newRevision, "prod": m.newRevision})

	m.writesNothing(t, func() {
		m.do(t, "finalize", "--dry-run").exits(api.ExitBlocked)
		m.do(t, "finalize").exits(api.ExitBlocked).says("rollback")
	})
}

func (m *trialMesh) secretLost(t *testing.T) {
	defer m.deleteJournalPart(t, "secrets")()
	r := m.do(t, "rollback", "--keep-revision", "-o", "json").exits(api.ExitNeedsPerson)
	const gateway = istioNamespace + "/istio-ingressgateway"
	r.blames(gateway, "Secret").blames(gateway, crashJournal)
	m.wantRunning(t, oldRevision, trialNamespaces...)
}

func (m *trialMesh) finishesWithoutJournal(t *testing.T) {
	m.do(t, "canary", "--namespaces", "alpha,beta").succeeds()
	m.deleteJournalPart(t, "configmaps")
	m.do(t, "promote").succeeds()
	m.do(t, "finalize").succeeds()

	now, labels := m.state(t), m.unmoved.Labels
	labels["gamma"][revisionKey] = m.newRevision
	equal(t, "labels", now.Labels, labels)
	equal(t, "tags", now.Tags, map[string]string{"default": m.newRevision, "prod": m.newRevision})
	equal(t, "control planes", now.Revisions, []string{m.newRevision})
	equal(t, "objects with "+undoNoteKey, m.undoNoted(t), nil)
	equal(t, "objects of the plugin's tag", len(m.list(t, tagKey+"="+canaryTag, crashResources...)), 0)
	m.wantRunning(t, m.newRevision, append([]string{istioNamespace + "/istio-ingressgateway"}, trialNamespaces...)...)
}
