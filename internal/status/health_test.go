package status

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
)

func TestHealth(t *testing.T) {
	held := []string{"held deletes"}
	for want, streams := range map[Health][]Stream{
		HealthOK: {
			{State: Running, Phase: PhaseTail, LagSeconds: 3}, {State: Unassigned, Phase: PhaseTail, LagSeconds: 20},
			{State: Running, Phase: PhaseScheduled, NextDue: time.Now()}, {State: Running, Phase: PhaseStarting, CursorTime: time.Now()},
		},
		HealthBehind: {
			{State: Unassigned}, {State: Running, Phase: PhaseStarting}, {State: Running, Phase: PhaseBackfill}, {State: Paused, Phase: PhaseTail},
			{State: Running, Phase: PhaseTail, Waiting: "rate limited"}, {State: Unassigned, Phase: PhaseTail, LagSeconds: 61},
			{State: Running, Phase: PhaseTail, PassOwed: true}, {State: Stopped, Inactive: true, Attention: held},
			{State: Unassigned, Phase: PhaseDone, NextDue: time.Now(), LagSeconds: 61},
		},
		HealthAttention: {{State: Running, Phase: PhaseBackfill, Attention: held}, {State: Unassigned, Attention: held}},
		HealthFailed:    {{State: Failed, Phase: PhaseTail, Attention: held}, {State: Running, Phase: PhaseTail, Restarting: true}},
	} {
		for _, s := range streams {
			if got := s.Assessed().Health; got != want {
				t.Errorf("%+v is %s, want %s", s, got, want)
			}
		}
	}
}

func TestReasonsAreLoggedOnceAndLeadTheWarningsWhileTheyHold(t *testing.T) {
	var log bytes.Buffer
	r := NewRecorder(slog.New(slog.NewTextHandler(&log, nil)), 0, 0)
	r.Warn(problem.Warnf("other"))
	r.Attend([]Reason{{"hidden", "1 hidden"}})
	r.Attend([]Reason{{"hidden", "2 hidden"}})
	next := NewRecorder(slog.New(slog.DiscardHandler), 0, 0)
	next.Resume(r.Status(time.Now()), time.Now())
	if s := r.Status(time.Now()); !slices.Equal(s.Warnings, []string{"2 hidden", "other"}) || strings.Count(log.String(), "hidden") != 1 {
		t.Errorf("%v after logging %s", s.Warnings, &log)
	}
	if s := next.Status(time.Now()); s.Health != HealthAttention || !slices.Equal(s.Warnings, []string{"2 hidden"}) {
		t.Errorf("under the next owner: %+v", s)
	}
	r.Attend(nil)
	if s := r.Status(time.Now()); s.Health == HealthAttention || !slices.Equal(s.Warnings, []string{"other"}) {
		t.Errorf("afterwards: %+v", s)
	}
}
