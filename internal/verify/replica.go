package verify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor/store"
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

	// rows holds, by the hash of a row's id, its last message and then the other ones that a table keeps of it.
	rows *store.HashMap
	// slots holds an occupant for each key in each partition.
	slots *store.HashMap
	// deadLetters holds each row's last one, by the hash of its id.
	deadLetters *store.HashMap
	// sources describes the authors of leftovers.
	sources []string

	messages, otherFormat int
	firstOtherFormat      string
}

// occupant is what a slot holds: a row of a table, or a record that is neither the stream's nor has a right to be there.
type occupant struct {
	isRow, isLeftover bool
	// number is the hash of the row's id, or the place of the leftover's author in sources.
	number uint64
}

const occupantBytes = 9

// maxSources bounds the authors that are told apart, since headers may hold anything.
const maxSources = 100

func parseOccupant(b []byte) occupant {
	if len(b) == 0 {
		return occupant{}
	}
	return occupant{isRow: b[0] == 1, isLeftover: b[0] == 0, number: order.Uint64(b[1:])}
}

func (r *replica) occupy(slot uint64, o occupant) {
	r.slots.Put(slot, order.AppendUint64([]byte{byteOf(o.isRow)}, o.number))
}

func (r *replica) addLeftover(slot uint64, source string) {
	if len(r.sources) >= maxSources && !slices.Contains(r.sources, source) {
		source = "further authors"
	}
	if !slices.Contains(r.sources, source) {
		r.sources = append(r.sources, source)
	}
	r.occupy(slot, occupant{isLeftover: true, number: uint64(slices.Index(r.sources, source))})
}

// eachLeftover visits the author of each.
func (r *replica) eachLeftover(visit func(source string)) {
	if len(r.sources) == 0 {
		return
	}
	r.slots.Each(func(value []byte) {
		if o := parseOccupant(value); o.isLeftover {
			visit(r.sources[o.number])
		}
	})
}

type letter struct {
	at     time.Time
	reason string
}

func (r *replica) deadLetter(id string) (letter, bool) {
	value := r.deadLetters.Get(r.prints.hash(id))
	if len(value) == 0 {
		return letter{}, false
	}
	return letter{at: time.UnixMilli(int64(order.Uint64(value))), reason: string(value[8:])}, true
}

func newReplica(o Options, prints *fingerprinter, scratch *store.Scratch) *replica {
	r := &replica{
		Options: o, prints: prints, log: newTopicLog(o.Cluster, o.Plan.Topic),
		rows: scratch.HashMap(entryBytes), slots: scratch.HashMap(occupantBytes), deadLetters: scratch.HashMap(0),
	}
	r.authors = newAuthors(o, prints, func(id string) bool { return r.last(id).kind != none })
	if o.DeadLetters != "" {
		r.letters = newTopicLog(o.Cluster, o.DeadLetters)
	}
	return r
}

// last returns the last message read about a row, or a zero entry.
func (r *replica) last(id string) entry {
	e := r.entries(r.prints.hash(id))[0]
	e.claimed = false
	return e
}

// held returns the messages about a row that a consumer is left with. A neighbour's counts if it has the row's own key.
func (r *replica) held(id string, key uint64) []entry {
	return slices.DeleteFunc(r.entries(r.prints.hash(id)), func(e entry) bool {
		return !e.isOwn() && (e.kind != borrowed || e.key != key)
	})
}

// entries returns a row's messages, the last one first. That is a zero entry if it has had none.
func (r *replica) entries(row uint64) []entry {
	if entries := parseEntries(r.rows.Get(row)); len(entries) > 0 {
		return entries
	}
	return []entry{{}}
}

func (r *replica) setEntries(row uint64, entries ...entry) {
	value := make([]byte, 0, entryBytes)
	for _, e := range entries {
		value = e.appendTo(value)
	}
	r.rows.Put(row, value)
}

// heldRows counts the rows that the topic holds, and among them those that the scan did not find.
func (r *replica) heldRows() (held, unclaimed int) {
	r.rows.Each(func(value []byte) {
		if entries := parseEntries(value); slices.ContainsFunc(entries, entry.isOwn) {
			held, unclaimed = held+1, unclaimed+int(byteOf(!entries[0].claimed))
		}
	})
	return held, unclaimed
}

// keyTaken reports whether a table holds another row under this one's key.
func (r *replica) keyTaken(id string, key uint64) bool {
	if r.authors.keyedByID {
		return false
	}
	for partition := range r.log.next {
		if o := parseOccupant(r.slots.Get(r.prints.pair(key, uint64(partition)))); o.isRow && o.number != r.prints.hash(id) {
			return true
		}
	}
	return false
}

func (r *replica) claim(id string) {
	row := r.prints.hash(id)
	if entries := r.entries(row); entries[0].kind != none {
		entries[0].claimed = true
		r.setEntries(row, entries...)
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
			r.deadLetters.Put(r.prints.hash(body.ID), append(order.AppendUint64(nil, uint64(record.Timestamp.UnixMilli())), body.Reason...))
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
	r.vacate(slot)
	switch m.author {
	case stranger:
		if e.kind != deleted {
			r.addLeftover(slot, m.source)
		}
		if !r.Topic.Compacted && r.entries(row)[0].kind != none {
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
	if old := r.entries(row)[0]; old.kind == none || old.partition == e.partition || old.at <= e.at {
		e.claimed = r.loaded
		r.setEntries(row, e)
	}
}

// putInTable adds a message whose slot has been vacated.
func (r *replica) putInTable(row uint64, e entry) {
	older := slices.DeleteFunc(r.entries(row), func(old entry) bool { return old.kind == none || old.kind == deleted })
	if len(older) > 0 && e.kind == deleted {
		return // it deletes another key
	}
	if e.kind != deleted {
		r.occupy(r.slot(e), occupant{isRow: true, number: row})
	}
	e.claimed = r.loaded
	r.setEntries(row, slices.Insert(older, 0, e)...)
}

// vacate removes the record that a slot holds, whoever's the next one is.
func (r *replica) vacate(slot uint64) {
	o := parseOccupant(r.slots.Get(slot))
	r.slots.Put(slot, nil)
	if !o.isRow {
		return
	}
	entries := r.entries(o.number)
	last := entries[0]
	rest := slices.DeleteFunc(entries, func(e entry) bool { return r.slot(e) == slot })
	if len(rest) == 0 {
		last.kind = deleted
		rest = append(rest, last)
	}
	rest[0].claimed = last.claimed
	r.setEntries(o.number, rest...)
}

// eachUnclaimed is eachHeld for the rows that the scan did not find.
func (r *replica) eachUnclaimed(ctx context.Context, visit func(id, key string)) error {
	if _, unclaimed := r.heldRows(); unclaimed == 0 {
		return nil
	}
	return r.eachHeld(ctx, func(id, key string) {
		if !r.entries(r.prints.hash(id))[0].claimed {
			visit(id, key)
		}
	})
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
