package ranges_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/ranges"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/plantest"
)

const (
	table    = "u_rows"
	pageSize = 20
	latency  = 100 * time.Millisecond
)

// oddIDs lie on, between and outside the bounds, where the two collations disagree.
var oddIDs = []string{
	"0", "4000000000000000", "7fffffffffffffff", "ffffffffffffffffffffffffffffffff", "-1", "_root", "Zebra", "zz", "global",
	"4A000000000000000000000000000001", "4F000000000000000000000000000001", "ABCDEF00000000000000000000000001", "4g", "C", "Fe",
}

// reader walks a table as a stream does, and keeps what a stream would store.
type reader struct {
	*plantest.World
	t     *testing.T
	scan  servicenow.Scan
	left  []cursor.Range
	ids   []string
	split bool
}

func run(t *testing.T, options simulator.Options, bulk simulator.Bulk, test func(*reader)) {
	options.Behavior.PageLatency, bulk.Table = latency, table
	plantest.RunWith(t, sandbox.Options{Instance: options}, func(t *testing.T, w *plantest.World) {
		w.Instance.CreateTable(simulator.NarrowTable(table))
		w.Instance.Generate(bulk)
		source := servicenow.Source{Table: table, TimeField: "sys_updated_on"}
		test(&reader{World: w, t: t, scan: servicenow.Scan{Select: servicenow.Select(source), Bulk: true}})
	})
}

// walk takes reads until the end, or until it has taken most and drops the rest, as a crash does.
func (r *reader) walk(jobs, most int) error {
	wake := make(chan struct{}, 1)
	walker := ranges.Walk{Pager: r.Client.Pager(pageSize), Scan: r.scan, Ranges: r.left, Jobs: jobs, Wake: func() {
		select {
		case wake <- struct{}{}:
		default:
		}
	}}.Start(r.t.Context())
	defer walker.Stop()
	for len(r.left) > 0 {
		reads, err := walker.Take()
		if err != nil {
			return err
		} else if len(reads) == 0 {
			<-wake
		}
		for _, read := range reads {
			if most--; most == -1 {
				return nil
			}
			for _, row := range read.Page.Rows {
				r.ids = append(r.ids, row.ID())
			}
			r.left, r.split = ranges.Advance(r.left, read), r.split || len(read.Rest) > 1
		}
	}
	return nil
}

func (r *reader) finish(jobs, readsBetweenCrashes int) {
	r.t.Helper()
	for len(r.left) > 0 {
		if err := r.walk(jobs, readsBetweenCrashes); err != nil {
			r.t.Fatal(err)
		}
	}
	if got, want := slices.Sorted(slices.Values(r.ids)), slices.Sorted(slices.Values(r.Instance.IDs(table))); !slices.Equal(got, want) {
		r.t.Fatalf("%d rows were read, %d of them distinct; the table has %d", len(got), len(slices.Compact(got)), len(want))
	}
}

const never = -1

func TestEachIDIsReadOnceThroughSplitsAndCrashes(t *testing.T) {
	for seed := range uint64(8) {
		options, skewed, crashAfter := simulator.Options{Seed: seed, ByteOrderIDs: seed&1 != 0}, seed&2 != 0, []int{never, 7}[seed/4]
		t.Run(fmt.Sprintf("byte order %t, skewed %t, crash after %d", options.ByteOrderIDs, skewed, crashAfter), func(t *testing.T) {
			run(t, options, simulator.Bulk{Rows: 1500, SkewIDs: skewed}, func(r *reader) {
				for _, id := range oddIDs {
					r.Instance.Insert(table, nil, simulator.WithID(id))
				}
				r.left = ranges.OfIDs(int(seed%5 + 1))
				if r.finish(4, crashAfter); !r.split {
					r.t.Error("no range was split")
				}
			})
		})
	}
}

func TestRangesOfTimeCoverRowsThatShareSeconds(t *testing.T) {
	from := time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, span := range []time.Duration{0, 2 * time.Second, time.Minute, 1000 * time.Hour} {
		run(t, simulator.Options{}, simulator.Bulk{Rows: 600, From: from, To: from.Add(span)}, func(r *reader) {
			r.scan.By, r.left = "sys_updated_on", ranges.OfTime(from, from.Add(span+time.Second), 4)
			r.finish(4, 7)
		})
	}
}

func TestOneJobReadsInOrder(t *testing.T) {
	run(t, simulator.Options{}, simulator.Bulk{Rows: 200}, func(r *reader) {
		r.left = ranges.OfIDs(3)
		if r.finish(1, never); r.split || !slices.IsSorted(r.ids) {
			r.t.Errorf("split: %t, in order: %t", r.split, slices.IsSorted(r.ids))
		}
	})
}

func TestSkewedIDsLeaveNoJobIdle(t *testing.T) {
	const pages, jobs = 400, 4
	run(t, simulator.Options{}, simulator.Bulk{Rows: pages * pageSize, SkewIDs: true}, func(r *reader) {
		r.left = ranges.OfIDs(jobs)
		began := time.Now()
		r.finish(jobs, never)
		if took, least := time.Since(began), pages*latency/jobs; took > least*5/4 {
			r.t.Errorf("the walk took %s of virtual time, where %s is the least", took, least)
		}
	})
}

func TestRangesOfOneSizeAreSplitOnlyNearTheirEnd(t *testing.T) {
	const pages, jobs = 100, 4
	run(t, simulator.Options{}, simulator.Bulk{}, func(r *reader) {
		const step = math.MaxUint64 / (pages * pageSize)
		for i := range uint64(pages * pageSize) {
			r.Instance.Insert(table, nil, simulator.WithID(fmt.Sprintf("%016x%016x", i*step+step/2, i)))
		}
		r.left = ranges.OfIDs(jobs)
		if err := r.walk(jobs, pages*3/4); err != nil || r.split {
			r.t.Errorf("split: %t, error: %v", r.split, err)
		}
		r.finish(jobs, never)
	})
}

func TestAFailureFollowsWhatWasReadAndLosesNothing(t *testing.T) {
	run(t, simulator.Options{}, simulator.Bulk{Rows: 600}, func(r *reader) {
		r.left = ranges.OfIDs(4)
		r.Instance.Inject(simulator.Fault{Kind: simulator.RangeRefused, Table: table, Skip: 10})
		if err := r.walk(4, never); !problem.IsFatal(err) || len(r.ids) == 0 {
			r.t.Fatalf("%v after %d rows", err, len(r.ids))
		}
		r.Instance.ClearFaults()
		r.finish(4, never)
	})
}
