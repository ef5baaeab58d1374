package e2e_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
)

const shareMemoryLimitMB = 150

// measuredShare runs a share, reports its peak resident memory and holds that against the limit.
// The peak that wait gives will not do, since a child starts with its parent's.
func measuredShare(b *testing.B, s *e2e.Site, args ...string) share.Summary {
	b.Helper()
	b.StartTimer()
	p := s.Start(append([]string{"share", "--json"}, args...)...)
	var peakKB float64
	for ; !p.Ended(); time.Sleep(10 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
		if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
			peakKB, _ = strconv.ParseFloat(strings.Fields(rest)[0], 64)
		}
	}
	b.StopTimer()
	peakMB := peakKB * 1024 / 1e6
	if b.ReportMetric(peakMB, "peak-RSS-MB"); peakMB == 0 || peakMB >= shareMemoryLimitMB {
		b.Errorf("the peak is %.0f MB; it must be under %d, and is measured through Linux's /proc", peakMB, shareMemoryLimitMB)
	}
	return e2e.Decode[share.Summary](p.Exits(0))
}

func BenchmarkAttachment200MB(b *testing.B) {
	b.StopTimer()
	for range b.N {
		s := e2e.Seeded(b)
		problem := s.Instance.IDs("problem")[0]
		file := s.Instance.Attach(simulator.Attachment{Table: "problem", RowID: problem, FileName: "heap.dump", Size: 200 << 20})
		measuredShare(b, s, "problem", "--with", "attachments", "--topic", s.Topic("problem"))
		expectRebuilt(s, s.Topic("problem.attachments"), []string{file})
	}
}

func BenchmarkEndpoint1GB(b *testing.B) {
	const items = 1 << 20
	padding := strings.Repeat("the same few words. ", 50)
	item := func(n int) string { return fmt.Sprintf(`{"id":%d,"text":"%07d %s"}`, n, n, padding) }
	b.StopTimer()
	for range b.N {
		s := e2e.Seeded(b)
		s.Instance.Mount("GET /api/x_acme/everything", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			reply, separator := bufio.NewWriterSize(w, 1<<16), `{"result":[`
			for n := range items {
				_, _ = reply.WriteString(separator + item(n)) // a client that has gone fails the benchmark by itself
				separator = ","
			}
			_, _ = reply.WriteString("]}")
			_ = reply.Flush()
		}))
		file := s.File("all.yaml", "shares:\n  - {name: all, key_field: id, endpoint: {url: /api/x_acme/everything, items: '$.result[*]'}}\n")
		if summary := measuredShare(b, s, "all", "--topic", s.Topic("all"), "--config", file); summary.Rows != items || summary.Bytes < 1<<30 {
			b.Fatalf("%+v", summary.Run)
		}

		consumer, seen := s.Client(kgo.ConsumeTopics(s.Topic("all")), kgo.FetchIsolationLevel(kgo.ReadCommitted())), make([]bool, items)
		ctx, cancel := context.WithTimeout(b.Context(), 2*time.Minute)
		for count := 0; count < items; {
			fetches := consumer.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				b.Fatalf("after %d items: %v", count, err)
			}
			for record := range fetches.RecordsAll() {
				n, err := strconv.Atoi(string(record.Key))
				if err != nil || seen[n] || string(record.Value) != item(n) {
					b.Fatalf("item %s is repeated or damaged", record.Key)
				}
				seen[n], count = true, count+1
			}
		}
		cancel()
	}
}
