package producer_test

import (
	"crypto/rand"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/producer"
)

func TestNoRequestExceedsMaxRequestBytes(t *testing.T) {
	onBothVersions(t, func(r *rig) {
		r.cfg.MaxRequestBytes = 100_000
		cluster := r.connect(r.network.NewLink())
		var largest atomic.Int64
		r.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
			r.KeepControl()
			largest.Store(max(largest.Load(), int64(len(req.AppendTo(nil)))))
			return nil, nil, false
		})
		var batch producer.Batch
		for range 20 {
			key := []byte(rand.Text())
			value := make([]byte, cluster.MaxRecordBytes("rows")-len(key))
			_, _ = rand.Read(value) // it never fails
			batch.Messages = append(batch.Messages, &kgo.Record{Topic: "rows", Key: key, Value: value})
		}
		r.check(r.open(cluster).Commit(r.Context(), batch))
		if got := len(r.read("rows")); got != 20 || largest.Load() > 100_000 || largest.Load() < 90_000 {
			r.Errorf("%d records, in requests of up to %d bytes", got, largest.Load())
		}
	})
}
