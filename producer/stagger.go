package producer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// From Kafka 4 on, a broker adds its partitions to a transaction when it first gets records for them. The coordinator
// takes one such request at a time, and a broker that it turns away tries again only after 20 ms. So each broker gets a
// head start on the next. It is short, since a distant cluster takes longer to answer than the retry would.
const headStart = 10 * time.Millisecond

// byLeader groups records by the broker that will get them, the fewest first. Those of one partition keep their order.
func (w *Writer) byLeader(records []*kgo.Record) [][]*kgo.Record {
	type topicPartition struct {
		topic     string
		partition int32
	}
	var leaders []int32
	var groups [][]*kgo.Record
	groupOf := map[topicPartition]int{}
	for _, record := range records {
		// Where the key has yet to choose, the first partition stands for all.
		key := topicPartition{record.Topic, max(record.Partition, 0)}
		group, known := groupOf[key]
		if !known {
			leader, _, _ := w.client.PartitionLeader(key.topic, key.partition) // -1 before the topic's first record
			if !slices.Contains(leaders, leader) {
				leaders, groups = append(leaders, leader), append(groups, nil)
			}
			group = slices.Index(leaders, leader)
			groupOf[key] = group
		}
		groups[group] = append(groups[group], record)
	}
	slices.SortStableFunc(groups, func(a, b []*kgo.Record) int { return cmp.Compare(len(a), len(b)) })
	return groups
}

// giveHeadStart sends what is buffered, and waits for the answer or headStart, whichever comes first.
func (w *Writer) giveHeadStart(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, headStart)
	defer cancel()
	_ = w.client.Flush(ctx) // the last flush reports what fails
}
