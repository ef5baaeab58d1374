// Package store keeps the local copy of one partition of a compacted topic.
package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/tidwall/btree"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
)

// ErrDamaged means that the copy can no longer be used. The next Open rebuilds it.
var ErrDamaged = errors.New("the local copy is damaged")

// Options say what to copy, and where to.
type Options struct {
	Dir       string
	Cluster   *kafka.Cluster
	Topic     string
	Partition int32
	Convert   func(dst, value []byte) []byte
	Version   int
	Log       *slog.Logger
}

// Store is the copy of one partition.
type Store struct {
	topicID string
	mu      sync.RWMutex
	entries btree.Map[string, []byte]
}

// Open reads the partition to its end. The caller has fenced the last writer.
func Open(ctx context.Context, opts Options) (*Store, error) {
	id, err := opts.Cluster.TopicID(ctx, opts.Topic)
	if err != nil {
		return nil, err
	}
	s := &Store{topicID: id}
	err = opts.Cluster.Replay(ctx, opts.Topic, map[int32]int64{opts.Partition: 0}, kafka.Latest, func(r *kgo.Record) error {
		if r.Value == nil {
			s.entries.Delete(string(r.Key))
		} else {
			s.entries.Set(string(r.Key), opts.Convert(nil, r.Value))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// TopicID returns the id of the topic that was copied.
func (s *Store) TopicID() string { return s.topicID }

// Get visits a key's value, if it has one.
func (s *Store) Get(key []byte, visit func(value []byte)) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if value, ok := s.entries.Get(string(key)); ok {
		visit(value)
	}
	return nil
}

// Scan visits the keys from from up to but not including until, in byte order.
func (s *Store) Scan(from, until []byte, visit func(key, value []byte) (more bool)) error {
	s.mu.Lock()
	entries := s.entries.Copy()
	s.mu.Unlock()
	entries.Ascend(string(from), func(key string, value []byte) bool {
		return (until == nil || key < string(until)) && visit([]byte(key), value)
	})
	return nil
}

// Apply takes in committed records, with the local form of each.
func (s *Store) Apply(records []*kgo.Record, local [][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, r := range records {
		if local[i] == nil {
			s.entries.Delete(string(r.Key))
		} else {
			s.entries.Set(string(r.Key), append([]byte{}, local[i]...))
		}
	}
	return nil
}

// Close releases the copy.
func (s *Store) Close() {}
