package producer

import (
	"maps"
	"slices"
)

// Join appends another stream's batch, so that one transaction commits both. It changes nothing, and reports false,
// if the two spread the keys of one topic over different numbers of partitions.
func (b *Batch) Join(other Batch) bool {
	if b.overrides(other) || other.overrides(*b) {
		return false
	}
	partitions := map[string]int32{}
	maps.Copy(partitions, b.Partitions)
	maps.Copy(partitions, other.Partitions)
	b.Partitions = partitions
	b.Messages = slices.Concat(b.Messages, other.Messages)
	b.Ledger = slices.Concat(b.Ledger, other.Ledger)
	b.Cursor = slices.Concat(b.Cursor, other.Cursor)
	b.Progress = slices.Concat(b.Progress, other.Progress)
	return true
}

// overrides reports whether b pins a topic to which other writes, and not as other does.
func (b Batch) overrides(other Batch) bool {
	return slices.ContainsFunc(other.topics(), func(topic string) bool {
		count, pinned := b.Partitions[topic]
		return pinned && other.Partitions[topic] != count
	})
}
