package verify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unique"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/schema"
)

// replica is what a consumer of the topic is left with, reduced to hashes. Of a feed that is the last message about
// each sys_id. Of a table it is the last record of each key in each partition, as it is for compaction.
type replica struct {
	Options
	prints       *fingerprinter
	authors      *authors
	log, letters *topicLog
	loaded       bool

	// rows holds each row's last message, by the hash of its id, and more the other ones that a table keeps of it.
	rows map[uint64]entry
	more map[uint64][]entry
	// owners gives the row that a table holds in each slot.
	owners map[uint64]uint64
	// leftovers says, by slot, who wrote each record that is neither the stream's nor has a right to be there.
	leftovers   map[uint64]unique.Handle[string]
	deadLetters map[string]letter

	messages, otherFormat int
	firstOtherFormat      string
}

// entry stands for a message.
type entry struct {
	fingerprint, key uint64
	at               int64 // Unix milliseconds
	partition        int32
	kind             entryKind
	// otherPartition says that the stream would write a table's key elsewhere.
	otherPartition bool
	// claimed says that the row needs no read by id: the scan found it, or the stream is publishing it now.
	claimed bool
}

type entryKind uint8

const (
	none    entryKind = iota
	deleted           // the topic had the row, and no longer has
	values
	blank    // a delete that is only a record, which a table keeps
	borrowed // a neighbour's message about the same row, in a table
)

func (e entry) isOwn() bool { return e.kind == values || e.kind == blank }

type letter struct {
	at     time.Time
	reason string
}

func newReplica(o Options, prints *fingerprinter) *replica {
	r := &replica{
		Options: o, prints: prints, log: newTopicLog(o.Cluster, o.Plan.Topic),
		rows: map[uint64]entry{}, more: map[uint64][]entry{}, owners: map[uint64]uint64{},
		leftovers: map[uint64]unique.Handle[string]{}, deadLetters: map[string]letter{},
	}
	r.authors = newAuthors(o, prints, func(id string) bool { return r.last(id).kind != none })
	if o.DeadLetters != "" {
		r.letters = newTopicLog(o.Cluster, o.DeadLetters)
	}
	return r
}

// last returns the last message read about a row, or a zero entry.
func (r *replica) last(id string) entry {
	e := r.rows[r.prints.hash(id)]
	e.claimed = false
	return e
}

// held returns the messages about a row that a consumer is left with. A neighbour's counts if it has the row's own key.
func (r *replica) held(id string, key uint64) []entry {
	return slices.DeleteFunc(r.entries(r.prints.hash(id)), func(e entry) bool {
		return !e.isOwn() && (e.kind != borrowed || e.key != key)
	})
}

func (r *replica) entries(row uint64) []entry { return append([]entry{r.rows[row]}, r.more[row]...) }

func (r *replica) heldRows() (count int) {
	for row := range r.rows {
		if slices.ContainsFunc(r.entries(row), entry.isOwn) {
			count++
		}
	}
	return count
}

// keyTaken reports whether a table holds another row under this one's key.
func (r *replica) keyTaken(id string, key uint64) bool {
	for partition := range r.log.next {
		if owner, ok := r.owners[r.prints.pair(key, uint64(partition))]; ok && owner != r.prints.hash(id) {
			return !r.authors.keyedByID
		}
	}
	return false
}

func (r *replica) claim(id string) {
	row := r.prints.hash(id)
	if e, ok := r.rows[row]; ok {
		e.claimed = true
		r.rows[row] = e
	}
}

// load reads the topic for the first time.
func (r *replica) load(ctx context.Context) error {
	size, err := r.log.inspect(ctx)
	if err != nil {
		return err
	}
	progress := Progress{Phase: ReadingTopic, Total: size}
	r.Progress(progress)
	err = r.read(ctx, func() {
		progress.Done++
		if progress.Done%1024 == 0 {
			r.Progress(progress)
		}
	})
	r.loaded = true
	return err
}

// catchUp reads what has been published since the last read.
func (r *replica) catchUp(ctx context.Context) error { return r.read(ctx, func() {}) }

func (r *replica) read(ctx context.Context, count func()) error {
	err := r.log.readOn(ctx, func(record *kgo.Record) error {
		count()
		return r.apply(ctx, record)
	})
	if err != nil || r.letters == nil {
		return err
	}
	return r.letters.readOn(ctx, func(record *kgo.Record) error {
		var body DeadLetter
		if producer.ReadHeaders(record).Stream == r.Plan.Stream.Name && json.Unmarshal(record.Value, &body) == nil {
			r.deadLetters[body.ID] = letter{at: record.Timestamp, reason: body.Reason}
		}
		return nil
	})
}

