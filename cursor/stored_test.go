package cursor

import (
	"bytes"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/test/testtool"
)

// The samples are format 1 as it is written. Every later release must still read them.
var (
	storedCursors = []string{
		`{"format":1,"generation":2,"began":"2025-03-09T14:05:07Z"}`,
		`{"format":1,"generation":0,"source":{"instance":"acme","table":"incident","filter":"active=true","key":"{sys_id}","timestamp_field":"sys_updated_on"},` +
			`"began":"2025-03-09T14:05:07Z","since":"2020-01-01T00:00:00Z","backfill":{"ranges":[{"from":"8","until":"c","after":["9a"]}],"seed":true,"rows":10,"total":99},` +
			`"tail":"2025-03-09T14:06:00Z","tail_after":["2025-03-09 14:06:00","7f"],"settled":"2025-03-09T13:55:07Z","full_ledger":true,"published":true,` +
			`"resync":{"request":"R","done":3},"witnesses":[{"id":"7f","time":"2025-03-09T14:06:00Z","count":-1}]}`,
	}
	storedEntries = []string{
		`{"format":1,"time":"2025-03-09T14:05:07Z","count":3,"hash":"18446744073709551615","key":"INC1","kept":"2025-03-09T14:05:08Z","unsent":true,"unreadable":true}`,
		`{"format":1,"count":-1,"kept":"2025-03-09T14:05:08Z","deleted":true}`,
	}
	storedKeys = []string{"incident/0/46d44a5dc0a8010e0000c8b06e0b1971", "my.view/12/a:b/c"}
)

func TestStoredFormsReadBackAsTheyAre(t *testing.T) {
	for _, text := range storedCursors {
		if c, err := Parse([]byte(text)); err != nil || string(c.Marshal()) != text {
			t.Errorf("got %s, error %v; want %s", c.Marshal(), err, text)
		}
	}
	for _, text := range storedEntries {
		var ledger Ledger
		err := ledger.Restore("id", []byte(text))
		if entry, _ := ledger.Get("id"); err != nil || string(entry.Marshal()) != text {
			t.Errorf("got %s, error %v; want %s", entry.Marshal(), err, text)
		}
	}
	if stream, generation, id, err := ParseKey([]byte(storedKeys[1])); stream != "my.view" || generation != 12 || id != "a:b/c" || err != nil {
		t.Errorf("got %q, %d, %q, error %v", stream, generation, id, err)
	}
}

func TestCursorsThatCannotBeTrustedAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"format":2,"generation":"other"}`:             "later release",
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

// checkStored takes any bytes as a cursor, a ledger entry and a ledger key. What is accepted must survive being stored again.
func checkStored(t *testing.T, data []byte) {
	if c, err := Parse(data); err == nil {
		if again, err := Parse(c.Clone().Marshal()); err != nil || !bytes.Equal(again.Marshal(), c.Marshal()) {
			t.Fatalf("the cursor %q came back as %s, error %v", data, again.Marshal(), err)
		}
	}
	for _, id := range []string{"46d44a5dc0a8010e0000c8b06e0b1971", "odd"} {
		var ledger Ledger
		if ledger.Restore(id, data) != nil {
			continue
		}
		entry, _ := ledger.Get(id)
		err := ledger.Restore(id, entry.Marshal())
		if again, _ := ledger.Get(id); err != nil || again != entry {
			t.Fatalf("the entry %q came back as %+v, error %v", data, again, err)
		}
	}
	if stream, generation, id, err := ParseKey(data); err == nil {
		// Under any other spelling, a tombstone would miss the record.
		if again := Key(stream, generation, id); !bytes.Equal(again, data) {
			t.Fatalf("the key %q came back as %q", data, again)
		}
	}
}

func fuzzStored(f *testing.F, samples []string) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(checkStored)
}

func FuzzCursor(f *testing.F) { fuzzStored(f, storedCursors) }
func FuzzEntry(f *testing.F)  { fuzzStored(f, storedEntries) }
func FuzzKey(f *testing.F)    { fuzzStored(f, storedKeys) }

func TestDamagedState(t *testing.T) {
	for _, samples := range [][]string{storedCursors, storedEntries, storedKeys} {
		for data := range testtool.Mangled(10000, samples...) {
			checkStored(t, data)
		}
	}
}
