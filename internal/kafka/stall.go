package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// slowTransaction is when waiting for another writer's transaction is worth a log line.
	slowTransaction = 5 * time.Second
	// sentinelAfter is how long a leader may send nothing before a sentinel is written.
	sentinelAfter = time.Second
	// sentinelKey is that of a tombstone, which readers of the state topics ignore and compaction removes.
	sentinelKey = "sentinel"
)

var errNothingSent = errors.New("the leader sends no records, though its log goes on")

// stall is a wait for a consumer that has delivered nothing at these offsets.
type stall struct {
	at            map[int32]int64
	began, nextAt time.Time
	// deadline moves on for as long as an open transaction is the reason.
	deadline time.Time
	logged   bool
	marked   map[int32]bool
}

func newStall(at map[int32]int64) stall {
	now := time.Now()
	return stall{at: at, began: now, nextAt: now.Add(pollWait), deadline: now.Add(retryTimeout), marked: map[int32]bool{}}
}

func (s *stall) due() bool { return !time.Now().Before(s.nextAt) }

// investigate asks the leaders why the consumer is silent, which it also is while it passes aborted or emptied
// batches. Offsets are skipped only on proof that they hold nothing: those batches themselves, or a later record.
// An empty answer proves nothing, since a busy broker and tiered storage send those too.
func (f *Follower) investigate(ctx context.Context, s *stall) error {
	bounded, cancel := context.WithDeadline(ctx, s.deadline)
	defer cancel()
	var failure error
	for _, partition := range slices.Sorted(maps.Keys(s.at)) {
		if err := f.investigatePartition(bounded, s, partition); err != nil {
			failure = Explain(err, fmt.Sprintf("read partition %d of topic %s from offset %d", partition, f.topic, s.at[partition]))
			break
		}
	}
	s.nextAt = time.Now().Add(min(max(time.Since(s.began), pollWait), 2*time.Second))
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case failure == nil || retriable(failure) && s.nextAt.Before(s.deadline):
		return nil
	}
	return f.cluster.Blame(failure, f.topic)
}

func (f *Follower) investigatePartition(ctx context.Context, s *stall, partition int32) error {
	offset := s.at[partition]
	answer, err := f.cluster.fetch(ctx, f.topic, partition, offset)
	if IsAny(err, kerr.OffsetOutOfRange) {
		return fmt.Errorf("%w: it was deleted meanwhile", errNothingSent) // the next consumer starts after it
	} else if err != nil {
		return err
	}
	opts := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: f.topic, Partition: partition}
	decoded, after := kgo.ProcessFetchPartition(opts, answer, f.cluster.decompressor, nil)
	switch {
	case decoded.Err != nil:
		return decoded.Err
	case len(decoded.Records) > 0:
		f.advance(partition, decoded.Records[0].Offset)
		return errors.New("the consumer does not receive the records that the leader has")
	case after > offset:
		f.advance(partition, after)
		return nil
	case answer.LastStableOffset >= 0 && answer.LastStableOffset <= offset:
		s.deadline = time.Now().Add(retryTimeout)
		if !s.logged && time.Since(s.began) > slowTransaction {
			f.cluster.log.Info("waiting for an open transaction to end", "topic", f.topic, "partition", partition)
			s.logged = true
		}
		return nil
	}
	// Redpanda can compact a log's last markers away. A worker then supplies the later record itself.
	if f.cluster.writesState(f.topic) && !s.marked[partition] && time.Since(s.began) >= sentinelAfter {
		if err := f.cluster.Put(ctx, &kgo.Record{Topic: f.topic, Partition: partition, Key: []byte(sentinelKey)}); err != nil {
			return err
		}
		s.marked[partition] = true
	}
	return errNothingSent
}

// fetch reads committed batches from a partition's leader, without waiting for any.
func (c *Cluster) fetch(ctx context.Context, topic string, partition int32, offset int64) (*kmsg.FetchResponseTopicPartition, error) {
	leaders, err := c.leaders(ctx, topic)
	if err != nil {
		return nil, err
	}
	if int(partition) >= len(leaders) || leaders[partition] < 0 {
		return nil, kerr.LeaderNotAvailable
	}
	want := kmsg.NewFetchRequestTopicPartition()
	want.Partition, want.FetchOffset, want.PartitionMaxBytes = partition, offset, fetchBytes
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes, req.IsolationLevel = fetchBytes, readCommitted
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{want}}}
	resp, err := req.RequestWith(ctx, c.client.Broker(int(leaders[partition])))
	if err != nil {
		return nil, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return nil, errNothingSent
	}
	answer := &resp.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}
