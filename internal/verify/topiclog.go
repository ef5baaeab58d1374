package verify

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
)

// topicLog is a place in a topic, and what is known of the records that Kafka has removed from it.
// A topic that does not exist is empty.
type topicLog struct {
	cluster *kafka.Cluster
	topic   string
	next    map[int32]int64
	// oldest holds, for each partition that retention has trimmed, the time of its first record; zero if none is left.
	oldest map[int32]time.Time
}

func newTopicLog(cluster *kafka.Cluster, topic string) *topicLog {
	return &topicLog{cluster: cluster, topic: topic, next: map[int32]int64{}, oldest: map[int32]time.Time{}}
}

func (l *topicLog) findPartitions(ctx context.Context) error {
	count, err := l.cluster.Partitions(ctx, l.topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	for partition := int32(len(l.next)); partition < count; partition++ {
		l.next[partition] = 0
	}
	return kafka.Explain(err, "describe topic "+l.topic)
}

// inspect finds the partitions that have lost their start, and returns how many offsets the topic spans.
func (l *topicLog) inspect(ctx context.Context) (size int64, err error) {
	if err := l.findPartitions(ctx); err != nil || len(l.next) == 0 {
		return 0, err
	}
	err = kafka.Retry(ctx, func(ctx context.Context) error {
		starts, startErr := l.cluster.Admin().ListStartOffsets(ctx, l.topic)
		ends, endErr := l.cluster.Admin().ListEndOffsets(ctx, l.topic)
		size = 0
		for partition, start := range starts[l.topic] {
			size += ends[l.topic][partition].Offset - start.Offset
			if start.Offset > 0 {
				l.oldest[partition] = time.Time{}
			}
		}
		return cmp.Or(startErr, endErr, starts.Error(), ends.Error())
	})
	return size, kafka.Explain(err, "find the start of topic "+l.topic)
}

// readOn visits the records committed since the last call.
func (l *topicLog) readOn(ctx context.Context, visit func(*kgo.Record) error) error {
	if err := l.findPartitions(ctx); err != nil || len(l.next) == 0 {
		return err
	}
	return l.cluster.Replay(ctx, l.topic, l.next, kafka.Latest, func(record *kgo.Record) error {
		if oldest, trimmed := l.oldest[record.Partition]; trimmed && oldest.IsZero() {
			l.oldest[record.Partition] = record.Timestamp
		}
		return visit(record)
	})
}

// horizon returns the time before which retention may have removed a partition's messages.
func (l *topicLog) horizon(partition int32) (oldest time.Time, trimmed bool) {
	oldest, trimmed = l.oldest[partition]
	if oldest.IsZero() {
		oldest = time.Now()
	}
	return oldest, trimmed
}

// keyPartitioner keeps no state for a record that has a key.
var keyPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

// partitionOf returns the partition to which a stream writes a key.
func partitionOf(key []byte, partitions int32) int32 {
	if key == nil || partitions == 0 {
		return 0
	}
	return int32(keyPartitioner.Partition(&kgo.Record{Key: key}, int(partitions)))
}