func (r *replica) apply(ctx context.Context, record *kgo.Record) error {
	m, err := r.authors.identify(ctx, record)
	if err != nil {
		return err
	}
	e := entry{key: r.prints.hash(string(record.Key)), at: record.Timestamp.UnixMilli(), partition: record.Partition, kind: r.kindOf(record, m)}
	slot, row := r.slot(e), r.prints.hash(m.id)
	delete(r.leftovers, slot)
	r.vacate(slot)
	switch m.author {
	case stranger:
		if e.kind != deleted {
			r.leftovers[slot] = unique.Make(m.source)
		}
		if _, known := r.rows[row]; known && !r.Topic.Compacted {
			e.kind = deleted // another instance's row has taken its place
			r.putInFeed(row, e)
		}
		return nil
	case neighbour:
		if m.id == "" || e.kind != values || !r.Topic.Compacted {
			return nil
		}
		e.kind = borrowed
	case own:
		r.messages++
	}
	if record.Value != nil {
		e.fingerprint, err = r.fingerprint(ctx, record, m)
	}
	if r.Topic.Compacted {
		e.otherPartition = record.Partition != partitionOf(record.Key, r.Topic.Partitions)
		r.putInTable(row, e)
	} else {
		r.putInFeed(row, e)
	}
	return err
}

func (r *replica) kindOf(record *kgo.Record, m message) entryKind {
	switch {
	case record.Value == nil:
		return deleted
	case !m.isDelete:
		return values
	case r.Topic.Compacted && r.Plan.Stream.DeleteFormat != config.DeleteRecord:
		return blank
	}
	return deleted
}

// fingerprint is zero, which no row has, for a message that the stream's consumers cannot read.
func (r *replica) fingerprint(ctx context.Context, record *kgo.Record, m message) (uint64, error) {
	fingerprint, err := r.prints.ofRead(ctx, record)
	err = cmp.Or(err, m.keyErr)
	if !errors.Is(err, schema.ErrUndecodable) {
		return fingerprint, err
	}
	if m.author == own {
		r.otherFormat++
		r.firstOtherFormat = cmp.Or(r.firstOtherFormat, fmt.Sprintf("offset %d of partition %d: %v", record.Offset, record.Partition, err))
	}
	return 0, nil
}

// slot stands for a key in a partition.
func (r *replica) slot(e entry) uint64 { return r.prints.pair(e.key, uint64(e.partition)) }

// putInFeed orders by time the messages of a row whose key has moved it to another partition.
func (r *replica) putInFeed(row uint64, e entry) {
	if old, known := r.rows[row]; !known || old.partition == e.partition || old.at <= e.at {
		e.claimed = r.loaded
		r.rows[row] = e
	}
}

// putInTable adds a message whose slot has been vacated.
func (r *replica) putInTable(row uint64, e entry) {
	old := r.rows[row]
	if old.kind != none && old.kind != deleted {
		if e.kind == deleted {
			return // it deletes another key
		}
		r.more[row] = append(r.more[row], old)
	}
	if e.kind != deleted {
		r.owners[r.slot(e)] = row
	}
	e.claimed = r.loaded
	r.rows[row] = e
}

// vacate removes the message that a table holds in a slot, whoever's the next one is.
func (r *replica) vacate(slot uint64) {
	row, ok := r.owners[slot]
	if !ok {
		return
	}
	delete(r.owners, slot)
	last := r.rows[row]
	rest := slices.DeleteFunc(r.entries(row), func(e entry) bool { return r.slot(e) == slot })
	delete(r.more, row)
	if len(rest) == 0 {
		last.kind = deleted
		r.rows[row] = last
		return
	}
	rest[0].claimed = last.claimed
	r.rows[row] = rest[0]
	if len(rest) > 1 {
		r.more[row] = rest[1:]
	}
}

// eachUnclaimed is eachHeld for the rows that the scan did not find.
func (r *replica) eachUnclaimed(ctx context.Context, visit func(id, key string)) error {
	for row, e := range r.rows {
		if !e.claimed && slices.ContainsFunc(r.entries(row), entry.isOwn) {
			return r.eachHeld(ctx, func(id, key string) {
				if !r.rows[r.prints.hash(id)].claimed {
					visit(id, key)
				}
			})
		}
	}
	return nil
}

// eachHeld visits the rows that the topic holds, at least once each, with a key that a delete would reach.
// It reads the topic again for them, which is what lets an entry do without both id and key.
func (r *replica) eachHeld(ctx context.Context, visit func(id, key string)) error {
	return r.Cluster.ReadTopic(ctx, r.log.topic, func(record *kgo.Record) error {
		m, err := r.authors.identify(ctx, record)
		if err != nil || m.author != own {
			return err
		}
		held, key := r.held(m.id, 0), r.prints.hash(string(record.Key))
		best := max(0, slices.IndexFunc(held, func(e entry) bool { return !e.otherPartition }))
		if len(held) > 0 && held[best].key == key {
			visit(m.id, m.key)
		}
		return nil
	})
}
