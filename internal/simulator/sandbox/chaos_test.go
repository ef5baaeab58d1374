package sandbox_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/producer"
)

// count commits the next number after the last stored one, reloading after each failure, until ctx is done.
func count(ctx context.Context, cluster *kafka.Cluster, group *kafka.Group, state kafka.State) {
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		if group.Confirm(ctx, 0) != nil {
			continue
		}
		writer, err := producer.Open(ctx, cluster, "chaos-0")
		if err != nil {
			continue
		}
		next := 0
		err = cluster.Replay(ctx, state.Offsets, map[int32]int64{0: 0}, kafka.Latest, func(*kgo.Record) error { next++; return nil })
		for ; err == nil; next++ {
			number := []byte(strconv.Itoa(next))
			err = writer.Commit(ctx, producer.Batch{
				Ledger: []*kgo.Record{{Topic: state.Ledger, Key: number, Value: number}},
				Cursor: []*kgo.Record{{Topic: state.Offsets, Key: number, Value: number}},
			})
			_ = cluster.Put(ctx, &kgo.Record{Topic: state.Offsets, Partition: 1, Key: number})
			time.Sleep(2 * time.Second)
		}
		writer.Close()
	}
}

func TestCountingThroughFreezesCrashesAndOutages(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			linger := func() { time.Sleep(time.Duration(random.IntN(2)*random.IntN(50_000)) * time.Millisecond) }
			s := must(sandbox.StartVirtual(sandbox.Options{}))
			defer s.Close()
			var workers sync.WaitGroup
			var state kafka.State
			for range 5 {
				link := s.Network.NewLink()
				cluster := must(kafka.Connect(t.Context(), s.Config.Kafka, kafka.Options{Dial: link.Dial}))
				state = must(cluster.EnsureState(t.Context(), "chaos"))
				group := must(cluster.Join("chaos", state.Offsets, "worker", kafka.Handlers{Assigned: func([]int32) {}, Revoked: func([]int32) {}, Lost: func([]int32) {}}))
				ctx, stop := context.WithCancel(t.Context())
				own := state
				workers.Go(func() {
					count(ctx, cluster, group, own)
					group.Leave()
					cluster.Close()
				})
				linger()
				link.Freeze()
				linger()
				link.Thaw()
				linger()
				s.Broker.Stop()
				linger()
				if err := s.Broker.Start(); err != nil {
					t.Error(err)
				}
				time.Sleep(15 * time.Second)
				link.Sever()
				stop()
			}
			workers.Wait()

			judge := must(kafka.Connect(t.Context(), s.Config.Kafka, kafka.Options{Dial: s.Network.Dial}))
			defer judge.Close()
			seen := 0
			err := judge.Replay(t.Context(), state.Ledger, map[int32]int64{0: 0}, kafka.Latest, func(r *kgo.Record) error {
				if string(r.Value) != strconv.Itoa(seen) {
					t.Errorf("seed %d: number %d is %s", seed, seen, r.Value)
				}
				seen++
				return nil
			})
			if err != nil || seen < 10 {
				t.Errorf("seed %d: counted to %d: %v", seed, seen, err)
			}
		})
	}
}
