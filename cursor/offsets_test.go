package cursor

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/testtool"
)

// records are written as key, space, value.
var records = []string{
	`request/incident/A {"format":1,"action":"resync","ids":["1","2"],"filter":"active=true","keys":{"1":"INC1"}}`,
	`request/incident/B {"format":1,"action":"set","time":"2025-03-09T14:05:07+02:00"}`,
	`target/incident {"format":1,"state":"STOPPED"}`,
	`definition/incident {"format":1,"config":{"table":"incident"}}`,
	`cursor/incident {"format":1,"generation":2,"began":"2025-03-09T14:05:07Z"}`,
	`status/0 {"format":1,"worker_id":"w","at":"2025-03-09T14:05:07Z","streams":[{"name":"incident","state":"RUNNING","cursor_time":"2025-03-09T14:05:05Z"}]}`,
}

// boardOf replays records in order. One with no value is a tombstone.
func boardOf(t *testing.T, lines ...string) *OffsetStore {
	b := newOffsetStore(nil, kafka.State{Partitions: 1})
	for offset, line := range lines {
		key, value, _ := bytes.Cut([]byte(line), []byte(" "))
		if err := b.apply(&kgo.Record{Key: key, Value: value, Offset: int64(offset)}); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

func TestRequestsWaitInTheOrderOfWriting(t *testing.T) {
	b := boardOf(t, `request/incident/Z {"format":1,"action":"reset"}`, records[1], records[0], "request/incident/B", `request/incident/C {"format":3,"action":"reset"}`)
	var got []string
	for _, request := range b.Requests()["incident"] {
		got = append(got, request.ID+" "+string(request.Action))
	}
	if want := []string{"Z reset", "A resync", "C "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRecordsOfALaterReleaseRunNothing(t *testing.T) {
	b := boardOf(t, `target/incident {"format":3}`, `cursor/incident {"format":3}`)
	if target := b.Target("incident"); target != status.Paused {
		t.Errorf("target %s", target)
	}
	if _, err := b.Cursor("incident"); !problem.IsFatal(err) || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("cursor: %v", err)
	}
}

func TestAnOldReportNamesNoOwner(t *testing.T) {
	b := boardOf(t, records[5])
	if s := b.Statuses(nil, "")[0]; s.State != status.Unassigned || s.Worker != "" || s.LagSeconds == 0 || b.Owner("incident") != "" {
		t.Errorf("%+v", s)
	}
}

// checkRecord reads any record in every way. None may hide a known stream, or leave a request that cannot be removed.
func checkRecord(t *testing.T, line []byte) {
	b := boardOf(t, string(line))
	if _, err := b.Cursor("incident"); err != nil && !problem.IsFatal(err) {
		t.Fatalf("%q: the cursor would be retried for ever: %v", line, err)
	}
	if settings, err := b.Definition("incident"); err == nil {
		Marshal(definition{settings})
	}
	if (b.Target("incident") == status.Running) != (b.Value(KindTarget, "incident") == nil) {
		t.Fatalf("%q: target %s", line, b.Target("incident"))
	}
	if !slices.ContainsFunc(b.Statuses([]config.Stream{{Name: "incident"}}, ""), func(s status.Stream) bool { return s.Name == "incident" }) {
		t.Fatalf("%q hides the stream", line)
	}
	for _, requests := range b.Requests() {
		if left := boardOf(t, string(line), string(b.Done(requests[0]).Key)).Requests(); len(left) > 0 {
			t.Fatalf("%q cannot be removed", line)
		}
	}
}

func FuzzRecord(f *testing.F) {
	for _, line := range records {
		f.Add([]byte(line))
	}
	f.Fuzz(checkRecord)
}

func TestDamagedRecords(t *testing.T) {
	for line := range testtool.Mangled(20000, records...) {
		checkRecord(t, line)
	}
}
