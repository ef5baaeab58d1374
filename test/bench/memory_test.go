package bench

import (
	"testing"

	"github.com/dustin/go-humanize"
)

// BenchmarkMemory backfills two sizes of table with default settings. The ledger is on disk, so memory should hardly differ.
func BenchmarkMemory(b *testing.B) {
	var peakMB []float64
	for _, rows := range []int{100_000, 1_000_000} {
		site := incidents(b, rows)
		var peaks samples
		for range *runs {
			s := afresh(site)
			_, peak := nowstream(s, "run", "--once").cost(b)
			checkCopy(s, "incident")
			peaks.add(peak)
			s.Broker.Close()
		}
		size := humanize.Comma(int64(rows)) + " rows"
		report(b, Figure{Panel: "Peak memory", Name: size, Value: peaks.median(), Unit: "MB", AtMost: 100})
		peakMB = append(peakMB, peaks.median())
	}
	report(b, Figure{Name: "Peak memory at ten times the rows", Value: peakMB[1] / peakMB[0], Unit: "times", AtMost: 1.2})
}
