package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

func rows(n int, value string) []string {
	changes := make([]string, n)
	for i := range changes {
		changes[i] = fmt.Sprintf("row/%05d=%s", i, value)
	}
	return changes
}

func onUnix(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix files")
	}
}

func (w *world) inMemory(t *testing.T) {
	file := filepath.Join(w.opts.Dir, "file")
	check(t, os.WriteFile(file, nil, 0o600))
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, file)
	}
	w.opts.Dir = ""
}

func TestRandomChanges(t *testing.T) {
	for _, where := range []string{"disk", "memory"} {
		t.Run(where, func(t *testing.T) {
			virtually(t, func(t *testing.T, w *world) {
				if where == "memory" {
					w.inMemory(t)
				}
				random := rand.New(rand.NewPCG(1, 2))
				key := func() string { return fmt.Sprintf("s/%x", random.IntN(3000)) }
				s := w.open(0)
				for round := range 30 {
					changes := make([]string, 1+random.IntN(1500))
					for i := range changes {
						// The copy grows and all but empties in turn, so that blocks are split and joined.
						if changes[i] = key(); round/10 != 1 && random.IntN(5) > 0 {
							changes[i] += "=" + strings.Repeat("v", random.IntN(40)*random.IntN(40)*random.IntN(2))
						}
					}
					records, local := w.commit(changes...)
					if round%4 == 3 {
						s.Close()
						s = w.open(-1)
						continue
					}
					var readers sync.WaitGroup
					readers.Go(func() {
						if err := s.Scan(nil, nil, func(key, _ []byte) bool { return s.Get(key, func([]byte) {}) == nil }); err != nil {
							t.Error(err)
						}
					})
					check(t, s.Apply(records, local))
					readers.Wait()
					check(t, w.compare(s))

					from, until, limit := key(), key(), 1+random.IntN(500)
					want := slices.DeleteFunc(slices.Sorted(maps.Keys(w.want)), func(k string) bool { return k < from || k >= until })
					var got []string
					check(t, s.Scan([]byte(from), []byte(until), func(key, _ []byte) bool {
						got = append(got, string(key))
						return len(got) < limit
					}))
					if !slices.Equal(got, want[:min(limit, len(want))]) {
						t.Fatalf("from %s until %s: got %v, want %d of %v", from, until, got, limit, want)
					}
				}
			})
		})
	}
}

func TestBuildSortsOnDisk(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		random := rand.New(rand.NewPCG(3, 4))
		for round := range 5 {
			changes := rows(2000, strings.Repeat(fmt.Sprint(round), runBytes/3000))
			random.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
			for i := range 200 {
				changes[i], _, _ = strings.Cut(changes[i], "=")
			}
			w.commit(changes[:1800]...)
		}
		w.open(8000).Close()
		w.open(0)
		if files := w.files(); len(files) != 1 {
			t.Errorf("left %v", files)
		}
	})
}

func TestReopenReadsOnlyWhatIsNew(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.commit("a=1", "b=1")
		w.produce(kgo.TryAbort, "a=aborted", "b", "x=aborted")
		s := w.open(2)
		if s.TopicID() == "" {
			t.Error("no topic id")
		}
		check(t, s.Apply(w.commit("c=1")))
		s.Close()
		time.Sleep(48 * time.Hour) // age does not matter while the topic has nothing new
		s = w.open(0)

		w.commit("a", "d=1") // a crash before Apply
		w.produce(kgo.TryAbort, "y=aborted")
		s.abandon(true)
		s.failure = errClosed
		w.open(1)
	})
}

