package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
)

var (
	presentFormat = fmt.Sprintf("testdata/format-%d", cursor.Format)
	recordOnce    sync.Once
)

// recordings lists the folder of each phase in each format. With -update, it first records the phases that are new.
func recordings(t *testing.T) []string {
	recordOnce.Do(func() {
		for name, p := range phases {
			dir := filepath.Join(presentFormat, name)
			if _, err := os.Stat(dir); err == nil {
				continue
			}
			t.Run("record "+name, func(t *testing.T) {
				if !*update {
					t.Fatalf("%s is missing; record it with: go test ./test/compat -update", dir)
				}
				within(t, func(w *world) { w.record(p).save(w.T, dir) })
			})
		}
	})
	dirs, err := filepath.Glob("testdata/format-*/*")
	must(t, err)
	return dirs
}

func eachRecording(t *testing.T, wanted func(phase) bool, test func(*world, phase, recording)) {
	for _, dir := range recordings(t) {
		p, known := phases[filepath.Base(dir)]
		if !known {
			t.Errorf("no phase resumes %s", dir)
		} else if wanted(p) {
			t.Run(strings.TrimPrefix(filepath.ToSlash(dir), "testdata/"), func(t *testing.T) {
				t.Parallel()
				if p.format1Marks != nil && filepath.Base(filepath.Dir(dir)) == "format-1" {
					p.marks = p.format1Marks
				}
				within(t, func(w *world) { test(w, p, load(w.T, dir)) })
			})
		}
	}
}

func TestWhatAReleaseStoredResumes(t *testing.T) {
	eachRecording(t, func(phase) bool { return true }, func(w *world, p phase, r recording) {
		if mark := p.missingMark(lines(w.T, slices.Concat(r.records["nowstream.offsets"], r.records["nowstream.ledger"])...)); mark != "" {
			w.T.Fatalf("the recording is not of this phase: nothing matches %s", mark)
		}
		w.restore(r)
		p.resume(w)
		if log := w.Logs(); strings.Contains(log, "is rebuilt") || strings.Contains(log, "is not the one") || strings.Contains(log, "hold has changed") {
			w.T.Error("the stream did not take the state as it was")
		}
		if now := w.capture().Schemas; len(now) != len(r.Schemas) {
			w.T.Errorf("the same columns were registered anew:\n%s", lines(w.T, now...))
		}
	})
}

func TestResumingRestsOnEachStateTopic(t *testing.T) {
	recordings(t)
	for _, lost := range []string{"nowstream.offsets", "nowstream.ledger"} {
		within(t, func(w *world) {
			r := load(w.T, filepath.Join(presentFormat, "tail-settled"))
			delete(r.records, lost)
			// With its topic's records, a stream would rebuild what it has lost, and repeat nothing.
			published := len(r.records[itemTopic])
			delete(r.records, itemTopic)
			w.restore(r)
			w.catchUp()
			if published == 0 || len(w.Messages(itemTopic)) != w.Instance.Count(items) {
				w.T.Errorf("the table was not published again although %s was lost", lost)
			}
		})
	}
}

func TestTodaysMessagesAreTheSame(t *testing.T) {
	eachRecording(t, func(p phase) bool { return p.messages }, func(w *world, _ phase, was recording) {
		live := slices.IndexFunc(was.writes, func(next write) bool { return next.At.After(workerStart) })
		w.replay(was.writes[:live])
		time.Sleep(time.Until(workerStart))
		// Whether a topic is a table or a feed decides what a delete looks like.
		w.createTopics(slices.DeleteFunc(slices.Clone(was.Topics), func(t topic) bool { return isState(t.Name) }))
		worker := w.Start(was.settings)
		w.replay(was.writes[live:])
		time.Sleep(time.Until(was.At))
		worker.Stop()

		now := w.capture()
		compare := func(what, got, want string) {
			if got != want {
				w.T.Errorf("%s changed from\n%s\nto\n%s", what, want, got)
			}
		}
		compare("the schemas", lines(w.T, now.Schemas...), lines(w.T, was.Schemas...))
		for _, topic := range []string{"servicenow." + kinds, "nowstream.dead-letters"} {
			old := was.records[topic]
			if len(old) == 0 {
				w.T.Errorf("the recording has nothing in %s", topic)
			}
			compare(topic, lines(w.T, promised(now.records[topic], old)...), lines(w.T, promised(old, old)...))
		}
	})
}

var messageSize = regexp.MustCompile(`has \d+ bytes`)

// promised leaves out what may differ: the order between keys, the digits of the time of collection, headers of our own
// that the old records did not have, and the size that those add. A version is opaque, so it is given as a number
// that shows which of a row's versions are equal.
func promised(records, old []record) []record {
	known := map[string]bool{}
	for _, r := range old {
		for _, header := range r.Headers {
			name, _, _ := strings.Cut(header, "=")
			known[name] = true
		}
	}
	records = slices.Clone(records)
	versions := map[string][]string{}
	for i, r := range records {
		records[i].Headers = nil
		if r.Value != nil {
			records[i].Value = messageSize.ReplaceAll(r.Value, []byte("has N bytes"))
		}
		for _, header := range r.Headers {
			name, value, _ := strings.Cut(header, "=")
			if name == "collection_timestamp_ms" && strings.Trim(value, "0123456789") == "" {
				header = name + "=" + strings.Repeat("N", len(value))
			}
			if name == "nowstream.version" {
				versions[r.Key] = append(versions[r.Key], value)
				header = fmt.Sprint(name, "=", slices.Index(versions[r.Key], value))
			}
			if known[name] || !strings.HasPrefix(name, "nowstream.") {
				records[i].Headers = append(records[i].Headers, header)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b record) int { return strings.Compare(a.Key, b.Key) })
	return records
}
