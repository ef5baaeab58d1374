package cursor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
)

// Kind is the first part of a record's key, kind/name.
type Kind string

// The kinds of record. Each lives in the partition of its stream or share.
const (
	KindCursor      Kind = "cursor"      // cursor/STREAM, written by the owner alone
	KindColumns     Kind = "columns"     // columns/STREAM, of format 1, removed by its migration
	KindDifferences Kind = "differences" // differences/STREAM: the known differences, written by the owner alone
	KindRequest     Kind = "request"     // request/STREAM/ID, removed by the owner as it carries it out
	KindResync      Kind = "resync"      // resync/STREAM: the progress or result of the last resync, written by the owner alone
	KindTarget      Kind = "target"      // target/STREAM: paused or stopped
	KindDefinition  Kind = "definition"  // definition/STREAM: a stream made over the API
	KindStatus      Kind = "status"      // status/PARTITION
	kindLayout      Kind = "layout"      // layout/state: the partition count that the records were placed by
)

// OffsetStore is the newest committed value of every key in the offsets topic. It is safe for concurrent use.
type OffsetStore struct {
	cluster *kafka.Cluster
	kafka.State

	follower *kafka.Follower

	mu      sync.Mutex
	records map[Kind]map[string]entry
}

type entry struct {
	name   string
	value  []byte
	offset int64
}

// newOffsetStore returns an empty offset store. Sync fills it.
func newOffsetStore(cluster *kafka.Cluster, state kafka.State) *OffsetStore {
	s := &OffsetStore{cluster: cluster, State: state, records: map[Kind]map[string]entry{}}
	s.follower = cluster.Follow(state.Offsets, state.Partitions, s.apply)
	return s
}

// Partition returns the partition of both state topics that a stream or share belongs to.
func (s *OffsetStore) Partition(name string) int32 {
	hash := fnv.New32a()
	hash.Write([]byte(name))
	return int32(hash.Sum32() % uint32(s.Partitions))
}

// Sync reads what has been committed since the last call. It does not wait for open transactions.
func (s *OffsetStore) Sync(ctx context.Context) error {
	partitions := make([]int32, s.Partitions)
	for i := range partitions {
		partitions[i] = int32(i)
	}
	return s.follower.CatchUp(ctx, partitions, kafka.Stable)
}

// ReadToEnd reads one partition to its very end. An owner calls it after fencing, since the newest cursor
// may lie behind someone else's open transaction.
func (s *OffsetStore) ReadToEnd(ctx context.Context, partition int32) error {
	return s.follower.CatchUp(ctx, []int32{partition}, kafka.Latest)
}

func (s *OffsetStore) apply(record *kgo.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	prefix, name, _ := strings.Cut(string(record.Key), "/")
	kind := Kind(prefix)
	if record.Value == nil {
		delete(s.records[kind], name)
		return nil
	}
	if s.records[kind] == nil {
		s.records[kind] = map[string]entry{}
	}
	s.records[kind][name] = entry{name, slices.Clone(record.Value), record.Offset}
	return nil
}

// Value returns the newest value of a key, or nil.
func (s *OffsetStore) Value(kind Kind, name string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records[kind][name].value
}

// Names lists the keys of a kind, sorted.
func (s *OffsetStore) Names(kind Kind) []string {
	var names []string
	for _, e := range s.entries(kind) {
		names = append(names, e.name)
	}
	slices.Sort(names)
	return names
}

// entries returns a kind's records, those of one partition in the order in which they were written.
func (s *OffsetStore) entries(kind Kind) []entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries := make([]entry, 0, len(s.records[kind]))
	for _, e := range s.records[kind] {
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(x, y entry) int { return cmp.Compare(x.offset, y.offset) })
	return entries
}

// Record makes the record of a key, for a transaction or for Put. A nil value removes the key.
// Whatever precedes the name's first slash decides the partition.
func (s *OffsetStore) Record(kind Kind, name string, value []byte) *kgo.Record {
	owner, _, _ := strings.Cut(name, "/")
	return &kgo.Record{Topic: s.Offsets, Partition: s.Partition(owner), Key: []byte(string(kind) + "/" + name), Value: value}
}

// put writes records outside any transaction, and reads them back.
func (s *OffsetStore) put(ctx context.Context, records ...*kgo.Record) error {
	if err := s.cluster.Put(ctx, records...); err != nil {
		return fmt.Errorf("write to %s: %w", s.Offsets, err)
	}
	return s.Sync(ctx)
}

// Unusable explains stored state that cannot be read.
func Unusable(what, stream string, err error) error {
	p := problem.Stopf("cannot use the stored %s of %s: %w", what, stream, err)
	if errors.Is(err, ErrNewer) {
		return p.Remedyf("upgrade this worker, or start afresh with `nowstream offsets reset %s`", stream)
	}
	return p.Remedyf("start afresh with `nowstream offsets reset %s`", stream)
}
