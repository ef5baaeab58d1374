package e2e_test

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
)

func TestARestartPublishesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident", "sys_user")
	matches(t, s.Run("run", "--once").Stdout(), `^incident +\S+\.incident +50 +0 +0 +0$`)
	s.InStep("incident", "sys_user")

	ids := s.Instance.IDs("incident")
	s.Instance.Update("incident", ids[0], simulator.Row{"short_description": "Edited"})
	s.Instance.Delete("incident", ids[1])
	s.Instance.Insert("incident", simulator.Row{"short_description": "New"})
	summary := e2e.Decode[[]streamStatus](s.Run("run", "--once", "--json"))
	equal(t, "incident's counts", summary[0].Counts, struct{ Inserts, Updates, Deletes int }{1, 1, 1})

	s.Run("run", "--once")
	equal(t, "messages about incidents", len(s.Messages(s.Topic("incident"))), 53)
	equal(t, "messages about users", len(s.Messages(s.Topic("sys_user"))), s.Instance.Count("sys_user"))
	s.InStep("incident", "sys_user")
}

func TestRowsThatShareASecondCrossPages(t *testing.T) {
	t.Parallel()
	for mode, settings := range map[string][]string{
		"backfill by id":   nil,
		"backfill by time": {"NOWSTREAM_START=2020-02-01"},
		"tail":             {"NOWSTREAM_START=2020-02-01", "NOWSTREAM_MODE=incremental"},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := e2e.Seeded(t, "u_ties")
			s.Instance.CreateTable(simulator.NarrowTable("u_ties"))
			second := time.Now().Add(-time.Hour).Truncate(time.Second)
			s.Instance.Generate(simulator.Bulk{Table: "u_ties", Rows: 5000, From: second, To: second})
			s.With(append(settings, "NOWSTREAM_PAGE_SIZE=333")...).Run("run", "--once")
			equal(t, "messages", len(s.Messages(s.Topic("u_ties"))), 5000)
			s.InStep("u_ties")
		})
	}
}

func TestSIGKILLDuringABackfillUnderEdits(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "u_big").With(brisk...).With("NOWSTREAM_WORKER_ID=only", "NOWSTREAM_PAGE_SIZE=10")
	s.Instance.CreateTable(simulator.NarrowTable("u_big"))
	s.Instance.Generate(simulator.Bulk{Table: "u_big", Rows: 20000})
	s.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 40 * time.Millisecond })
	stopEdits := s.Instance.StartActivity(simulator.Activity{PerSecond: 50, Tables: []string{"u_big"}})

	random := rand.New(rand.NewPCG(2, 7))
	for round := range 6 {
		backfilled := len(idsFrom(s, "u_big", "backfill"))
		worker := s.Start("run")
		if round > 0 { // the first worker dies as it starts
			e2e.Until(t, "the backfill moves", func() bool { return len(idsFrom(s, "u_big", "backfill")) > backfilled })
		}
		requests := s.Instance.Counters().Requests + random.IntN(60)
		e2e.Until(t, "the worker has read for a while", func() bool { return s.Instance.Counters().Requests > requests })
		if round%3 > 0 && s.Brokers == s.Broker.Addr() {
			killAtCommit(s, worker, round%3 == 1)
		}
		worker.Kill()
	}
	if backfill := offsets(s)[0].Cursor.Backfill; backfill == nil || backfill.Rows == 0 {
		t.Fatalf("the kills did not fall within the backfill: %+v", backfill)
	}

	s = s.With("NOWSTREAM_PAGE_SIZE=1000")
	worker := s.Start("run")
	e2e.Until(t, "the backfill is over", func() bool { return offsets(s)[0].Cursor.Backfill == nil })
	if stopEdits() == 0 {
		t.Fatal("nothing was edited")
	}
	worker.Stop()
	s.Run("run", "--once")
	s.InStep("u_big")
}

// killAtCommit kills a worker just as it asks the embedded broker to commit, and has the broker obey or never hear it.
func killAtCommit(s *e2e.Site, worker *e2e.Process, heard bool) {
	s.Broker.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		s.Broker.DropControl()
		worker.Kill()
		return nil, io.ErrClosedPipe, !heard
	})
	worker.Wait()
}

func TestTheFirstSignalEndsAWorkerCleanly(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			s := e2e.Seeded(t, "incident").With(brisk...)
			worker := s.Start("run")
			s.AwaitInStep("incident")
			s.Instance.Insert("incident", simulator.Row{"short_description": "Live"})
			s.AwaitInStep("incident")
			worker.Signal(signal)
			worker.Exits(0).Says("worker stopped")

			equal(t, "standard output", worker.Stdout(), "")
			for line := range strings.Lines(worker.Stderr()) {
				var entry struct{ Level, Msg string }
				if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Msg == "" || entry.Level == "ERROR" {
					t.Errorf("not a calm log line in JSON: %s", line)
				}
			}
			equal(t, "state after the end", statuses(s)["incident"].State, "UNASSIGNED")
		})
	}
}

func TestRunOnceFailsIfItIsCutShort(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident")
	stall := s.Instance.Inject(simulator.Fault{Kind: simulator.StalledBody, Table: "incident"})
	once := s.Start("run", "--once")
	e2e.Until(t, "a read stalls", func() bool { return stall.Fired() > 0 })
	once.Signal(syscall.SIGTERM)
	once.Exits(1).Says("stopped before every stream had caught up")
}

func TestADeniedTableFailsRunOnceAndSparesTheOthers(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident", "problem")
	s.Instance.DenyTable("problem")
	matches(t, s.Start("run", "--once").Exits(1).Stderr(), `^error: .*problem.*403`)
	s.InStep("incident")
	matches(t, s.Run("status").Stdout(), `^problem +FAILED(.|\n)*^problem +failed: .*403.*\nproblem +remedy: \w+`)
}

func TestSecretsStayOutOfLogsAndMessages(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "sys_user").With("NOWSTREAM_LOG_LEVEL=debug", "NOWSTREAM_FIELDS=user_name,user_password",
		"SERVICENOW_CLIENT_ID="+simulator.DefaultClientID, "SERVICENOW_CLIENT_SECRET="+simulator.DefaultClientSecret)
	// The site fails any test in which a process prints the password, the client's secret or a secret column.
	s.Run("run", "--once").Says("user_password is secret")
	equal(t, "tokens granted", s.Instance.Counters().TokenGrants, 1)
	messages := s.Messages(s.Topic("sys_user"))
	equal(t, "messages", len(messages), s.Instance.Count("sys_user"))
	for _, m := range messages {
		equal(t, "a password in the value", strings.Contains(string(m.Raw), "password"), false)
	}
}
