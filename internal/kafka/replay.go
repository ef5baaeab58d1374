package kafka

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/problem"
)

// Horizon says where a Replay ends.
type Horizon int

const (
	// Stable is the last stable offset at the time of the call. It never waits for a transaction.
	Stable Horizon = iota
	// Latest is the high watermark at the time of the call. It waits for open transactions below it,
	// so it sees everything that was committed before the call.
	Latest
)

const (
	// A replay holds one fetch at a time, so these bound its memory.
	fetchBytes          = 4 << 20
	fetchPartitionBytes = 1 << 20

	// Offsets below the stable offset count as compacted away once this many fetches in a row, the later
	// ones allowed to wait, have returned nothing at all. A busy broker may send one empty answer, and
	// tiered storage many, so a topic that is not compacted gets far more.
	gapFetches            = 3
	uncompactedGapFetches = 20
	firstGapWait          = 150 * time.Millisecond
	gapWait               = 2 * time.Second

	// slowTransaction is when waiting for another writer's transaction is worth a log line.
	slowTransaction = 5 * time.Second

	unknownEnd = math.MaxInt64
)

// Replay visits a topic's committed records, each partition's in order. next maps each partition to read to its
// next offset (0 is the start of the log) and is advanced in place, so that calling again continues; a record
// that visit refuses is not passed. Records share their fetch's memory, so copy what is kept for long.
func (c *Cluster) Replay(ctx context.Context, topic string, next map[int32]int64, until Horizon, visit func(*kgo.Record) error) error {
	r := replay{cluster: c, topic: topic, next: next, visit: visit, ends: make(map[int32]int64, len(next)), blanks: make(map[int32]int)}
	for partition := range next {
		r.ends[partition] = unknownEnd
	}
	if until == Latest {
		if err := r.findWatermarks(ctx); err != nil {
			return Explain(err, "find the end of topic "+topic)
		}
	}

	lastProgress, logged := time.Now(), false
	for idle := 0; len(r.ends) > 0; {
		moved, err := r.round(ctx)
		if err != nil {
			return err
		}
		if moved || len(r.ends) == 0 {
			idle, lastProgress = 0, time.Now()
			continue
		}
		if !logged && time.Since(lastProgress) > slowTransaction {
			c.log.Info("waiting for an open transaction to end", "topic", topic, "partitions", slices.Sorted(maps.Keys(r.ends)))
			logged = true
		}
		// Waiting here, not in the broker, leaves the shared connection free for other replays.
		if err := pause(ctx, idle); err != nil {
			return err
		}
		idle++
	}
	return nil
}

type replay struct {
	cluster *Cluster
	topic   string
	next    map[int32]int64
	visit   func(*kgo.Record) error
	ends    map[int32]int64 // the partitions still to finish
	blanks  map[int32]int   // empty fetches in a row below the stable offset
}

// findWatermarks uses ListOffsets because, unlike Fetch, it refuses to answer while a new leader's watermark lags.
func (r *replay) findWatermarks(ctx context.Context) error {
	const latest = -1
	for partition := range r.ends {
		end, err := r.cluster.listOffset(ctx, r.topic, partition, latest)
		if err != nil {
			return err
		}
		r.ends[partition] = end
	}
	return nil
}

// round fetches once from each leader of an unfinished partition.
func (r *replay) round(ctx context.Context) (moved bool, err error) {
	for waiting := slices.Sorted(maps.Keys(r.ends)); len(waiting) > 0; {
		var fetched []kmsg.FetchResponseTopicPartition
		var rest []int32
		err := Retry(ctx, func(ctx context.Context) (err error) {
			fetched, rest, err = r.fetch(ctx, waiting)
			return err
		})
		if err != nil {
			return moved, Explain(err, "read topic "+r.topic)
		}
		waiting = rest

		// One partition's records may have used up the room of the others.
		empty := !slices.ContainsFunc(fetched, func(p kmsg.FetchResponseTopicPartition) bool { return len(p.RecordBatches) > 0 })
		for i := range fetched {
			before := r.next[fetched[i].Partition]
			if err := r.consume(ctx, &fetched[i], empty); err != nil {
				return moved, err
			}
			moved = moved || r.next[fetched[i].Partition] > before
		}
	}
	return moved, nil
}

