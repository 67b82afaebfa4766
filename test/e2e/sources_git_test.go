package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// mostCommits bounds the pull requests that one command may ask for.
const mostCommits = 5

// gitMesh is a lab that follows a branch. The plugin edits the checkout, and a commit copies that to the branch.
type gitMesh struct {
	teamMesh
	branch string
	// reconciler is the command line of one sync.
	reconciler []string
}

func fluxRelease(name, chart, version, values string) string {
	return fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: %s
  namespace: istio-system
spec:
  interval: 10m
  chart:
    spec:
      chart: %s
      version: %s # reviewed by the platform team
      sourceRef: {kind: HelmRepository, name: istio}
  values:
    %s
`, name, chart, version, strings.ReplaceAll(values, "\n", "\n    "))
}

func newGitMesh(t *testing.T) gitMesh {
	t.Helper()
	c, work := newCluster(t), t.TempDir()
	program := filepath.Join(work, "reconciler")
	finish(t, exec.CommandContext(t.Context(), "go", "build", "-C", "test/tools/reconciler", "-o", program)).succeeds()
	old := c.Programs.VersionOld
	checkout := teamFiles{
		"namespace.yaml": "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: " + istioNamespace + "\n",
		"base.yaml":      fluxRelease("istio-base", "base", old, "defaultRevision: "+oldRevision),
		"istiod.yaml": fluxRelease("istiod-"+oldRevision, "istiod", old,
			"revision: "+oldRevision+"\nrevisionTags: [prod, default]\nmeshConfig:\n  accessLogFile: /dev/stdout"),
		"gateway.yaml": fluxRelease("ingress", "gateway", old,
			"revision: "+oldRevision+"\nservice:\n  type: ClusterIP"),
		"apps.yaml": teamApps,
	}.write(t)
	branch := filepath.Join(work, "branch")
	return gitMesh{
		teamMesh{c, checkout, oldRevision, teamNamespaces, []string{"--charts", c.Programs.ChartsNew}}, branch,
		[]string{program, branch, filepath.Join(work, "inventory.json"), c.Programs.ChartsOld, c.Programs.ChartsNew},
	}
}

// sync returns a line for each object that differed from the branch.
func (m gitMesh) sync(t *testing.T) string {
	t.Helper()
	return finish(t, m.Command(t.Context(), m.reconciler[0], m.reconciler[1:]...)).succeeds().stdout
}

func (m gitMesh) commit(t *testing.T) {
	t.Helper()
	check(t, os.RemoveAll(m.branch))
	check(t, os.CopyFS(m.branch, os.DirFS(m.checkout)))
	if m.sync(t) == "" {
		t.Fatal("the commit changes nothing in the cluster")
	}
	m.awaitValidators(t)
}

// pullRequests repeats a command, and commits its edit each time, until it is done. It returns the steps that the
// command named, and calls synced after each commit.
func (m gitMesh) pullRequests(t *testing.T, synced func(), command string, args ...string) (steps []api.GitStep) {
	t.Helper()
	for range mostCommits + 1 {
		r, sources := m.edit(t, command, args...)
		equal(t, "what a sync undid of "+command, m.sync(t), "")
		awaited := slices.ContainsFunc(sources.SourceChanges, func(c api.SourceChange) bool { return c.Awaited })
		// A rollback can be complete while Git still has the new istiod to remove.
		if r.code == api.ExitOK && (command != "rollback" || !awaited) {
			equal(t, "uncommitted files", readTeamFiles(t, m.checkout), readTeamFiles(t, m.branch))
			return steps
		}
		if r.code != api.ExitOK {
			if r.exits(api.ExitNeedsPerson); sources.GitStep == nil {
				t.Fatalf("%s waits, but names no step", command)
			}
			steps = append(steps, *sources.GitStep)
		}
		m.commit(t)
		synced()
	}
	t.Fatalf("%s is not done after %d commits", command, mostCommits)
	return nil
}

func stepNumbers(steps []api.GitStep) (numbers []string) {
	for _, s := range steps {
		numbers = append(numbers, fmt.Sprintf("%d of %d", s.Number, s.Of))
	}
	return numbers
}

func (m gitMesh) canaryByCommit(t *testing.T) {
	before := m.state(t)
	equal(t, "steps", stepNumbers(m.pullRequests(t, func() {}, "canary")), []string{"1 of 4"})
	now := m.state(t)
	equal(t, "control planes", now.Revisions, []string{oldRevision, m.newRevision})
	equal(t, "proxies", now.proxies(), before.proxies())
	equal(t, "the tag prod", now.Tags["prod"], oldRevision)
}

// promoteByCommits also syncs in the middle of each run, from the gate command.
func (m gitMesh) promoteByCommits(t *testing.T) {
	gated, undone := tempFile(t, "gated", ""), tempFile(t, "undone", "")
	gate := fmt.Sprintf(`echo "$MESHUPGRADE_WORKLOADS" >> '%s' && '%s' >> '%s'`,
		gated, strings.Join(m.reconciler, "' '"), undone)
	read := func(path string) string {
		text, err := os.ReadFile(path)
		check(t, err)
		return string(text)
	}
	// The gates must judge a workload after the sync that rolled it. This holds their log's length at that sync.
	rolledAt := map[string]int{}
	rolledBySync := map[string]string{
		"office": "Deployment/office/till", istioNamespace: "Deployment/istio-system/ingress",
	}
	steps := m.pullRequests(t, func() {
		proxies := m.state(t).proxies()
		for namespace, workload := range rolledBySync {
			if _, seen := rolledAt[workload]; !seen && proxies[namespace][m.newRevision] > 0 {
				rolledAt[workload] = len(read(gated))
			}
		}
		r, _ := m.edit(t, "finalize")
		r.exits(api.ExitBlocked)
		equal(t, "files after a blocked finalize", readTeamFiles(t, m.checkout), readTeamFiles(t, m.branch))
	}, "promote", "--gate-command", gate)
	equal(t, "steps", stepNumbers(steps), []string{"2 of 4", "3 of 4"})
	equal(t, "what the syncs during promote undid", read(undone), "")
	equal(t, "rolled by a sync", slices.Sorted(maps.Keys(rolledAt)), slices.Sorted(maps.Values(rolledBySync)))
	for workload, offset := range rolledAt {
		wantIn(t, "what the gates judged after the sync", read(gated)[offset:], workload)
	}
	m.wantSound(t, m.newRevision, oldRevision)
}

func TestSourcesOwnedByGit(t *testing.T) {
	m := newGitMesh(t)
	first := readTeamFiles(t, m.checkout)
	m.commit(t)

	// Without this, a sync that finds nothing to undo would prove nothing.
	step(t, "the reconciler reverts what Git owns", func(t *testing.T) {
		before := m.state(t)
		m.Kubectl(t, "label", "--overwrite", "namespace", "stock", revisionKey+"=other")
		m.Kubectl(t, "label", "--overwrite", "mutatingwebhookconfiguration", "istio-revision-tag-prod",
			revisionKey+"=other")
		equal(t, "the sync", m.sync(t),
			"Namespace/stock configured\nMutatingWebhookConfiguration/istio-revision-tag-prod configured\n")
		equal(t, "setup", m.state(t).setup, before.setup)
	})
	step(t, "canary takes one commit", m.canaryByCommit)
	step(t, "promote takes two, and gates what they roll", m.promoteByCommits)

	step(t, "rollback restores the mesh, and the files but for the base chart", func(t *testing.T) {
		steps := m.pullRequests(t, func() {}, "rollback")
		if len(steps) == 0 {
			t.Error("rollback named no step")
		}
		for i := 1; i < len(steps); i++ {
			if steps[i].Number <= steps[i-1].Number || steps[i].Of != steps[0].Of {
				t.Errorf("the steps are %q, want rising numbers of one total", stepNumbers(steps))
			}
		}
		want := maps.Clone(first)
		want["base.yaml"] = strings.Replace(first["base.yaml"], m.Programs.VersionOld, m.Programs.VersionNew, 1)
		equal(t, "files", readTeamFiles(t, m.checkout), want)
		m.wantSound(t, oldRevision)
	})

	step(t, "a second canary takes one commit", m.canaryByCommit)
	step(t, "a second promote takes two", m.promoteByCommits)
	step(t, "finalize takes the last", func(t *testing.T) {
		equal(t, "steps", stepNumbers(m.pullRequests(t, func() {}, "finalize")), []string{"4 of 4"})
		equal(t, "phase", decode[api.StatusReport](m.run(t, m.args("status")...)).Phase, api.PhaseFinalized)
		m.wantSound(t, m.newRevision)
	})
}
