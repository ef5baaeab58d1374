package verify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"hash/maphash"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/producer"
)

// replica is what a consumer that applied every message by sys_id would hold, reduced to 32 bytes a row.
type replica struct {
	Options
	prints      *fingerprinter
	keyPrefix   string
	logs        []*topicLog
	letters     *topicLog
	rows        map[uint64]entry // by the hash of the id
	deadLetters map[string]letter
	// sharedKeys holds the hashes of the keys in compacted topics, if one row's message can displace another's.
	sharedKeys map[uint64]bool

	messages, undecodable int
	firstUndecodable      error
}

// entry stands for a row's last message.
type entry struct {
	fingerprint uint64
	at          int64 // Unix milliseconds
	partition   int32
	log         uint16
	deleted     bool
	claimed     bool // the scan of the table found the row
}

type letter struct {
	at     time.Time
	reason string
}

func newReplica(o Options, prints *fingerprinter) *replica {
	r := &replica{Options: o, prints: prints, rows: map[uint64]entry{}, deadLetters: map[string]letter{}, sharedKeys: map[uint64]bool{}}
	r.keyPrefix = string(o.Plan.Format.Delete(new(producer.Buffer), "", "", producer.Change{})[0].Key) // the key of an empty id
	for _, topic := range o.Topics {
		r.logs = append(r.logs, newTopicLog(o.Cluster, topic))
	}
	if o.DeadLetters != "" {
		r.letters = newTopicLog(o.Cluster, o.DeadLetters)
	}
	return r
}

func (r *replica) hash(text string) uint64 { return maphash.String(r.prints.seed, text) }

func (r *replica) last(id string) (entry, bool) {
	e, ok := r.rows[r.hash(id)]
	return e, ok
}

func (r *replica) claim(id string) {
	if e, ok := r.last(id); ok {
		e.claimed = true
		r.rows[r.hash(id)] = e
	}
}

// load reads the topics for the first time.
func (r *replica) load(ctx context.Context) error {
	progress := Progress{Phase: ReadingTopic}
	for _, log := range r.logs {
		size, err := log.inspect(ctx)
		if err != nil {
			return err
		}
		progress.Total += size
	}
	r.Progress(progress)
	return r.read(ctx, func() {
		if progress.Done++; progress.Done%1024 == 0 {
			r.Progress(progress)
		}
	})
}

// catchUp reads what has been published since the last read.
func (r *replica) catchUp(ctx context.Context) error { return r.read(ctx, func() {}) }

func (r *replica) read(ctx context.Context, count func()) error {
	for i, log := range r.logs {
		err := log.readOn(ctx, func(record *kgo.Record) error {
			count()
			return r.apply(ctx, uint16(i), record)
		})
		if err != nil {
			return err
		}
	}
	if r.letters == nil {
		return nil
	}
	return r.letters.readOn(ctx, func(record *kgo.Record) error {
		var body DeadLetter
		if header(record, producer.HeaderStream) == r.Plan.Stream.Name && json.Unmarshal(record.Value, &body) == nil {
			r.deadLetters[body.ID] = letter{at: record.Timestamp, reason: body.Reason}
		}
		return nil
	})
}

func (r *replica) apply(ctx context.Context, log uint16, record *kgo.Record) error {
	if r.logs[log].compacted && !r.keyedByID() {
		r.sharedKeys[r.hash(string(record.Key))] = true
	}
	id, err := r.idOf(ctx, record)
	if id == "" {
		return err
	}
	r.messages++
	e := entry{at: record.Timestamp.UnixMilli(), partition: record.Partition, log: log}
	if e.deleted = record.Value == nil || header(record, producer.HeaderAction) == config.Delete; !e.deleted {
		e.fingerprint, _, err = r.prints.of(ctx, record)
		if errors.Is(err, errUndecodable) {
			r.undecodable++
			r.firstUndecodable = cmp.Or(r.firstUndecodable, err)
		} else if err != nil {
			return err
		}
	}
	// A row whose key changed has messages in several partitions, and only their times put those in order.
	if old, known := r.last(id); !known || old.log == e.log && old.partition == e.partition || old.at <= e.at {
		r.rows[r.hash(id)] = e
	}
	return nil
}

// idOf returns the row that a record is about, or "" if the record is not this stream's.
// One that was written without our headers counts too, since consumers would apply it.
func (r *replica) idOf(ctx context.Context, record *kgo.Record) (string, error) {
	s := r.Plan.Stream
	if cmp.Or(header(record, producer.HeaderStream), s.Name) != s.Name || cmp.Or(header(record, producer.HeaderTable), s.Table) != s.Table {
		return "", nil
	}
	if id := header(record, producer.HeaderID); id != "" {
		return id, nil
	}
	if record.Value == nil {
		return r.idInKey(string(record.Key)), nil
	}
	_, id, err := r.prints.of(ctx, record)
	if errors.Is(err, errUndecodable) {
		return r.idInKey(string(record.Key)), nil
	}
	return id, err
}

func (r *replica) keyedByID() bool { return cmp.Or(r.Plan.Stream.KeyField, idField) == idField }

// idInKey finds the row that an earlier message had under this key, where keys are made of ids.
func (r *replica) idInKey(key string) string {
	id, ok := strings.CutPrefix(key, r.keyPrefix)
	if _, known := r.last(id); !ok || !known || !r.keyedByID() {
		return ""
	}
	return id
}

// unclaimed returns the keys, by id, of the rows that the topic holds and the scan did not find.
// It reads the topic again for them, which is what lets an entry do without both.
func (r *replica) unclaimed(ctx context.Context) (map[string]string, error) {
	keys := map[string]string{}
	isUnclaimed := func(e entry) bool { return !e.claimed && !e.deleted }
	wanted := make([]bool, len(r.logs))
	for _, e := range r.rows {
		wanted[e.log] = wanted[e.log] || isUnclaimed(e)
	}
	for i, log := range r.logs {
		if !wanted[i] {
			continue
		}
		err := newTopicLog(r.Cluster, log.topic).readOn(ctx, func(record *kgo.Record) error {
			id, err := r.idOf(ctx, record)
			if e, known := r.last(id); known && isUnclaimed(e) && int(e.log) == i && e.partition == record.Partition {
				keys[id] = string(record.Key)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// mayHaveDropped reports whether Kafka itself may have removed a row's message: by compaction, under a key that rows
// share, or by retention, if the row is older than the oldest record left in its partition.
func (r *replica) mayHaveDropped(key string, olderThan func(time.Time) bool) bool {
	for _, log := range r.logs {
		if oldest, trimmed := log.horizon(key); trimmed && olderThan(oldest) {
			return true
		}
	}
	return r.sharedKeys[r.hash(key)]
}

func header(record *kgo.Record, name string) string {
	for _, h := range record.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}
