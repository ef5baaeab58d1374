// Package outbox gathers one transaction's messages, fully encoded, and turns what Kafka cannot take into dead letters.
package outbox

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

// The values of the header nowstream.origin.
const (
	Backfill = "backfill"
	Live     = "live"
	Resync   = "resync"
	Share    = "share"
)

// Outbox holds messages until they are committed and it is released.
type Outbox struct {
	Messages []*kgo.Record
	// Tally is for the stream's status, once the commit has succeeded.
	Tally  status.Tally
	Buffer producer.Buffer

	cluster     *kafka.Cluster
	deadLetters string
	topic       string
	limit       int
}

// Outboxes are shared, so that a thousand quiet streams hold no buffer.
var pool = sync.Pool{New: func() any { return new(Outbox) }}

// New returns an empty outbox. The topics of its messages must have been ensured on the cluster.
func New(cluster *kafka.Cluster, deadLetters string) *Outbox {
	o := pool.Get().(*Outbox)
	o.cluster, o.deadLetters, o.topic = cluster, deadLetters, ""
	return o
}

// Release gives the memory back. Call it only after a commit that succeeded, or none: a producer that
// has failed may still be reading the messages.
func (o *Outbox) Release() {
	clear(o.Messages)
	o.Messages, o.cluster = o.Messages[:0], nil
	o.Tally.Reset()
	o.Buffer.Reset()
	pool.Put(o)
}

// Row adds a row's message. It reports false for a row that is withheld, skipped or dead-lettered.
func (o *Outbox) Row(ctx context.Context, p *plan.Plan, row servicenow.Row, change producer.Change) (sent bool, err error) {
	format, err := p.FormatFor(ctx, row)
	if err != nil {
		return false, err
	}
	var message *kgo.Record
	if format != nil {
		message, err = format.Message(&o.Buffer, row, change)
	}
	switch {
	case err != nil:
		o.DeadLetter(p.Stream, row.ID(), change.Action, err.Error())
	case message == nil:
		o.Tally.Note(row.ID(), change.Action, status.Skipped)
	default:
		sent = o.Add(p.Stream, row.ID(), change.Action, message)
	}
	return sent, nil
}

// Add adds the encoded messages of one change, or a dead letter if one is too large for its topic.
func (o *Outbox) Add(stream config.Stream, id, action string, messages ...*kgo.Record) (sent bool) {
	total := 0
	for _, message := range messages {
		if message.Topic != o.topic {
			o.topic, o.limit = message.Topic, o.cluster.MaxRecordBytes(message.Topic)
		}
		size := len(message.Key) + len(message.Value)
		for _, header := range message.Headers {
			size += len(header.Key) + len(header.Value)
		}
		if size > o.limit {
			o.DeadLetter(stream, id, action, fmt.Sprintf("the message has %d bytes and %s takes %d; "+
				"raise the topic's max.message.bytes or exclude the large field, then resync the row", size, o.topic, o.limit))
			return false
		}
		total += size
	}
	o.Messages = append(o.Messages, messages...)
	o.Tally.Bytes += int64(total)
	o.Tally.Note(id, action, status.Published)
	return true
}

// DeadLetter records that a row could not be published. The reason must hold none of its values.
func (o *Outbox) DeadLetter(stream config.Stream, id, action, reason string) {
	o.Messages = append(o.Messages, producer.DeadLetter(o.deadLetters, stream.Name, stream.Table, id, reason))
	o.Tally.NoteDeadLetter(id, action, reason)
}
