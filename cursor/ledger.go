package cursor

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor/store"
)

// Ledgers is one partition of the ledger topic, read through a local copy. It is safe for concurrent use.
type Ledgers struct {
	copy      *store.Store
	topic     string
	partition int32
	failure   atomic.Pointer[error]
}

// OpenLedgers brings the local copy under dir up to date. The caller has fenced the partition's last owner.
func (s *OffsetStore) OpenLedgers(ctx context.Context, partition int32, dir string, log *slog.Logger) (*Ledgers, error) {
	local, err := store.Open(ctx, store.Options{
		Dir: dir, Cluster: s.cluster, Topic: s.Ledger, Partition: partition, Version: localVersion, Log: log,
		Convert: func(dst, key, value []byte) []byte {
			if isPreviousKey(key) || isRelated(value) {
				return append(dst, value...)
			}
			return new(parseEntry(value)).appendLocal(dst)
		},
	})
	if err != nil {
		return nil, err
	}
	return &Ledgers{copy: local, topic: s.Ledger, partition: partition}, nil
}

// Close releases the local copy.
func (l *Ledgers) Close() { l.copy.Close() }

// TopicID returns the ledger topic's id, if the brokers give it one.
func (l *Ledgers) TopicID() string { return l.copy.TopicID() }

// Err returns the first failure of the local copy. From then on reads find nothing, so nothing may be committed.
func (l *Ledgers) Err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *Ledgers) note(err error) {
	if err != nil {
		l.failure.CompareAndSwap(nil, &err)
	}
}

// Of returns the ledger of one generation of a stream. Its keys are STREAM/GENERATION/ID.
func (l *Ledgers) Of(stream string, generation int) Ledger {
	return Ledger{all: l, prefix: stream + "/" + strconv.Itoa(generation) + "/"}
}

// Generations lists those of a stream that have entries.
func (l *Ledgers) Generations(stream string) (generations []int) {
	prefix := stream + "/"
	for from := []byte(prefix); from != nil; {
		var next []byte
		l.note(l.copy.Scan(from, pastPrefix(prefix), func(key, _ []byte) bool {
			number, _, _ := bytes.Cut(key[len(prefix):], []byte("/"))
			if generation, err := strconv.Atoi(string(number)); err == nil && strconv.Itoa(generation) == string(number) {
				generations = append(generations, generation)
			}
			next = pastPrefix(prefix + string(number) + "/")
			return false
		}))
		from = next
	}
	return generations
}

// pastPrefix returns the first key after all that begin with a prefix, which ends in a slash.
func pastPrefix(prefix string) []byte { return append([]byte(prefix[:len(prefix)-1]), '/'+1) }

// Apply changes the local copy, once the changes are committed. Calls must come in the order of the commits.
func (l *Ledgers) Apply(c *Changes) {
	if len(c.Records) > 0 {
		l.note(l.copy.Apply(c.Records, c.local))
	}
}

// Ledger is a read-only view of one stream's entries.
type Ledger struct {
	all    *Ledgers
	prefix string
}

// Get returns a row's entry, or nil.
func (l Ledger) Get(id string) (entry *Entry) {
	l.all.note(l.all.copy.Get([]byte(l.prefix+id), func(value []byte) { entry = new(parseLocal(value)) }))
	return entry
}

// Scan visits the entries from one id up to another, in the order of their bytes. An empty until is open.
// The id and the entry are valid only during the visit.
func (l Ledger) Scan(from, until string, visit func(id []byte, entry *Entry) (more bool)) {
	end := []byte(l.prefix + until)
	if until == "" {
		end = pastPrefix(l.prefix)
	}
	var entry Entry
	l.all.note(l.all.copy.Scan([]byte(l.prefix+from), end, func(key, value []byte) bool {
		entry = parseLocal(value)
		return visit(key[len(l.prefix):], &entry)
	}))
}

// IDs returns up to limit ids of a Scan whose entries are wanted.
func (l Ledger) IDs(from, until string, limit int, wanted func(id []byte, entry *Entry) bool) (ids []string) {
	l.Scan(from, until, func(id []byte, entry *Entry) bool {
		if wanted(id, entry) {
			ids = append(ids, string(id))
		}
		return len(ids) < limit
	})
	return ids
}

// After returns the first id that a Scan can visit after the given one.
func After(id string) string { return id + "\x00" }

// Recount sets a cursor's totals from the ledger itself.
func (l Ledger) Recount(c *Cursor) {
	c.Totals = Totals{}
	l.Scan("", "", func(_ []byte, entry *Entry) bool {
		c.Tally(entry, 1)
		return true
	})
}

// Changes is one transaction's writes to the ledger topic.
type Changes struct {
	Records []*kgo.Record
	local   [][]byte
}

// Set writes a row's entry, or with nil removes it.
func (c *Changes) Set(l Ledger, id string, entry *Entry) {
	// One allocation holds the key and both forms of the value.
	text := append(append(make([]byte, 0, len(l.prefix)+len(id)+128), l.prefix...), id...)
	record := &kgo.Record{Topic: l.all.topic, Partition: l.all.partition, Key: text}
	var local []byte
	if entry != nil {
		record.Value = entry.appendStored(text[len(text):])
		local = entry.appendLocal(record.Value[len(record.Value):])
	}
	c.Records, c.local = append(c.Records, record), append(c.local, local)
}
