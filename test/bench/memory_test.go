package bench

import (
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
)

// BenchmarkMemory backfills two sizes of table with default settings. Both have the same recent changes,
// which alone should decide what memory and the ledger hold.
func BenchmarkMemory(b *testing.B) {
	const recent = 1000
	var peakMB []float64
	for _, rows := range []int{100_000, 1_000_000} {
		site := incidents(b, rows)
		for _, id := range site.Instance.IDs("incident")[:recent] {
			site.Instance.Update("incident", id, simulator.Row{"urgency": "1"})
		}
		var peaks, keys samples
		for range *runs {
			s := afresh(site)
			_, peak := nowstream(s, "run", "--once").cost(b)
			checkCopy(s, "incident")
			peaks.add(peak)
			keys.add(float64(ledgerKeys(s)))
			s.Broker.Close()
		}
		size := humanize.Comma(int64(rows)) + " rows"
		report(b, Figure{Panel: "Peak memory", Name: size, Value: peaks.median(), Unit: "MB", AtMost: 100})
		report(b, Figure{Name: size + ", 1,000 changed lately: compacted ledger", Value: keys.median(), Unit: "keys", AtMost: recent})
		peakMB = append(peakMB, peaks.median())
	}
	report(b, Figure{Name: "Peak memory at ten times the rows", Value: peakMB[1] / peakMB[0], Unit: "times", AtMost: 1.2})
}

// BenchmarkLedger restarts a stream whose ledger holds every row. The time is the whole restart's, and the memory
// what the process needs beyond one with a single row.
func BenchmarkLedger(b *testing.B) {
	const rows = 1_000_000
	_, emptyMB := restarts(b, 1)
	cpu, fullMB := restarts(b, rows)
	report(b, Figure{Name: "Full ledger, memory", Value: (fullMB - emptyMB) * 1e6 / rows, Unit: "bytes/row", AtMost: 100})
	report(b, Figure{Name: "Full ledger, restart with 1,000,000 entries", Value: cpu, Unit: "CPU-s", AtMost: 5})
}

func restarts(b *testing.B, rows int) (cpuSeconds, peakMB float64) {
	s := narrow(b, simulator.Bulk{Table: narrowTable, Rows: rows}).With("NOWSTREAM_CHANGED_ONLY=true")
	s.Run("run", "--once")
	if keys := ledgerKeys(s); keys != rows {
		b.Fatalf("the ledger holds %d of %d rows", keys, rows)
	}
	var cpus, peaks samples
	for range *runs {
		touch(s, narrowTable)
		cpu, peak := nowstream(s, "run", "--once").cost(b)
		cpus.add(cpu)
		peaks.add(peak)
	}
	checkCopy(s, narrowTable)
	return cpus.median(), peaks.median()
}

// touch makes a new version of a row with the same values, which only a loaded ledger knows not to publish.
func touch(s *e2e.Site, table string) {
	s.Instance.Update(table, s.Instance.IDs(table)[0], nil)
}
