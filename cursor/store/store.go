// Package store keeps the local copy of one partition of a compacted topic, so that a worker's memory does not
// grow with it. The topic is the only truth: a copy that cannot be shown to match it is rebuilt.
//
// A copy is a bbolt file, which is never synced while in use. It may be deleted at any time.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
)

const (
	// These bound a transaction, and with it the pages that are mapped and copied.
	blocksPerUpdate  = 128
	changesPerUpdate = 8192
	// scanBytes is how much Scan reads at a time.
	scanBytes = 16 << 10
	// A smaller file is cheaper to rebuild after a reboot than to sync at each Close.
	syncBytes = 1 << 20
)

// errDamaged means that the copy can no longer be read or written. The next Open rebuilds it.
var errDamaged = errors.New("the local copy is damaged")

var errClosed = errors.New("the local copy is closed")

// Options say what to copy, and where to.
type Options struct {
	// Dir is state_dir. "" is the user's cache folder, or memory if that cannot be written.
	Dir       string
	Cluster   *kafka.Cluster
	Topic     string
	Partition int32
	// Convert appends the local form of a topic's value to dst. It is never called for a tombstone.
	Convert func(dst, key, value []byte) []byte
	// Version is that of the local form. A copy of another version is rebuilt.
	Version int
	Log     *slog.Logger
}

// Store is the copy of one partition. It is safe for concurrent use, and holds no lock while it calls a visitor.
type Store struct {
	topicID string
	// at is the checkpoint as written. It belongs to Open, and then to the caller of Apply, under mu.
	at checkpoint

	mu      sync.Mutex
	backend backend
	failure error // of every later call
	bound   []byte
}

// TopicID returns the id of the topic that was copied, or "" where brokers have none.
func (s *Store) TopicID() string { return s.topicID }

// use runs one transaction. After a failure the copy is gone.
func (s *Store) use(transact func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.failure
	}
	if err := transact(); err != nil {
		s.failure = fmt.Errorf("%w: %w", errDamaged, err)
		s.backend.close(false)
	}
	return s.failure
}

func (s *Store) view(read func(reader) error) error {
	return s.use(func() error { return s.backend.view(read) })
}

func (s *Store) update(write func(writer) error) error {
	return s.use(func() error { return s.backend.update(write) })
}

// Get visits a key's value, if it has one.
func (s *Store) Get(key []byte, visit func(value []byte)) error {
	var value []byte
	err := s.view(func(r reader) error {
		s.bound = appendBound(s.bound[:0], key)
		b, err := findBlock(r, s.bound)
		for rest := b.entries; len(rest) > 0 && value == nil; {
			var e entry
			e, rest = cutEntry(rest)
			if bytes.Equal(e.key, key) {
				value = bytes.Clone(e.value)
			}
		}
		return err
	})
	if err == nil && value != nil {
		visit(value)
	}
	return err
}

// Scan visits the keys from from up to but not including until, in byte order. A nil until is no limit.
// What visit gets is valid until it returns. A change that is applied meanwhile may or may not be seen.
func (s *Store) Scan(from, until []byte, visit func(key, value []byte) (more bool)) error {
	var entries []byte
	bound := appendBound(nil, from)
	for size, last := 1, false; !last; size = min(2*len(entries)+1, scanBytes) {
		// Blocks can be joined between two reads, so one may begin with keys that have been visited.
		first := slices.Clone(bound[1:])
		entries = entries[:0]
		err := s.view(func(r reader) error {
			for !last && len(entries) < size {
				b, err := findBlock(r, bound)
				if err != nil {
					return err
				}
				entries, bound, last = append(entries, b.entries...), append(append(bound[:0], b.bound...), 0), b.last()
			}
			return nil
		})
		if err != nil {
			return err
		}
		for rest := entries; len(rest) > 0; {
			var e entry
			e, rest = cutEntry(rest)
			if bytes.Compare(e.key, first) < 0 {
				continue
			}
			if until != nil && bytes.Compare(e.key, until) >= 0 || !visit(e.key, e.value) {
				return nil
			}
		}
	}
	return nil
}

// Apply takes in records after their commit, as the producer left them: with their offsets. local[i] is the
// local form of records[i], or nil for a tombstone. Calls come one at a time, in the order of the commits, and
// leave none out: after a commit whose outcome is unknown, Close and Open again.
func (s *Store) Apply(records []*kgo.Record, local [][]byte) error {
	if len(records) == 0 {
		return nil
	}
	changes := make([]entry, len(records))
	last := records[0]
	for i, r := range records {
		changes[i] = (entry{r.Key, local[i]})
		if r.Offset >= last.Offset {
			last = r
		}
	}
	at := s.at
	// The record's time is before its commit, however long the caller was held up after that.
	at.Last, at.Next, at.Updated = markOf(last), last.Offset+1, min(last.Timestamp.UnixMilli(), time.Now().UnixMilli())
	if last.Attrs.IsTransactional() {
		at.Next++ // the commit's marker
	}
	return s.write(lastOfEachKey(changes), &at)
}

// write makes changes that are in order, one for each key, and then records a checkpoint, if it is given one.
// Until then the copy has none, so that a crash leaves nothing half done to be trusted.
func (s *Store) write(changes []entry, at *checkpoint) error {
	for done := false; !done; {
		err := s.update(func(w writer) (err error) {
			rest := changes[:min(len(changes), changesPerUpdate)]
			taken := len(rest)
			for blocks := 0; len(rest) > 0 && blocks < blocksPerUpdate; blocks++ {
				rest, err = mergeBlock(w, rest)
				if err != nil {
					return err
				}
			}
			changes = changes[taken-len(rest):]
			done = len(changes) == 0
			if !done || at == nil {
				return w.delete(checkpointKey)
			}
			s.at = *at
			return at.write(w)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Close releases the copy, and leaves it for the next Open. No Apply may be under way.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return
	}
	keep := true
	if f, onDisk := s.backend.(*file); onDisk && f.size >= syncBytes {
		s.at.Synced = true
		keep = f.handle.Sync() == nil && f.update(s.at.write) == nil && f.handle.Sync() == nil
	}
	s.backend.close(keep)
	s.failure = errClosed
}

// abandon releases a copy that Open could not complete.
func (s *Store) abandon(keep bool) {
	if s.failure == nil {
		s.backend.close(keep)
	}
}
