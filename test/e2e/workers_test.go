//go:build unix

package e2e_test

import (
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
)

// fleet is workers that share some tables, which are edited all the while.
type fleet struct {
	*e2e.Site
	tables    []string
	stopEdits func() int
}

func newFleet(t *testing.T) *fleet {
	s := e2e.Seeded(t, "u_t%")
	f := &fleet{Site: s.With(brisk...).With("NOWSTREAM_POLL_INTERVAL=500ms"), tables: s.Instance.GenerateTables("u_t", 8, 30)}
	f.stopEdits = s.Instance.StartActivity(simulator.Activity{PerSecond: 20, Tables: f.tables})
	return f
}

func (f *fleet) start(id string) *e2e.Process {
	return f.With("NOWSTREAM_WORKER_ID=" + id).Start("run")
}

// awaitOwners waits until every stream runs, each of these workers has some and no other has any, and changes flow.
// It returns each stream's owner.
func (f *fleet) awaitOwners(ids ...string) (owners map[string]string) {
	f.T.Helper()
	e2e.Until(f.T, "the streams run on "+strings.Join(ids, " and "), func() bool {
		owners = map[string]string{}
		for name, s := range statuses(f.Site) {
			if s.State == "RUNNING" {
				owners[name] = s.Worker
			}
		}
		return len(owners) == len(f.tables) && slices.Equal(slices.Compact(slices.Sorted(maps.Values(owners))), ids)
	})
	before := map[string]int{}
	for _, table := range f.tables {
		before[table] = len(f.Messages(f.Topic(table)))
	}
	for _, table := range f.tables {
		e2e.Until(f.T, "changes to "+table+" flow", func() bool { return len(f.Messages(f.Topic(table))) > before[table] })
	}
	return owners
}

// finish demands that the topics replay to exactly the tables, with no version twice, and that the workers end cleanly.
func (f *fleet) finish(workers ...*e2e.Process) {
	f.T.Helper()
	f.stopEdits()
	f.AwaitInStep(f.tables...)
	for _, worker := range workers {
		worker.Stop()
	}
	f.InStep(f.tables...)
}

func TestAKilledWorkersStreamsMove(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	a, b := f.start("a"), f.start("b")
	f.awaitOwners("a", "b")
	a.Kill()
	f.awaitOwners("b")
	f.finish(b)
}

func TestAFrozenWorkerIsReplacedAndWakesUp(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	a, b := f.start("a"), f.start("b")
	f.awaitOwners("a", "b")
	a.Signal(syscall.SIGSTOP)
	f.awaitOwners("b")
	a.Signal(syscall.SIGCONT)
	f.awaitOwners("a", "b")
	f.finish(a, b)
}

func TestAWorkerIsAddedAndRemoved(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	a := f.start("a")
	f.awaitOwners("a")
	b := f.start("b")
	owners := f.awaitOwners("a", "b")
	b.Stop()
	f.awaitOwners("a")
	f.finish(a)
	for stream, owner := range owners {
		starts := regexp.MustCompile(`"msg":"stream started".*"stream":"`+stream+`"`).FindAllString(a.Stderr(), -1)
		equal(t, stream+" kept running on a", len(starts) == 1, owner == "a")
	}
}

func TestARollingRestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	workers := map[string]*e2e.Process{"a": f.start("a"), "b": f.start("b")}
	f.awaitOwners("a", "b")
	for _, id := range []string{"a", "b"} {
		workers[id].Stop()
		workers[id] = f.start(id)
		f.awaitOwners("a", "b")
	}
	f.finish(workers["a"], workers["b"])
}

func TestSIGHUPReloadsTheFile(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t).With(brisk...)
	file := s.File("nowstream.yaml", "streams: [incident]")
	worker := s.Start("run", "--config", file)
	s.AwaitInStep("incident")
	reload := func(yaml string) {
		must(t, os.WriteFile(file, []byte(yaml), 0o600))
		worker.Signal(syscall.SIGHUP)
	}
	for bad, cause := range map[string]string{"streams: [problem]\nlisen: off": "lisen", "streams: [problem, incidnet]": "incidnet", "": "no stream"} {
		reload(bad)
		worker.Await("not reloaded.*" + cause)
		s.Instance.Insert("incident", simulator.Row{"short_description": "After a bad file"})
		s.AwaitInStep("incident")
	}
	equal(t, "problems published", len(s.Messages(s.Topic("problem"))), 0)

	reload("streams: [incident, problem]")
	s.AwaitInStep("problem")
	equal(t, "starts of incident", len(regexp.MustCompile(`stream started.*"incident"`).FindAllString(worker.Stderr(), -1)), 1)
	reload("streams: [problem]")
	e2e.Until(t, "incident is gone", func() bool { return statuses(s)["incident"].Name == "" })
	worker.Stop()
}

func TestAPauseSurvivesARestart(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t, "incident", "problem").With(brisk...).With(listening)
	worker := s.Start("run")
	s.AwaitInStep("incident")
	call(t, "PUT", worker.API()+"/connectors/incident/pause", "", http.StatusAccepted)
	awaitState(s, "incident", "PAUSED")
	worker.Stop()

	held := s.Instance.Insert("incident", simulator.Row{"short_description": "While paused"})
	s.Instance.Insert("problem", simulator.Row{"short_description": "Goes on"})
	worker = s.Start("run")
	s.AwaitInStep("problem")
	e2e.Until(t, "the new worker has incident", func() bool { return statuses(s)["incident"].Worker != "" })
	equal(t, "state", statuses(s)["incident"].State, "PAUSED")
	equal(t, "published while paused", lastAbout(s, "incident", held).Key, "")

	call(t, "PUT", worker.API()+"/connectors/incident/resume", "", http.StatusAccepted)
	s.AwaitInStep("incident")
}

func TestAStreamMadeOverTheAPIOutlivesItsWorker(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t).With(brisk...).With(listening)
	first := s.Start("run")
	call(t, "POST", first.API()+"/connectors", `{"name": "tickets", "config": {"table": "incident"}}`, http.StatusCreated)
	s.AwaitInStep("incident")

	second := s.Start("run")
	matches(t, call(t, "GET", second.API()+"/connectors", "", http.StatusOK), `^\["tickets"\]`)
	first.Stop()
	s.Instance.Insert("incident", simulator.Row{"short_description": "For the second worker"})
	s.AwaitInStep("incident")
	s.Run("resync", "tickets", "--filter", "short_description=For the second worker")
	e2e.Until(t, "the row is resynced", func() bool { return len(idsFrom(s, "incident", "resync")) == 1 })

	call(t, "DELETE", second.API()+"/connectors/tickets", "", http.StatusNoContent)
	e2e.Until(t, "the stream is gone", func() bool { return len(statuses(s)) == 0 })
	second.Stop()
}
