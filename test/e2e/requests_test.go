package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
)

func TestRequestsWaitInKafkaForAWorker(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident")
	recent := s.Instance.Insert("incident", simulator.Row{"short_description": "Recent"}, simulator.WithTime(time.Now().Add(-time.Minute)))
	from := time.Now().Add(-2 * time.Minute).UTC()
	s.Run("offsets", "set", "incident", "--time", from.Format(time.DateTime)).Says("waits in Kafka")
	matches(t, s.Run("offsets", "list").Stdout(), `^incident +waiting: set to `+from.Format(time.RFC3339))
	s.Run("run", "--once")
	equal(t, "rows since then", strings.Join(idsFrom(s, "incident", "live"), ","), recent)
	equal(t, "rows backfilled", len(idsFrom(s, "incident", "backfill")), 0)
	matches(t, s.Run("offsets", "list").Stdout(), `^incident +incident +\d{4}-\S+Z +\d{4}-\S+Z +-\n\z`)

	// The brokers and the name are enough to address a stream that has run.
	s.With("NOWSTREAM_TABLES=", "SERVICENOW_URL=").Run("offsets", "reset", "INCIDENT").Says("waits in Kafka")
	s.Run("run", "--once")
	equal(t, "rows backfilled after a reset", len(idsFrom(s, "incident", "backfill")), 51)

	s.Run("resync", "incident", "--filter", "short_description=Recent").Says("waits in Kafka")
	equal(t, "the waiting request", offsets(s)[0].Requests[0].Filter, "short_description=Recent")
	s.Run("run", "--once")
	equal(t, "rows resynced", strings.Join(idsFrom(s, "incident", "resync"), ","), recent)
	equal(t, "requests left", len(offsets(s)[0].Requests), 0)
}

func TestARunningWorkerCarriesOutRequests(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "inc%").With(brisk...).With("NOWSTREAM_WORKER_ID=first")
	s.Start("run")
	s.AwaitInStep("incident")
	awaitState(s, "incident", "RUNNING")
	matches(t, s.Run("status").Stdout(), `^incident +RUNNING +\w+.* first `)

	ids := s.Instance.IDs("incident")[:3]
	s.Run("resync", "incident", "--ids", ids[0], "--ids", "@"+s.File("ids.txt", ids[1]+"\r\n\r\n"+ids[2]+"\r\n")).Says("carried out by first")
	if got := idsFrom(s, "incident", "resync"); !slices.Equal(got, ids) {
		t.Errorf("resynced %v, want %v", got, ids)
	}

	stall := s.Instance.Inject(simulator.Fault{Kind: simulator.SlowReply, Table: "incident", Delay: 2 * time.Second})
	s.Run("resync", "incident", "--wait", "100ms").Says("not finished yet", "`nowstream status` shows its progress")
	stall.Clear()
	e2e.Until(t, "the resync is over", func() bool { return len(idsFrom(s, "incident", "resync")) == 53 })

	equal(t, "reset is done", e2e.Decode[struct{ Done bool }](s.Run("offsets", "reset", "incident", "--json")).Done, true)
	e2e.Until(t, "the second backfill is over", func() bool { return len(idsFrom(s, "incident", "backfill")) == 100 })
	s.Run("offsets", "set", "incident", "--time", "now").Says("carried out by first")
}

func TestBadRequestsWriteNothing(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident", "prob%")
	for _, c := range []struct {
		args    []string
		pattern string
	}{
		{[]string{"offsets", "reset", "incidnet"}, `no stream "incidnet"`},
		{[]string{"offsets", "reset", "problm"}, `no stream "problm"`},
		{[]string{"offsets", "set", "incident", "--time", "01/02/2020"}, `--time.*ambiguous`},
		{[]string{"offsets", "set", "incident", "--time", "2999-01-01"}, `has passed`},
		{[]string{"offsets", "set", "incident", "--time", ""}, `--time`},
		{[]string{"resync", "sys_user"}, `no stream "sys_user"`},
		{[]string{"resync", "incident", "--filter", "priorty=1"}, `priorty.*priority`},
		{[]string{"resync", "incident", "--filter", ""}, `no condition`},
		{[]string{"resync", "incident", "--ids", ""}, `--ids`},
		{[]string{"resync", "incident", "--ids", "@" + t.TempDir() + "/absent.txt"}, `absent\.txt`},
	} {
		refused(t, s.Start(c.args...), 2, c.pattern)
	}
	equal(t, "offsets", s.Run("offsets", "list", "--json").Says("no worker has run").Stdout(), "[]\n")
	s.Run("offsets", "reset", "problem").Says("waits in Kafka")
}
