package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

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
			matches(t, s.Start("verify", "incident").Exits(3).Stdout(), `^Extra +3: .*`+gone+`(.|\n)*to resync the rows that differ, run .*--repair`)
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
	refused(t, s.Start("verify", "--repair", "--force"), 2, "name that stream")

	s.Start("verify", "incident", "--repair", "--force").Exits(3).Says("waits in Kafka")
	s.Run("run", "--once")
	s.Run("verify", "incident").Says("39 rows with 61 messages")
}

func TestVerifyWaitsForARunningWorker(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident").With(brisk...).With("NOWSTREAM_RECONCILE_INTERVAL=off") // or the worker mends the drift first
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

func TestVerifyWithoutANameVerifiesEveryStream(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident", "sys_user")
	s.Run("run", "--once")
	s.Run("verify").Says("Streams compared: 2", "differ: 0")
	s.Instance.Insert("sys_user", simulator.Row{"user_name": "new"})
	s.Start("verify").Exits(3).Says("differ: 1: sys_user")
	reports := e2e.Decode[[]struct {
		Stream  string
		Agrees  bool
		Missing int
	}](s.Start("verify", "--repair", "--json").Exits(3))
	equal(t, "reports", len(reports), 2)
	for _, r := range reports {
		equal(t, r.Stream+" agrees", r.Agrees, r.Stream == "incident")
	}
	s.Run("run", "--once")
	s.Run("verify")
}

func TestVerifyTellsNeighboursFromLeftovers(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident", "sys_user")
	s = s.With("NOWSTREAM_TOPIC=" + s.Topic("all"))
	s.Run("run", "--once")
	s.Run("verify")
	s.With("NOWSTREAM_TABLES=incident").Start("verify", "--repair").Exits(3).Says("Leftovers", `the stream "sys_user"`, "a resync cannot mend")
}

func TestVerifyCountsExpiredRowsUnlessAllowed(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident").With("NOWSTREAM_KEY_FIELD=number") // which makes the topic a feed
	s.Run("run", "--once")
	admin := kadm.NewClient(s.Client())
	ends, err := admin.ListEndOffsets(t.Context(), s.Topic("incident"))
	must(t, err)
	_, err = admin.DeleteRecords(t.Context(), ends.Offsets())
	must(t, err)
	matches(t, s.Start("verify", "incident").Exits(3).Stdout(), `^Expired +50(.|\n)*--allow-expired`)
	s.Run("verify", "incident", "--allow-expired").Says("50 by retention")
}

func TestRepairAndResyncLeaveHiddenRowsAlone(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident")
	s.Run("run", "--once")
	ids := s.Instance.IDs("incident")
	s.Instance.HideRows("incident", func(r simulator.Record) bool { return r.ID() == ids[0] })
	s.Start("verify", "incident", "--repair", "--force").Exits(3).Says("1: "+ids[0], "never deletes hidden rows", "two full passes")
	equal(t, "requests", len(offsets(s)[0].Requests), 0)

	s.Run("resync", "incident", "--ids", strings.Join([]string{ids[0], ids[1], "INC0010123"}, ",")).
		Says("not found in the table: 1: INC0010123", "ACLs hide: 1: "+ids[0])
	s.Run("run", "--once")
	equal(t, "rows resynced", strings.Join(idsFrom(s, "incident", "resync"), ","), ids[1])
	equal(t, "messages", len(s.Messages(s.Topic("incident"))), 51)

	narrowed := s.With("NOWSTREAM_FILTER=sys_id!=" + ids[1])
	narrowed.Run("resync", "incident", "--ids", ids[1]+","+ids[2]).Says("outside the stream's filter: 1: " + ids[1])
}
