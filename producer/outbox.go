package producer

import (
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/status"
)

// Outbox gathers one transaction's messages, fully encoded, and holds them until it is released.
type Outbox struct {
	Messages []*kgo.Record
	// Tally is for the stream's status, once the commit has succeeded.
	Tally  status.Tally
	Buffer Buffer

	cluster     *kafka.Cluster
	deadLetters string
	instance    string
	topic       string
	limit       int
}

// Outboxes are shared, so that a thousand quiet streams hold no buffer.
var outboxes = sync.Pool{New: func() any { return &Outbox{Buffer: Buffer{inOutbox: true}} }}

// NewOutbox returns an empty outbox. The topics of its messages must have been ensured on the cluster.
// Dead letters go to the topic deadLetters, and name the instance.
func NewOutbox(cluster *kafka.Cluster, deadLetters, instance string) *Outbox {
	o := outboxes.Get().(*Outbox)
	o.cluster, o.deadLetters, o.instance, o.topic = cluster, deadLetters, instance, ""
	return o
}

// Release gives the memory back. Call it only after a commit that succeeded, or none: a producer that
// has failed may still be reading the messages.
func (o *Outbox) Release() {
	clear(o.Messages)
	o.Messages, o.cluster = o.Messages[:0], nil
	o.Tally.Reset()
	o.Buffer.Reset()
	outboxes.Put(o)
}

// Encode is Draft.Encode, and also fails if the message is too large for its topic. It adds nothing.
func (o *Outbox) Encode(draft *Draft, change Change) (*kgo.Record, error) {
	return o.checkSize(draft.Encode(change))
}

// EncodeObject is Encode for a free-form object.
func (o *Outbox) EncodeObject(format *ObjectFormat, id string, object []byte, change Change) (*kgo.Record, error) {
	return o.checkSize(format.encode(&o.Buffer, id, object, change))
}

func (o *Outbox) checkSize(message *kgo.Record, err error) (*kgo.Record, error) {
	if message == nil {
		return nil, err
	}
	if err := o.Fits(message); err != nil {
		return nil, err
	}
	return message, nil
}

// Fits fails if a message is too large for its topic.
func (o *Outbox) Fits(message *kgo.Record) error {
	if message.Topic != o.topic {
		o.topic, o.limit = message.Topic, o.cluster.MaxRecordBytes(message.Topic)
	}
	if size := sizeOf(message); size > o.limit {
		return fmt.Errorf("the message has %d bytes and %s takes %d; "+
			"raise the topic's max.message.bytes or exclude the large field, then resync the row", size, o.topic, o.limit)
	}
	return nil
}

func sizeOf(message *kgo.Record) int {
	size := len(message.Key) + len(message.Value)
	for _, header := range message.Headers {
		size += len(header.Key) + len(header.Value)
	}
	return size
}

// Add adds the messages of one change.
func (o *Outbox) Add(id, action string, messages ...*kgo.Record) {
	for _, message := range messages {
		o.Tally.Bytes += int64(sizeOf(message))
	}
	o.Messages = append(o.Messages, messages...)
	o.Tally.Note(id, action, status.Published)
}

// DeadLetter records that a row could not be published. The reason must hold none of its values.
func (o *Outbox) DeadLetter(stream config.Stream, id, action, reason string) {
	o.Messages = append(o.Messages, deadLetter(o.deadLetters, o.instance, stream.Name, stream.Table, id, reason))
	o.Tally.NoteDeadLetter(id, action, reason)
}
