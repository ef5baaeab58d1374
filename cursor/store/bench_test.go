//go:build linux

package store

import (
	"encoding/binary"
	"encoding/hex"
	"flag"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

// Run with -benchtime 1x, and one benchmark to a process: peak memory is that of the process.
var (
	keyCount   = flag.Int("keys", 1_000_000, "the number of keys in a benchmark")
	partitions = flag.Int("partitions", 1, "the number of copies that share the keys in BenchmarkBuild")
	usualValue = make([]byte, 25)
)

func usualKey(dst []byte, high uint64) []byte {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], high)
	binary.BigEndian.PutUint64(id[8:], high*0x9e3779b97f4a7c15)
	return hex.AppendEncode(append(dst, "incident/1/"...), id[:])
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func measure(b *testing.B, unit string, count int, work func()) {
	before := cpuTime()
	work()
	b.ReportMetric(float64(cpuTime()-before)/1e3/float64(count), "cpu-µs/"+unit)
}

func reportPeak(b *testing.B) {
	peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))
	b.ReportMetric(must(strconv.ParseFloat(string(peak[1]), 64))/1024, "peak-MB")
}

// emptyCopy needs no broker, whose memory would hide the store's.
func emptyCopy(b *testing.B, dir folder, partition int) *Store {
	s := &Store{backend: must(dir.open(int32(partition)))}
	b.Cleanup(func() { s.abandon(false) })
	check(b, s.update(block{bound: lastBound}.write))
	return s
}

// page does what a stream does for 1,000 rows.
func page(b *testing.B, s *Store, records []kgo.Record, id func() uint64) {
	batch, local := make([]*kgo.Record, len(records)), make([][]byte, len(records))
	for i := range records {
		records[i].Key = usualKey(records[i].Key[:0], id())
		batch[i], local[i] = &records[i], usualValue
		if err := s.Get(records[i].Key, func([]byte) {}); err != nil {
			b.Fatal(err)
		}
	}
	check(b, s.Apply(batch, local))
}

func BenchmarkBackfill(b *testing.B) {
	const ranges = 8
	s, records := emptyCopy(b, folder(b.TempDir()), 0), make([]kgo.Record, 1000)
	var done [ranges]uint64
	measure(b, "row", *keyCount, func() {
		for p := range uint64(*keyCount / len(records)) {
			page(b, s, records, func() uint64 {
				done[p%ranges] += 1 << 61 / uint64(*keyCount/ranges+1000)
				return p%ranges<<61 + done[p%ranges]
			})
		}
	})
	reportPeak(b)
}

// BenchmarkBuild takes keys in random order, the worst for a takeover, and then scans and changes them.
func BenchmarkBuild(b *testing.B) {
	dir, random := folder(b.TempDir()), rand.New(rand.NewPCG(1, 1))
	copies := make([]*Store, *partitions)
	measure(b, "built", *keyCount, func() {
		for p := range copies {
			copies[p] = emptyCopy(b, dir, p)
			changes := &sorter{folder: dir, apply: func(changes []entry) error { return copies[p].write(changes, nil) }}
			var key []byte
			for range *keyCount / len(copies) {
				key = usualKey(key[:0], random.Uint64())
				if err := changes.add(entry{key, usualValue}); err != nil {
					b.Fatal(err)
				}
			}
			check(b, changes.finish(b.Context().Err))
			changes.close()
		}
	})
	var size int64
	measure(b, "scanned", *keyCount, func() {
		for _, s := range copies {
			check(b, s.Scan(nil, nil, func(_, _ []byte) bool { return true }))
			size += s.backend.(*file).size
		}
	})
	measure(b, "live", 20_000, func() {
		for p := range 20 {
			page(b, copies[p%len(copies)], make([]kgo.Record, 1000), random.Uint64)
		}
	})
	b.ReportMetric(float64(size)/float64(*keyCount), "disk-B/key")
	reportPeak(b)
}

// BenchmarkOpen includes the time of the broker, which is in the same process.
func BenchmarkOpen(b *testing.B) {
	w, random := newWorld(b, sandbox.BrokerOptions{}), rand.New(rand.NewPCG(1, 1))
	open := func() { must(Open(b.Context(), w.opts)).Close() }
	measure(b, "empty", 100, func() {
		for range 100 {
			check(b, os.RemoveAll(w.opts.Dir))
			open()
		}
	})
	changes := make([]string, 10_000)
	for range *keyCount / len(changes) {
		for i := range changes {
			changes[i] = string(usualKey(nil, random.Uint64())) + "=" + string(usualValue[1:])
		}
		w.commit(changes...)
		clear(w.want)
	}
	measure(b, "row", *keyCount, open)
	began := time.Now()
	s := must(Open(b.Context(), w.opts))
	b.ReportMetric(time.Since(began).Seconds(), "reopen-s")
	s.Close()
}
