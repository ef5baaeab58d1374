package cursor

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/test/testtool"
)

// The samples are each format as it is written. Every later release must still read them.
var (
	format1Cursor = `{"format":1,"generation":0,"source":{"instance":"acme","table":"incident","filter":"active=true","key":"{sys_id}","timestamp_field":"sys_updated_on"},` +
		`"began":"2025-03-09T14:05:07Z","since":"2020-01-01T00:00:00Z","backfill":{"ranges":[{"from":"8","until":"c","after":["9a"]}],"seed":true,"rows":10,"total":99},` +
		`"tail":"2025-03-09T14:06:00Z","tail_after":["2025-03-09 14:06:00","7f"],"settled":"2025-03-09T13:55:07Z","full_ledger":true,"published":true,` +
		`"resync":{"request":"R","done":3},"witnesses":[{"id":"7f","time":"2025-03-09T14:06:00Z","count":-1}]}`
	storedCursors = []string{
		`{"format":2,"generation":2,"began":"2025-03-09T14:05:07Z"}`,
		`{"format":2,"generation":1,"source":{"instance":"acme","table":"incident","timestamp_field":"sys_updated_on","key":"{sys_id}","message_format":"json"},` +
			`"topic":{"name":"t","id":"A","partitions":3},"ledger_id":"B","settings":"d1","began":"2025-03-09T14:05:07Z",` +
			`"tail":"2025-03-09T14:06:00Z","settled":"2025-03-09T13:55:07Z","full_pass":{"began":"2025-03-09T14:05:07Z","owed":true,"after":["7f"],"compared":"7f\u0000"},` +
			`"count_owed":true,"totals":{"entries":3,"in_topic":2,"sums":{"rows":2,"edits":9},"absent":1}}`,
	}
	moment        = time.Date(2025, 3, 9, 14, 5, 7, 0, time.UTC)
	storedEntries = map[string]Entry{
		`{"format":1,"time":"2025-03-09T14:05:07Z","count":3,"hash":"18446744073709551615","key":"INC1","kept":"2025-03-09T14:05:08Z","unsent":true,"unreadable":true}`: {
			Time: moment, Count: 3, Fingerprint: 1<<64 - 1, Format1: true, Key: "INC1", Unsent: true, Unreadable: true,
		},
		`{"format":1,"count":-1,"kept":"2025-03-09T14:05:07Z","deleted":true}`: {Time: moment, Count: -1, State: Deleted},
		`{"format":2,"time":"2025-03-09T14:05:07Z","count":3,"fingerprint":"77","key":"a\"b","state":"hidden","misses":1,"rejected":true}`: {
			Time: moment, Count: 3, Fingerprint: 77, Key: `a"b`, State: Hidden, Misses: 1, Rejected: true,
		},
		`{"format":2,"count":-1,"state":"later"}`: {Count: -1, Fingerprint: NoMatch, State: Unverified},
	}
)

func TestStoredFormsReadBackAsTheyAre(t *testing.T) {
	for _, text := range storedCursors {
		if c, err := Parse([]byte(text)); err != nil || string(c.Marshal()) != text {
			t.Errorf("got %s, error %v; want %s", c.Marshal(), err, text)
		}
	}
	c, err := Parse([]byte(format1Cursor))
	if err != nil || c.Source.Filter != "active=true" || !c.Backfill.Seed || !c.FullLedger || !c.Published || c.Resync.Done != 3 || c.Settings != "" {
		t.Errorf("got %+v, error %v", c, err)
	}
	for text, want := range storedEntries {
		if got := parseEntry([]byte(text)); got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
		if written := string(want.appendStored(nil)); want.State == Hidden && written != text {
			t.Errorf("got %s, want %s", written, text)
		}
	}
}

func TestCursorsThatCannotBeTrustedAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"format":3,"generation":"other"}`:             "later release",
		`{"format":10}`:                                 "later release",
		`{"generation":1}`:                              "no format version",
		`{"format":1,"generation":`:                     "EOF",
		`{"format":1,"generation":-1}`:                  "negative",
		`{"format":1,"resync":{"done":-1}}`:             "negative",
		`{"format":1,"source":{"table":"t"}}`:           "lacks one of",
		`{"format":1,"settled":"2025-03-09T13:55:07Z"}`: "lies before",
		`{"format":1,"backfill":{"ranges":[]}}`:         "no ranges",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", text, err, want)
		}
	}
}

// checkStored takes any bytes as a cursor and as a ledger entry. What is accepted must survive being stored again.
func checkStored(t *testing.T, data []byte) {
	if c, err := Parse(data); err == nil {
		if again, err := Parse(c.Marshal()); err != nil || !bytes.Equal(again.Marshal(), c.Marshal()) {
			t.Fatalf("the cursor %q came back as %s, error %v", data, again.Marshal(), err)
		}
	}
	entry := parseLocal(new(parseEntry(data)).appendLocal(nil))
	if again := parseLocal(new(parseEntry(entry.appendStored(nil))).appendLocal(nil)); again != entry {
		t.Fatalf("the entry %q came back as %+v, and not %+v", data, again, entry)
	}
}

func samples() []string {
	all := append([]string{format1Cursor}, storedCursors...)
	return append(all, slices.Sorted(maps.Keys(storedEntries))...)
}

func FuzzStored(f *testing.F) {
	for _, sample := range samples() {
		f.Add([]byte(sample))
	}
	f.Fuzz(checkStored)
}

func TestDamagedState(t *testing.T) {
	for data := range testtool.Mangled(30000, samples()...) {
		checkStored(t, data)
	}
}
