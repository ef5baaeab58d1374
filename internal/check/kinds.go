package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/status"
)

func (c *checker) topicOf(s *stream) string { return s.TopicName(c.cfg.ServiceNow.InstanceName) }

// checkKinds finds out whether each topic is, or will be, a table or a feed, and which streams a worker would refuse for that.
// A topic that cannot be described is left to checkTopics.
func (b brokers) checkKinds(ctx context.Context, streams []*stream) {
	for _, s := range streams {
		s.asTable = s.SuitsTable()
	}
	if b.planned != nil {
		named := slices.DeleteFunc(slices.Clone(b.settings), config.Stream.IsPattern)
		placements := b.planned.Place(named, b.cfg.ServiceNow.InstanceName, func(topic string) bool {
			isTable, _ := b.cluster.WouldBeTable(ctx, topic, false)
			return isTable
		})
		for _, s := range streams {
			s.asTable = placements[s.Name].AsTable
			b.fail(s.subject(), placements[s.Name].Refusal)
		}
	}
	each(streams, batchSize, func(s *stream) {
		topic := b.topicOf(s)
		isTable, err := b.cluster.WouldBeTable(ctx, topic, s.asTable)
		if err != nil {
			return
		}
		s.topicKind = status.KindOf(isTable)
		if isTable && s.KeyField != "sys_id" {
			b.add(Warning, s.subject(), fmt.Sprintf("topic %s is compacted, so of the rows that share a %s only the last is kept", topic, s.KeyField),
				"unless that field is unique, use key_field: sys_id or cleanup.policy=delete")
		} else if !isTable && b.cluster.CreatesTable(s.asTable) {
			b.add(Note, s.subject(), "topic "+topic+" is a feed, which loses its rows with age, though the stream could keep a table",
				"for a topic that holds every row, give the stream a new one, or set cleanup.policy=compact on this one (see docs/kafka-admin.md)")
		}
	})
}
