package record

import (
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// WaveTitle begins the title of a wave that is numbered. Those of gateways and node agents are not.
const WaveTitle = "Wave "

// These keep the journal far below the size of a ConfigMap.
const (
	wavesKept    = 500
	problemsKept = 10
)

// WavesPassed counts the numbered waves that have passed.
func (r *Record) WavesPassed() (n int) {
	for _, wave := range r.Waves {
		if wave.Result == api.GatePassed && !wave.RolledBack && strings.HasPrefix(wave.Title, WaveTitle) {
			n++
		}
	}
	return n
}

// BeginWave adds a wave to the account.
func (r *Record) BeginWave(stage *step.Stage, gates step.Gates, now time.Time) {
	r.Waves = append(r.Waves[max(0, len(r.Waves)+1-wavesKept):], api.WaveRecord{
		Title: stage.Title, Began: now.UTC().Truncate(time.Second), Members: step.Objects(stage.Wave.Members),
		Skipped: gates.Skip,
	})
}

// EndWave notes the verdict on the wave that was begun last, and on which of its members.
func (r *Record) EndWave(
	result api.GateResult,
	judged []step.Member,
	checks []api.GateCheck,
	traffic step.Counts,
	now time.Time,
) {
	wave := &r.Waves[len(r.Waves)-1]
	wave.Result, wave.Ended, wave.Members = result, now.UTC().Truncate(time.Second), step.Objects(judged)
	for _, check := range checks {
		check.Stage, check.Problems = wave.Title, check.Problems[:min(len(check.Problems), problemsKept)]
		// What the user's own gates say can hold credentials.
		if check.Gate == step.GateCommand || check.Gate == step.GateQuery {
			check.Problems = nil
		}
		wave.Gates = append(wave.Gates, check)
	}
	for _, reporter := range []string{"destination", "source"} {
		sum := api.WaveTraffic{Reporter: reporter}
		for _, member := range judged {
			before, after := member.Before[reporter], traffic[member.Object][reporter]
			sum.Requests, sum.RequestsBefore = sum.Requests+int(after.Requests), sum.RequestsBefore+int(before.Requests)
			sum.Errors, sum.ErrorsBefore = sum.Errors+int(after.Errors), sum.ErrorsBefore+int(before.Errors)
		}
		if sum.Requests > 0 {
			wave.Traffic = append(wave.Traffic, sum)
		}
	}
}

// WaveWentBack notes that a run has undone its last wave, unless that had passed.
func (r *Record) WaveWentBack(since time.Time) {
	if last := len(r.Waves) - 1; last >= 0 && r.Waves[last].Result != api.GatePassed &&
		!r.Waves[last].Began.Before(since.Truncate(time.Second)) {
		r.Waves[last].RolledBack = true
	}
}

// AllWentBack notes a rollback of the whole mesh.
func (r *Record) AllWentBack() {
	for i := range r.Waves {
		r.Waves[i].RolledBack = true
	}
}

// NeverJudged lists what is on the new revision, or leads there, with a gate that never gave its verdict.
func (r *Record) NeverJudged(m *mesh.Mesh) (problems []api.Problem) {
	passed := map[api.Object]*api.WaveRecord{}
	for i, wave := range r.Waves {
		for _, member := range wave.Members {
			if delete(passed, member); wave.Result == api.GatePassed && !wave.RolledBack {
				passed[member] = &r.Waves[i]
			}
		}
	}
	for _, w := range m.Workloads {
		add := func(reason string) { problems = append(problems, api.Problem{Object: w.Ref, Reason: reason}) }
		switch wave := passed[w.Ref]; {
		case !w.Runs(r.ToRevision):
			if w.Injection.Revision == r.ToRevision && !w.Runs(r.FromRevision) {
				add("it has no pod, so no gate saw it on " + r.ToRevision)
			}
		case wave == nil:
			add("no wave in the record has passed it")
		default:
			for _, check := range wave.Gates {
				if check.Result != api.GatePassed {
					add("the " + check.Gate + " gate was " + string(check.Result))
				}
			}
			for _, gate := range wave.Skipped {
				add("the " + gate + " gate was skipped")
			}
		}
	}
	return problems
}

// Notice is one thing that has happened, for a Kubernetes Event.
type Notice struct {
	Reason, Message string
	Warning         bool
}

// News returns what a save tells beyond the last one, which may be nil.
func (r *Record) News(before *Record) (news []Notice) {
	upgrade := "Istio " + r.From + " to " + r.To + ": "
	if before == nil || before.Phase != r.Phase {
		news = append(news, Notice{Reason: "PhaseChanged", Message: upgrade + string(r.Phase)})
	}
	if len(r.Waves) == 0 {
		return news
	}
	wave, was := r.Waves[len(r.Waves)-1], api.WaveRecord{}
	if before != nil && len(before.Waves) > 0 {
		was = before.Waves[len(before.Waves)-1]
	}
	same := was.Title == wave.Title && was.Began.Equal(wave.Began) && (was.Result == "" || wave.Result != "")
	switch {
	case !same && wave.Result == "":
		news = append(news, Notice{Reason: "WaveBegan", Message: upgrade + wave.Title})
	case same && was.Result == wave.Result:
	case wave.Result == api.GatePassed:
		news = append(news, Notice{Reason: "WavePassed", Message: upgrade + wave.Title})
	default:
		news = append(news, Notice{Reason: "WaveFailed", Message: upgrade + wave.Title, Warning: true})
	}
	return news
}
