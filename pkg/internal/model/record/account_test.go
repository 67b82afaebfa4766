package record

import (
	"strings"
	"testing"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func TestEachPhaseAndWaveIsToldOnce(t *testing.T) {
	stage := &step.Stage{Title: "Wave 1", Wave: &step.Wave{}}
	var saved *Record
	r, now := &Record{Phase: api.PhaseCanary}, time.Unix(1, 0)
	for i, c := range []struct {
		change func()
		want   string
	}{
		{func() {}, "PhaseChanged"},
		{func() {}, ""},
		{func() { r.Phase = api.PhasePromoting; r.BeginWave(stage, step.Gates{}, now) }, "PhaseChanged WaveBegan"},
		{func() {}, ""},
		{func() { r.EndWave(api.GateFailed, nil, nil, nil, now) }, "WaveFailed"},
		{func() { r.WaveWentBack(now) }, ""},
		{func() { r.BeginWave(stage, step.Gates{}, now) }, "WaveBegan"},
		{func() { r.EndWave(api.GatePassed, nil, nil, nil, now) }, "WavePassed"},
	} {
		c.change()
		var reasons []string
		for _, notice := range r.News(saved) {
			reasons = append(reasons, notice.Reason)
		}
		if saved = r.Clone(); strings.Join(reasons, " ") != c.want {
			t.Errorf("save %d: got %q, want %q", i, reasons, c.want)
		}
	}
}

func TestTheAccountHoldsNothingThatTheUsersGatesSaid(t *testing.T) {
	r := &Record{}
	r.BeginWave(
		&step.Stage{Wave: &step.Wave{}},
		step.Gates{Command: "hunter2", Queries: []string{"hunter2"}},
		time.Time{},
	)
	said := []api.Problem{{Reason: "hunter2"}}
	r.EndWave(
		api.GateFailed,
		nil,
		[]api.GateCheck{
			{Gate: step.GateQuery, Problems: said},
			{Gate: step.GateCommand, Problems: said},
		},
		nil,
		time.Time{},
	)
	if stored := string(step.ValueOf(r)); strings.Contains(stored, "hunter2") || len(r.Waves[0].Gates) != 2 {
		t.Errorf("got %s", stored)
	}
}
