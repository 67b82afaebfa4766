package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var plant = flag.Bool("plant", false, "build the product with one bug at a time, and see each caught")

// planted holds a bug for each invariant: a text of a file in pkg/internal, and what takes its place.
// The property must then fail in the trials with that ending, or of several clusters, and say so in those words.
var planted = []struct{ property, bug, ending, says, file, right, wrong string }{
	{"I1", "refused pods keep their labels", "back", "can get no pod",
		"decide/upgrade/wave.go", "s.stop(stop, &back)", "s.stop(stop, nil)"},
	{"I2", "a gate that could not look passes", "back", "without evidence",
		"judge/health/health.go", `case check.Result == api.GateUnknown && outcome == "":`, "case false:"},
	{"I3", "only 5xx counts as a failure", "back", "worse than before",
		"judge/health/traffic.go", "range failures {", "range failures[:1] {"},
	{"I4", "a halted wave is forgotten", "on", "owe a verdict",
		"decide/upgrade/wave.go", `stop.Summary += " It was left as it is."`, "r.Close(step.Objects(s.Wave.Members))"},
	{"I5", "a rollback ends at its first refusal", "back", "was never tried",
		"decide/upgrade/stage.go", "s.faulty, s.failed = true, append(s.failed, object)",
		"s.todo, s.index = nil, len(s.plan.Stages)-1"},
	{"I6", "an edit overwrites someone's change", "back", "is overwritten",
		"model/step/edit.go", "found != field.Before && found != field.After {", "found != found {"},
	{"I7", "the precheck is not repeated under the lock", "back", "moves despite strict",
		"decide/upgrade/pass.go", "config != p.judged {", "false {"},
	{"I8", "any pending Helm record is deleted", "back", "someone else's",
		"decide/helm/helm.go", "case slices.Contains(s.Record.HelmRuns, r.Pending.Run):", "case true:"},
	{"I9", "a removal does not ask who is connected", "on", "a machine is connected",
		"decide/removal/users.go", "range seen.Proxies {", "range seen.Proxies[:0] {"},
	{"I10", "a waiver covers what comes later", "back", "moves despite strict",
		"judge/precheck/waiver.go", "one.covered = covered", "_ = covered"},
	{"I11", "a rollout that was given up is the workload's own trouble", "back", "gave up",
		"judge/health/move.go", "return step.Ended(step.Unready,", "return step.Ended(step.Left,"},
	{"I12", "a Gateway is held by a tag that its istiod does not read", "back", "hides",
		"decide/plan/labelsite.go", "p.routing.HidesGateway(mesh.HoldTag, revision)", "false"},
	{"synced", "a peer that timed out counts as synced", "fleet", "has not synced",
		"judge/health/peers.go", "status != step.PeerSynced {", `status == "" {`},
	{"east-west", "each cluster moves its gateway in its own turn", "fleet", "the gateway moves before",
		"decide/fleet/order.go", "part.Intent.KeepEastWest = true", ""},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for _, each := range planted {
		t.Run(each.property, func(t *testing.T) {
			t.Parallel()
			path, err := filepath.Abs(filepath.Join("..", each.file))
			check(t, err)
			source, err := os.ReadFile(path)
			check(t, err)
			if n := strings.Count(string(source), each.right); n != 1 {
				t.Fatalf("%s holds %q %d times; plant the bug anew: %s", each.file, each.right, n, each.bug)
			}
			if !*plant {
				t.Skip("make test-sim plants it")
			}
			dir := t.TempDir()
			bugged, overlay := filepath.Join(dir, "bugged.go"), filepath.Join(dir, "overlay.json")
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: bugged}})
			check(t, err)
			check(t, os.WriteFile(overlay, replace, 0o600))
			check(t, os.WriteFile(bugged, []byte(strings.Replace(string(source), each.right, each.wrong, 1)), 0o600))
			trials := "^TestUpgrades$/ending/" + each.ending
			if each.ending == "fleet" {
				trials = "^TestFleets$"
			}
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", ".",
				"-run", trials, "-property", each.property,
				"-rapid.checks=3000", "-rapid.shrinktime=0s",
			).CombinedOutput() // It is meant to fail.
			for line := range strings.Lines(string(output)) {
				if strings.Contains(line, each.property+" is broken") && strings.Contains(line, each.says) {
					t.Logf("%s: %s", each.bug, strings.TrimSpace(line))
					return
				}
			}
			t.Errorf("not caught: %s\n%s", each.bug, output)
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
