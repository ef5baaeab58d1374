package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/problem"
)

// Horizon says where a read ends.
type Horizon int

const (
	// Stable is the last stable offset at the time of the call. It never waits for a transaction, so it can
	// miss one that was committed a moment ago: Kafka answers a commit before it writes the markers.
	Stable Horizon = iota
	// Latest is the high watermark at the time of the call. It waits for open transactions below it,
	// so it sees everything that was committed before the call.
	Latest
)

const (
	// fetchBytes bounds a consumer's memory: it holds two fetches from each broker, at ten times this size once they are decoded.
	fetchBytes = 512 << 10
	// fetchWait is the longest that a partition waits for a fetch that was sent without it.
	fetchWait = time.Second
	// pollWait is how long the consumer may be silent before the leader is asked why.
	pollWait = 250 * time.Millisecond
)

// Replay visits a topic's committed records, each partition's in order. next maps each partition to read to its
// next offset (0 is the start of the log) and is advanced in place, so that calling again continues; a record
// that visit refuses is not passed. Records share their fetch's memory, so copy what is kept for long.
func (c *Cluster) Replay(ctx context.Context, topic string, next map[int32]int64, until Horizon, visit func(*kgo.Record) error) error {
	defer c.Watch(topic)()
	f := c.newFollower(topic, next, visit)
	defer f.closeConsumer()
	var err error
	f.limits, err = f.ends(ctx, slices.Collect(maps.Keys(next)), until)
	if err != nil {
		return err
	}
	return f.reach(ctx, f.limits)
}

// Follower is a Replay that keeps its consumer between calls, for a topic that is read again and again.
// It is safe for concurrent use, and ends with its Cluster.
type Follower struct {
	cluster *Cluster
	topic   string
	visit   func(*kgo.Record) error
	// limits holds the offsets at which a Replay stops visiting. It is nil for a Follower that goes on.
	limits map[int32]int64

	// pollLock is held by the caller that polls for everyone, and guards consumer.
	pollLock      chan struct{}
	consumer      *kgo.Client
	stopAutoClose func() bool // stops the Cluster's end from closing consumer

	mu    sync.Mutex
	next  map[int32]int64
	moved chan struct{} // closed and replaced when next changes
}

// Follow returns a Follower at the start of all of a topic's partitions. visit gets one record at a time.
func (c *Cluster) Follow(topic string, partitions int32, visit func(*kgo.Record) error) *Follower {
	next := make(map[int32]int64, partitions)
	for partition := range partitions {
		next[partition] = 0
	}
	return c.newFollower(topic, next, visit)
}

func (c *Cluster) newFollower(topic string, next map[int32]int64, visit func(*kgo.Record) error) *Follower {
	return &Follower{cluster: c, topic: topic, visit: visit, next: next, pollLock: make(chan struct{}, 1), moved: make(chan struct{})}
}

// CatchUp returns once these partitions have been visited at least up to the horizon.
func (f *Follower) CatchUp(ctx context.Context, partitions []int32, until Horizon) error {
	defer f.cluster.Watch(f.topic)()
	ends, err := f.ends(ctx, partitions, until)
	if err != nil {
		return err
	}
	return f.reach(ctx, ends)
}

// ends uses ListOffsets because, unlike Fetch, it refuses to answer while a new leader's watermark lags.
func (f *Follower) ends(ctx context.Context, partitions []int32, until Horizon) (map[int32]int64, error) {
	next, _ := f.positions()
	ends, err := f.cluster.listOffsets(ctx, f.topic, partitions, logEnd, until)
	if err != nil {
		return nil, f.cluster.Blame(Explain(err, "find the end of topic "+f.topic), f.topic)
	}
	for partition, end := range ends {
		if end < next[partition] {
			return nil, f.lostData(partition, next[partition])
		}
	}
	return ends, nil
}

func (f *Follower) lostData(partition int32, offset int64) error {
	return problem.Stopf("partition %d of topic %s ends before offset %d, which was read from it earlier: it was recreated or lost data", partition, f.topic, offset).
		Remedyf("restart the workers, then run nowstream verify on each stream")
}