func TestStaleAndForeignCopiesAreRebuilt(t *testing.T) {
	recreate := func(changes ...string) func(*world) {
		return func(w *world) {
			check(w.t, w.DeleteTopic(topic))
			w.createTopic()
			if len(changes) > 0 {
				w.commit(changes...)
			}
		}
	}
	amend := func(change func(*checkpoint)) func(*world) {
		return func(w *world) {
			f := must(openFile(w.files()[0]))
			defer f.close(true)
			at, _, err := readCheckpoint(f)
			change(&at)
			check(w.t, errors.Join(err, f.update(at.write)))
		}
	}
	for name, c := range map[string]struct {
		happen func(*world)
		read   int
	}{
		"recreated empty":     {recreate(), 0},
		"recreated shorter":   {recreate("x=1"), 1},
		"recreated longer":    {recreate("x=1", "y=1", "z=1", "q=1"), 4},
		"recreated, same end": {func(w *world) { time.Sleep(time.Second); recreate("x=1", "y=1", "c=1")(w) }, 3},
		"another version":     {func(w *world) { w.opts.Version++ }, 3},
		"after a reboot":      {amend(func(at *checkpoint) { at.Boot++ }), 3},
		"synced, and reboot":  {amend(func(at *checkpoint) { at.Boot, at.Synced = at.Boot+1, true }), 0},
		"first records deleted": {func(w *world) {
			check(w.t, w.DeleteRecords(topic, 0, 3))
			clear(w.want)
		}, 0},
		"tombstone expired": {func(w *world) {
			w.commit("a")
			w.commit("d=1")
			time.Sleep(2 * time.Hour)
		}, 3 + 1},
		"another partition's": {func(w *world) {
			check(w.t, os.Rename(w.files()[0], filepath.Join(filepath.Dir(w.files()[0]), "1.0.db")))
			w.opts.Partition = 1
			clear(w.want)
		}, 0},
		"emptied": {func(w *world) { w.rewrite(func([]byte) []byte { return nil }) }, 3},
		"cut":     {func(w *world) { w.rewrite(func(b []byte) []byte { return b[:8192] }) }, 3},
		"garbage": {func(w *world) { w.rewrite(func(b []byte) []byte { return bytes.Repeat([]byte("x"), len(b)) }) }, 3},
		"deleted": {func(w *world) { check(w.t, os.RemoveAll(w.opts.Dir)) }, 3},
	} {
		for ids, versions := range map[string]*kversion.Versions{"with ids": nil, "without ids": kversion.V2_7_0()} {
			t.Run(name+"/"+ids, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(t, sandbox.BrokerOptions{Versions: versions})
					s := w.open(0)
					if (s.TopicID() == "") != (versions != nil) {
						t.Fatalf("topic id %q", s.TopicID())
					}
					check(t, s.Apply(w.commit("a=1", "b=1", "c=1")))
					s.Close()
					c.happen(w)
					w.open(c.read)
				})
			})
		}
	}
}

func TestDamageIsNeverAnAnswer(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.commit(rows(1000, "a value of the usual size")...)
		w.open(1000).Close()
		intact := must(os.ReadFile(w.files()[0]))
		random, found := rand.New(rand.NewPCG(5, 6)), 0
		for page := range len(intact) / 4096 {
			for _, damage := range []func(page []byte){
				func(page []byte) { clear(page) },
				func(page []byte) { page[random.IntN(3000)] ^= 1 << random.IntN(8) },
				func(page []byte) { copy(page[8:], intact[10*4096+8:]) },
			} {
				w.rewrite(func([]byte) []byte {
					data := bytes.Clone(intact)
					damage(data[page*4096:][:4096])
					return data
				})
				s := must(Open(t.Context(), w.opts))
				err := w.compare(s)
				if err != nil && (!errors.Is(err, errDamaged) || !errors.Is(s.Apply([]*kgo.Record{{}}, [][]byte{nil}), errDamaged)) {
					t.Fatal(err)
				}
				if s.Close(); err != nil {
					found++
					w.open(1000).Close()
				}
			}
		}
		if found < 20 {
			t.Errorf("damage was found %d times", found)
		}
	})
}

