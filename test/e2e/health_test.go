package e2e_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/e2e"
)

func TestThePageAnswersWhileKafkaIsDownAtTheStart(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident")
	broker, err := sandbox.NewBroker(sandbox.BrokerOptions{})
	must(t, err)
	t.Cleanup(broker.Close)
	broker.Stop()
	worker := s.With(listening, "KAFKA_BROKERS="+broker.Addr()).Start("run")
	address := worker.Await(`waiting for Kafka.*kafka\.brokers.*"page":"(http://[^"]+)/ui"`)
	call(t, "GET", address+"/", "", http.StatusOK)
	matches(t, call(t, "GET", address+"/ui", "", http.StatusOK), `<title>nowstream`)
	matches(t, call(t, "GET", address+"/status", "", http.StatusOK), `"cannot_start":"connect to Kafka at `)
	call(t, "GET", address+"/health", "", http.StatusServiceUnavailable)
	must(t, broker.Start())
	equal(t, "the address", worker.API(), address)
	matches(t, call(t, "GET", address+"/connectors", "", http.StatusOK), `incident`)
	worker.Stop()
}

func TestDeadLettersOfRelatedRecordsAreListedAndRetried(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident").With("NOWSTREAM_WITH=journal,attachments", "NOWSTREAM_POLL_INTERVAL=1h")
	ticket := s.Instance.IDs("incident")[0]
	note := s.Instance.Insert("sys_journal_field", simulator.Row{"name": "incident", "element": "work_notes", "element_id": ticket, "value": "a note"})
	file := s.Instance.Attach(simulator.Attachment{Table: "incident", RowID: ticket, FileName: "log.txt", Size: 10})
	poison := s.Instance.Inject(simulator.Fault{Kind: simulator.PoisonRow, Table: "sys_journal_field", IDs: []string{note}})
	refusal := s.Instance.Inject(simulator.Fault{Kind: simulator.ServerError, Status: 403, API: simulator.AttachmentAPI})
	s.Run("run", "--once")
	listed := s.Run("dead-letters", "list").Stdout()
	matches(t, listed, `^incident +sys_journal_field +`+note+` +open `)
	matches(t, listed, `^incident +sys_attachment +`+file+` +open `)
	equal(t, "the open dead letters", statuses(s)["incident"].DeadLetterRows, strings.Count(listed, " open "))

	worker := s.Start("run")
	awaitState(s, "incident", "RUNNING")
	s.Start("dead-letters", "retry", "--wait", "10s").Exits(3).Says("still not published")
	poison.Clear()
	refusal.Clear()
	s.Run("dead-letters", "retry", "--wait", "2m").Says("no note, save or file has an open dead letter")
	s.Run("dead-letters", "list").Says("No dead letter is open")
	matches(t, s.Run("dead-letters", "list", "--all").Stdout(), `^incident +sys_journal_field +`+note+` +resolved `)
	worker.Stop()
}

func TestDeadLettersAreListedAndRetriedAndStatusChecks(t *testing.T) {
	t.Parallel()
	// Lag is the one thing that a slow machine could add, and it only counts past the poll's interval.
	s := e2e.Seeded(t, "incident").With("NOWSTREAM_POLL_INTERVAL=1h")
	s.Start("status", "--check").Exits(3).Says("behind: incident")
	s.With("NOWSTREAM_TABLES=").Start("status", "--check").Exits(1).Says("no active stream")

	id := s.Instance.IDs("incident")[7]
	poison := s.Instance.Inject(simulator.Fault{Kind: simulator.PoisonRow, IDs: []string{id}})
	s.Run("run", "--once")
	matches(t, s.Start("status", "--check").Exits(4).Stdout(), `^incident .* 1 +table +attention \(dead letters\) +\w+ ago, nothing to repair$`)
	matches(t, s.Run("dead-letters", "list").Stdout(), `^incident +incident +`+id+` +open +\d{4}\S+ +\w+`)
	s.Start("dead-letters", "list", "incidnet").Exits(2)

	worker := s.Start("run")
	awaitState(s, "incident", "RUNNING")
	s.Start("dead-letters", "retry", "--wait", "2m").Exits(3).Says("1 could not be published")
	poison.Clear()
	s.Run("dead-letters", "retry", "incident", "--wait", "2m").Says("done, with 1 row published")
	s.Run("dead-letters", "list").Says("No dead letter is open")
	s.Run("dead-letters", "list", "--all").Says(id, "resolved")
	e2e.Until(t, "incident is ok", func() bool { return statuses(s)["incident"].Health == "ok" })
	s.Run("status", "incident", "--check").Says("resync: done")
	worker.Stop()

	s.Run("resync", "incident", "--cancel").Says("no resync")
	s.Run("resync", "incident").Says("waits in Kafka")
	s.Run("status").Says("resync: waits, since no worker runs the stream")
	s.Run("resync", "incident", "--cancel")
	s.Run("run", "--once")
	equal(t, "rows resynced", len(idsFrom(s, "incident", "resync")), 1)

	s.Instance.DenyTable("incident")
	s.Start("run", "--once").Exits(1)
	s.Start("status", "--check").Exits(5).Says("failed: incident")
}
