package producer_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestBrokersJoinATransactionInTurn(t *testing.T) {
	const headStart = 10 * time.Millisecond
	// A broker that answers in time ends its head start. A slow one holds up the next no longer than that.
	for answerTime, wantGap := range map[time.Duration]time.Duration{3 * time.Millisecond: 3 * time.Millisecond, time.Second: headStart} {
		onBothVersions(t, func(r *rig) {
			for node, topic := range []string{"rows", "ledger", "offsets"} {
				for partition := range int32(rigPartitions) {
					r.check(r.MoveTopicPartition(topic, partition, int32(node)))
				}
			}
			w := r.open(r.cluster)
			r.check(w.Commit(r.Context(), step("one")))

			var mu sync.Mutex
			var arrivals []time.Time
			r.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
				r.KeepControl()
				mu.Lock()
				arrivals = append(arrivals, time.Now())
				mu.Unlock()
				r.SleepControl(func() { time.Sleep(answerTime) })
				return nil, nil, false
			})
			r.check(w.Commit(r.Context(), step("two")))
			r.wantSteps("one", "two")

			mu.Lock()
			defer mu.Unlock()
			var gaps []time.Duration
			for i := 1; i < len(arrivals); i++ {
				gaps = append(gaps, arrivals[i].Sub(arrivals[i-1]))
			}
			if want := []time.Duration{wantGap, wantGap}; !slices.Equal(gaps, want) {
				r.Errorf("with answers after %s, the brokers got their records %v apart, want %v", answerTime, gaps, want)
			}
		})
	}
}
