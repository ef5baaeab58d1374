package e2e_test

import (
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
)

type differences struct{ Missing, Stale, Extra int }

// drift changes the table in ways that leave no trace for a stream to follow.
func drift(s *e2e.Site) differences {
	ids := s.Instance.IDs("incident")
	s.Instance.Insert("incident", simulator.Row{"short_description": "Imported"}, simulator.WithTime(time.Now().AddDate(0, -1, 0)))
	for _, id := range ids[:2] {
		s.Instance.Update("incident", id, simulator.Row{"short_description": "Fixed by a script"}, simulator.WithoutSystemFields())
	}
	for _, id := range ids[2:5] {
		s.Instance.Delete("incident", id, simulator.WithoutAudit())
	}
	return differences{Missing: 1, Stale: 2, Extra: 3}
}

func TestVerifyFindsAndRepairsDrift(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"json", "avro"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			s := e2e.Seeded(t, "incident").With("NOWSTREAM_FORMAT="+format, "NOWSTREAM_KEY_PREFIX=instance")
			equal(t, "before any run", e2e.Decode[differences](s.Start("verify", "incident", "--json").Exits(3)), differences{Missing: 50})
			s.Run("run", "--once")
			s.Run("verify", "incident").Says("50 rows with 50 messages", "agrees")

			gone := s.Instance.IDs("incident")[2]
			want := drift(s)
			equal(t, "after the drift", e2e.Decode[differences](s.Start("verify", "incident", "--json").Exits(3)), want)
			matches(t, s.Start("verify", "incident").Exits(3).Stdout(), `^Extra +3: .*`+gone+`(.|\n)*--repair`)
			equal(t, "requests without --repair", len(offsets(s)[0].Requests), 0)

			s.Start("verify", "incident", "--repair").Exits(3).Says("waits in Kafka")
			s.Run("run", "--once")
			s.Run("verify", "incident", "--repair")
			equal(t, "messages", len(s.Messages(s.Topic("incident"))), 56)
			equal(t, "the delete's key", lastAbout(s, "incident", gone).Key, "sandbox:"+gone)
			refused(t, s.Start("verify", "problem"), 2, `no stream "problem"`)
		})
	}
}

func TestRepairDeletesMuchOfATableOnlyByForce(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident")
	s.Run("run", "--once")
	for _, id := range s.Instance.IDs("incident")[:11] {
		s.Instance.Delete("incident", id, simulator.WithoutAudit())
	}
	s.Start("verify", "incident", "--repair").Exits(3).Says("nothing was repaired", "11 of about 50", "--repair --force")
	equal(t, "requests", len(offsets(s)[0].Requests), 0)
	refused(t, s.Start("verify", "incident", "--force"), 2, "add --repair")

	s.Start("verify", "incident", "--repair", "--force").Exits(3).Says("waits in Kafka")
	s.Run("run", "--once")
	s.Run("verify", "incident").Says("39 rows with 61 messages")
}

func TestVerifyWaitsForARunningWorker(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident").With(brisk...)
	s.Start("run")
	s.AwaitInStep("incident")
	e2e.Until(t, "the backfill is reported over", func() bool { return statuses(s)["incident"].Phase == "tail" })
	want := drift(s)
	// Only a sweep finds this row, and it is no difference.
	s.Instance.Insert("incident", simulator.Row{"short_description": "Late"}, simulator.WithTime(time.Now().Add(-time.Minute)))
	got := e2e.Decode[struct {
		differences
		Repair struct{ Done bool }
	}](s.Start("verify", "incident", "--repair", "--json").Exits(3))
	equal(t, "differences", got.differences, want)
	equal(t, "repaired", got.Repair.Done, true)
	s.Run("verify", "incident")
}

func TestVerifyKnowsWhatTheModeLeavesOut(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident").With("NOWSTREAM_MODE=incremental")
	s.Run("run", "--once")
	s.Run("verify", "incident").Says("50 by mode")
	s.Instance.Insert("incident", simulator.Row{"short_description": "Not published yet"})
	equal(t, "differences", e2e.Decode[differences](s.Start("verify", "incident", "--json").Exits(3)), differences{Missing: 1})
}

func TestVerifyAndCheckRefuseSettingsThatTheCursorWasNotStoredFor(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident")
	s.Run("run", "--once")
	other := s.With("NOWSTREAM_KEY_PREFIX=instance", "NOWSTREAM_FROMAT=avro")
	refused(t, other.Start("verify", "incident", "--repair"), 2, "stored for the key.*same --config")
	equal(t, "requests", len(offsets(s)[0].Requests), 0)
	other.Start("check").Exits(1).Says("stored for the key", "offsets reset incident", "did you mean NOWSTREAM_FORMAT?")
	s.Run("offsets", "reset", "incident")
	other.Run("check")
}