func TestDeletedOrTruncatedWhileOpen(t *testing.T) {
	onUnix(t)
	virtually(t, func(t *testing.T, w *world) {
		s := w.open(0)
		check(t, os.RemoveAll(w.opts.Dir))
		check(t, s.Apply(w.commit(rows(3000, "a value of the usual size")...)))
		check(t, w.compare(s))
		s.Close()

		s = w.open(3000)
		check(t, os.Truncate(w.files()[0], 0))
		if err := s.Apply(w.commit("a=1")); !errors.Is(err, errDamaged) || !errors.Is(w.compare(s), errDamaged) {
			t.Fatal(err)
		}
		s.Close()
		w.open(3001)
	})
}

func TestTwoWorkersOnOneMachine(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.commit("a=1")
		frozen := w.open(1)
		successor := w.open(1)
		check(t, successor.Apply(w.commit("b=1")))
		check(t, frozen.Get([]byte("b"), func([]byte) { t.Error("the two share a file") }))
		frozen.Close()
		w.open(1)
	})
}

func TestFolders(t *testing.T) {
	onUnix(t)
	virtually(t, func(t *testing.T, w *world) {
		w.open(0)
		path := w.files()[0]
		for name, want := range map[string]os.FileMode{path: 0o600, filepath.Dir(path): 0o700, filepath.Dir(filepath.Dir(path)): 0o700} {
			if got := must(os.Stat(name)).Mode().Perm(); got != want {
				t.Errorf("%s has mode %v", name, got)
			}
		}
		w.opts.Dir = filepath.Join(path, "below a file")
		if _, err := Open(t.Context(), w.opts); !problem.IsFatal(err) || !strings.Contains(err.Error(), "set state_dir") {
			t.Errorf("got %v", err)
		}
	})
}

func TestUnusedCopiesAreDeleted(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.open(0)
		check(t, w.CreateTopic("gone", 1, nil))
		gone := w.opts
		gone.Topic = "gone"
		must(Open(t.Context(), gone)).Close()
		for _, path := range w.files() {
			check(t, os.Chtimes(path, time.Now(), time.Now()))
		}
		w.opts.Partition = 1
		for _, step := range []struct {
			wait  time.Duration
			files int
		}{{unusedAfter - 2*sweepEvery, 3}, {2 * sweepEvery, 2}} {
			time.Sleep(step.wait)
			if w.open(0).Close(); len(w.files()) != step.files {
				t.Errorf("left %v, want %d", w.files(), step.files)
			}
		}
	})
}

func TestLoadSlowerThanTombstoneRetention(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		w.commit("a=1", "b=1")
		w.commit("a")
		w.commit("c=1")
		convert := w.opts.Convert
		w.opts.Convert = func(dst, key, value []byte) []byte {
			time.Sleep(time.Hour)
			return convert(dst, key, value)
		}
		w.open(3).Close()

		w.opts.Version++
		w.opts.Convert = func(dst, key, value []byte) []byte {
			time.Sleep(time.Hour)
			w.Compact()
			return convert(dst, key, value)
		}
		if _, err := Open(t.Context(), w.opts); err == nil || !strings.Contains(err.Error(), "delete.retention.ms=") {
			t.Errorf("got %v", err)
		}
	})
}

func TestTopicIDsShareRequests(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		want := must(w.opts.Cluster.TopicID(t.Context(), topic))
		requests := 0
		w.ControlKey(int16(kmsg.Metadata), func(kmsg.Request) (kmsg.Response, error, bool) {
			requests++
			w.SleepControl(func() { time.Sleep(time.Millisecond) })
			return nil, nil, false
		})
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				if id, err := w.opts.Cluster.TopicID(t.Context(), topic); id != want || err != nil {
					t.Errorf("got %q, %v", id, err)
				}
			})
		}
		if callers.Wait(); requests == 0 || requests > 3 {
			t.Errorf("%d requests", requests)
		}
	})
}