// fetch asks the first partition's leader for all the partitions that it leads, and returns the others as rest.
func (r *replay) fetch(ctx context.Context, partitions []int32) (fetched []kmsg.FetchResponseTopicPartition, rest []int32, err error) {
	leaders, err := r.cluster.cachedLeaders(ctx, r.topic, partitions)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			r.cluster.forgetLeaders(r.topic)
		}
	}()

	leader, blanks := leaders[partitions[0]], 0
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes, req.IsolationLevel = fetchBytes, 1 // read_committed
	req.Topics = []kmsg.FetchRequestTopic{{Topic: r.topic}}
	for _, partition := range partitions {
		if leaders[partition] != leader {
			rest = append(rest, partition)
			continue
		}
		want := kmsg.NewFetchRequestTopicPartition()
		want.Partition, want.FetchOffset, want.PartitionMaxBytes = partition, r.next[partition], fetchPartitionBytes
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, want)
		blanks = max(blanks, r.blanks[partition])
	}
	if blanks == 1 {
		req.MinBytes, req.MaxWaitMillis = 1, int32(firstGapWait.Milliseconds())
	} else if blanks > 1 {
		req.MinBytes, req.MaxWaitMillis = 1, int32(gapWait.Milliseconds())
	}
	resp, err := req.RequestWith(ctx, r.cluster.client.Broker(int(leader)))
	if err != nil {
		return nil, nil, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, nil, err
	}
	for _, topic := range resp.Topics {
		fetched = append(fetched, topic.Partitions...)
	}
	for _, p := range fetched {
		if err := kerr.ErrorForCode(p.ErrorCode); err != nil && !errors.Is(err, kerr.OffsetOutOfRange) {
			return nil, nil, err
		}
	}
	return fetched, rest, nil
}

// consume visits what one partition returned, and retires the partition at its end.
func (r *replay) consume(ctx context.Context, p *kmsg.FetchResponseTopicPartition, empty bool) error {
	partition := p.Partition
	if p.ErrorCode == kerr.OffsetOutOfRange.Code {
		return r.skipToStart(ctx, partition)
	}
	stable := p.LastStableOffset
	if stable < 0 { // a broker without transactions
		stable = p.HighWatermark
	}
	if r.ends[partition] == unknownEnd {
		r.ends[partition] = stable
	}
	end := r.ends[partition]

	opts := kgo.ProcessFetchPartitionOpts{Offset: r.next[partition], IsolationLevel: kgo.ReadCommitted(), Topic: r.topic, Partition: partition}
	decoded, after := kgo.ProcessFetchPartition(opts, p, r.cluster.decompressor, nil)
	if decoded.Err != nil {
		return Explain(decoded.Err, "read topic "+r.topic)
	}
	for _, record := range decoded.Records {
		if record.Offset >= end {
			break
		}
		if err := r.visit(record); err != nil {
			r.next[partition] = record.Offset
			return err
		}
	}

	if empty && after < min(stable, end) {
		if r.blanks[partition]++; r.isGap(ctx, partition) {
			after = stable
		}
	}
	if after > r.next[partition] {
		r.next[partition] = max(r.next[partition], min(after, end))
		delete(r.blanks, partition)
	}
	if r.next[partition] >= end {
		delete(r.ends, partition)
	}
	return nil
}

// isGap reports whether the empty fetches so far show that the log holds nothing more below the stable offset.
func (r *replay) isGap(ctx context.Context, partition int32) bool {
	if blanks := r.blanks[partition]; blanks != gapFetches {
		return blanks >= uncompactedGapFetches
	}
	return r.cluster.CleanupPolicy(ctx, r.topic) != "delete"
}

// skipToStart handles an offset that the log does not hold.
func (r *replay) skipToStart(ctx context.Context, partition int32) error {
	const earliest = -2
	start, err := r.cluster.listOffset(ctx, r.topic, partition, earliest)
	if err != nil {
		return Explain(err, "find the start of topic "+r.topic)
	}
	if start <= r.next[partition] {
		return problem.Stopf("partition %d of topic %s ends before offset %d, which was read from it earlier: it was recreated or lost data", partition, r.topic, r.next[partition]).
			Remedyf("restart the workers, then run nowstream verify on each stream")
	}
	r.next[partition] = start
	return nil
}

func (c *Cluster) listOffset(ctx context.Context, topic string, partition int32, which int64) (offset int64, err error) {
	err = Retry(ctx, func(ctx context.Context) error {
		want := kmsg.NewListOffsetsRequestTopicPartition()
		want.Partition, want.Timestamp = partition, which
		req := kmsg.NewPtrListOffsetsRequest()
		req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{want}}}
		resp, err := req.RequestWith(ctx, c.client)
		if err != nil {
			return err
		}
		if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
			return kerr.OffsetNotAvailable
		}
		offset = resp.Topics[0].Partitions[0].Offset
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	})
	return offset, err
}
