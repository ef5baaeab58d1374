package share_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/share"
)

func TestConfirmGivesUpOnATopicThatKeepsNothing(t *testing.T) {
	within(t, 20, func(w *world, _ []string) {
		ctx, cancel := context.WithCancel(context.Background())
		cluster, err := kafka.Connect(ctx, w.Config.Kafka, kafka.Options{Logger: slog.New(slog.DiscardHandler), Dial: w.Network.Dial})
		w.must(err)
		defer cluster.Close()
		w.must(cluster.EnsureTopic(ctx, topic))
		// Retention as short as can be: whatever has arrived goes before the topic is read.
		w.Broker.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
			w.Broker.SleepControl(func() {
				if ends, err := cluster.Admin().ListEndOffsets(ctx, topic); err == nil {
					_, _ = cluster.Admin().DeleteRecords(ctx, ends.Offsets())
				}
			})
			return nil, nil, false
		})
		defer cancel()
		time.Sleep(time.Second)
		summary, err := w.attempt("confirm: true", share.Options{}, 0)
		if err == nil || !strings.Contains(err.Error(), "20 rows were still missing") || summary.Checks != 3 || summary.Outcome != share.Unconfirmed {
			t.Errorf("%+v, %v", summary, err)
		}
	})
}