func (f *Follower) reach(ctx context.Context, ends map[int32]int64) error {
	var wait stall
	for {
		behind, moved := f.positions()
		maps.DeleteFunc(behind, func(partition int32, next int64) bool { return next >= ends[partition] })
		if len(behind) == 0 {
			return nil
		}
		if !maps.Equal(behind, wait.at) {
			wait = newStall(behind)
		}
		var err error
		if wait.due() {
			err = f.investigate(ctx, &wait)
		} else {
			select {
			case <-ctx.Done():
				err = ctx.Err()
			case <-moved:
			case f.pollLock <- struct{}{}:
				err = f.poll(ctx, moved)
				<-f.pollLock
			}
		}
		if err != nil {
			return err
		}
	}
}

// poll visits what the consumer has, unless another caller has moved on since moved was taken.
func (f *Follower) poll(ctx context.Context, moved <-chan struct{}) (err error) {
	select {
	case <-moved:
		return nil
	default:
	}
	if f.consumer == nil {
		return f.openConsumer(ctx)
	}
	bounded, cancel := context.WithTimeout(ctx, pollWait)
	defer cancel()
	fetches := f.consumer.PollFetches(bounded)
	if bounded.Err() != nil && errors.Is(fetches.Err0(), bounded.Err()) {
		return ctx.Err()
	}
	failed := false
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if err == nil {
			err = f.consume(p.Partition, p.Records)
		}
		if err == nil && p.Err != nil {
			err, failed = f.fetchFailure(p.Err), true
		}
	})
	if err != nil || failed {
		f.closeConsumer() // the consumer is past records that were not visited; the next one starts at them
	}
	if err == nil && failed {
		return problem.Sleep(ctx, pollWait)
	}
	return err
}

// fetchFailure returns nil for an error that a new consumer may get past.
func (f *Follower) fetchFailure(err error) error {
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		return f.lostData(loss.Partition, loss.ConsumedTo)
	}
	err = Explain(err, "read topic "+f.topic)
	if retriable(err) || IsAny(err, kerr.OffsetOutOfRange) {
		f.cluster.log.Debug("starting another consumer", "cause", err)
		return nil
	}
	return err
}

func (f *Follower) consume(partition int32, records []*kgo.Record) error {
	if len(records) == 0 {
		return nil
	}
	positions, _ := f.positions()
	next := positions[partition]
	defer func() { f.advance(partition, next) }()
	for _, record := range records {
		if limit, ok := f.limits[partition]; ok && record.Offset >= limit {
			next = limit
			f.consumer.PauseFetchPartitions(map[string][]int32{f.topic: {partition}})
			break
		}
		if record.Offset >= next && !record.Attrs.IsControl() {
			if err := f.visit(record); err != nil {
				return err
			}
		}
		next = max(next, record.Offset+1)
	}
	return nil
}

// openConsumer starts a consumer where the last one stopped, or at the log's start if retention has passed that.
func (f *Follower) openConsumer(ctx context.Context) error {
	next, _ := f.positions()
	starts, err := f.cluster.listOffsets(ctx, f.topic, slices.Collect(maps.Keys(next)), logStart, Latest)
	if err != nil {
		return f.cluster.Blame(Explain(err, "find the start of topic "+f.topic), f.topic)
	}
	offsets := make(map[int32]kgo.Offset, len(next))
	for partition, start := range starts {
		f.advance(partition, start)
		if limit, ok := f.limits[partition]; !ok || next[partition] < limit {
			offsets[partition] = kgo.NewOffset().At(max(start, next[partition]))
		}
	}
	consumer, err := f.cluster.NewClient(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{f.topic: offsets}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a log usually ends with a transaction's marker
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(fetchBytes),
		kgo.FetchMaxWait(fetchWait),
		kgo.DisableFetchSessions(),
	)
	if err != nil {
		return fmt.Errorf("read topic %s: %w", f.topic, err)
	}
	f.consumer, f.stopAutoClose = consumer, context.AfterFunc(f.cluster.life, consumer.Close)
	return nil
}

func (f *Follower) closeConsumer() {
	if f.consumer != nil && f.stopAutoClose() {
		f.consumer.Close()
	}
	f.consumer = nil
}

func (f *Follower) positions() (next map[int32]int64, moved <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.next), f.moved
}

func (f *Follower) advance(partition int32, to int64) {
	if limit, ok := f.limits[partition]; ok {
		to = min(to, limit)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if to > f.next[partition] {
		f.next[partition] = to
		close(f.moved)
		f.moved = make(chan struct{})
	}
}
