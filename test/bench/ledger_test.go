package bench

import (
	"context"
	"errors"
	"hash/maphash"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/rig"
)

// BenchmarkLedger backfills ten million rows once, and then starts workers on that state: with the local copy
// that a stop or a crash left, and with none. Rows are narrow, since a ledger entry is the same for any width.
func BenchmarkLedger(b *testing.B) {
	const mostMB = 200
	rows, dirs := 10_000_000 / *shrink, rig.NewStateDirs(b)
	s := narrow(b, simulator.Bulk{Table: narrowTable, Rows: rows}).
		With("SERVICENOW_GZIP=false", "NOWSTREAM_WORKER_ID=only", "NOWSTREAM_STATE_DIR="+dirs.StateDir("only"))
	ids, size := s.Instance.IDs(narrowTable), humanize.Comma(int64(rows))+" rows"

	backfill := nowstream(s, "run", "--once")
	awaitLong(b, "the backfill", backfill.Ended)
	cpu, peak := backfill.cost(b)
	report(b, Figure{Panel: "Peak memory", Name: size + " of 8 columns", Value: peak, Unit: "MB", AtMost: mostMB})
	report(b, Figure{Name: size + ", backfill", Value: float64(rows) / cpu, Unit: "rows/CPU-s"})

	var edited []string
	// resume starts a worker, and returns it once it has published an edit that was waiting.
	resume := func() (p process, seconds float64) {
		id := ids[len(edited)]
		edited = append(edited, id)
		s.Instance.Update(narrowTable, id, nil)
		admin := kadm.NewClient(s.Client())
		before, began := committed(s, admin), time.Now()
		p = nowstream(s, "run")
		awaitLong(b, "a restart", func() bool { return p.Ended() || committed(s, admin) > before })
		return p, time.Since(began).Seconds()
	}
	var afterStop, afterCrash samples
	for range *runs {
		p, seconds := resume()
		afterStop.add(seconds)
		p.Kill()
		p, seconds = resume()
		afterCrash.add(seconds)
		p.Stop()
	}
	report(b, Figure{Name: size + ", restart with the local copy", Value: afterStop.median(), Unit: "s", AtMost: 2})
	report(b, Figure{Name: size + ", the same after SIGKILL", Value: afterCrash.median(), Unit: "s", AtMost: 2})

	dirs.LoseState("only")
	p, _ := resume()
	p.Stop()
	cpu, peak = p.cost(b)
	report(b, Figure{Name: size + ", takeover with no local copy", Value: cpu * 1e6 / float64(rows), Unit: "CPU-s per million rows", AtMost: 5})
	report(b, Figure{Name: size + ", takeover, peak memory", Value: peak, Unit: "MB", AtMost: mostMB})
	checkKeys(s, append(ids, edited...))
}

// awaitLong is for waits that outlast e2e's patience, or that are timed.
func awaitLong(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(45 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s has not ended", what)
		}
	}
}

// committed sums the offsets up to which a read_committed consumer can read the narrow table's topic.
func committed(s *e2e.Site, admin *kadm.Client) (sum int64) {
	ends, err := admin.ListCommittedOffsets(context.Background(), s.Topic(narrowTable))
	must(s.T, errors.Join(err, ends.Error()))
	ends.Each(func(end kadm.ListedOffset) { sum += end.Offset })
	return sum
}

// checkKeys fails unless the narrow table's topic has exactly these keys. A sum of hashes needs no map of ten million ids.
func checkKeys(s *e2e.Site, keys []string) {
	seed, missing, sum := maphash.MakeSeed(), len(keys), uint64(0)
	for _, key := range keys {
		sum += maphash.String(seed, key)
	}
	replay(s, s.Topic(narrowTable), func(record *kgo.Record) {
		missing--
		sum -= maphash.Bytes(seed, record.Key)
	})
	if missing != 0 || sum != 0 {
		s.T.Fatalf("the topic has %d messages for %d versions, or has other keys", len(keys)-missing, len(keys))
	}
}
