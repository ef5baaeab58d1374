package bench

import (
	"fmt"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/nowstream/nowstream/internal/simulator"
)

// BenchmarkVerify compares ten million rows with a topic that has none of them, all of them, and as many others.
func BenchmarkVerify(b *testing.B) {
	rows := 10_000_000 / *shrink
	s := narrow(b, simulator.Bulk{Table: narrowTable, Rows: rows}).With("SERVICENOW_GZIP=false", "NOWSTREAM_STATE_DIR="+b.TempDir())
	verify := func(label string, status, missing, extra int) {
		b.Run(label, func(b *testing.B) {
			site := *s
			site.T = b
			p := nowstream(&site, "verify", narrowTable)
			awaitLong(b, "verify", p.Ended)
			cpu, peak := p.costWithStatus(b, status)
			p.Await(fmt.Sprintf(`Missing +%d\b(?s:.*)Extra +%d\b`, missing, extra))
			name := "verify, " + humanize.Comma(int64(rows)) + " rows, " + label
			report(b, Figure{Name: name, Value: peak, Unit: "MB", AtMost: 150})
			report(b, Figure{Name: name, Value: float64(rows) / cpu, Unit: "rows/CPU-s"})
		})
	}
	verify("all missing", 3, rows, 0)

	backfill := nowstream(s, "run", "--once")
	awaitLong(b, "the backfill", backfill.Ended)
	backfill.Exits(0)
	verify("none differs", 0, 0, 0)

	// A clone has replaced every row.
	s.Instance.DropTable(narrowTable)
	s.Instance.CreateTable(simulator.NarrowTable(narrowTable))
	s.Instance.Generate(simulator.Bulk{Table: narrowTable, Rows: rows})
	verify("all replaced", 3, rows, rows)
}
