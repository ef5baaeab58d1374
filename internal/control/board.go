// Package control reads and writes the offsets topic, through which workers and commands tell each other everything.
package control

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
	"github.com/nowstream/nowstream/internal/stored"
)

// Kind is the first part of a record's key, kind/name.
type Kind string

// The kinds of record. Each lives in the partition of its stream or share.
const (
	KindCursor     Kind = "cursor"     // cursor/STREAM, written by the owner alone
	KindColumns    Kind = "columns"    // columns/STREAM, written by the owner alone
	KindRequest    Kind = "request"    // request/STREAM/ID, removed by the owner as it carries it out
	KindTarget     Kind = "target"     // target/STREAM: paused or stopped
	KindDefinition Kind = "definition" // definition/STREAM: a stream made over the API
	KindStatus     Kind = "status"     // status/PARTITION
	kindLayout     Kind = "layout"     // layout/state: the partition count that the records were placed by
)

// Board is the newest committed value of every key in the offsets topic. It is safe for concurrent use.
type Board struct {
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

// NewBoard returns an empty board. Sync fills it.
func NewBoard(cluster *kafka.Cluster, state kafka.State) *Board {
	b := &Board{cluster: cluster, State: state, records: map[Kind]map[string]entry{}}
	b.follower = cluster.Follow(state.Offsets, state.Partitions, b.apply)
	return b
}

// Partition returns the partition of both state topics that a stream or share belongs to.
func (b *Board) Partition(name string) int32 {
	hash := fnv.New32a()
	hash.Write([]byte(name))
	return int32(hash.Sum32() % uint32(b.Partitions))
}

// Sync reads what has been committed since the last call. It does not wait for open transactions.
func (b *Board) Sync(ctx context.Context) error {
	partitions := make([]int32, b.Partitions)
	for i := range partitions {
		partitions[i] = int32(i)
	}
	return b.follower.CatchUp(ctx, partitions, kafka.Stable)
}

// Settle reads one partition to its very end. An owner calls it after fencing, since the newest cursor
// may lie behind someone else's open transaction.
func (b *Board) Settle(ctx context.Context, partition int32) error {
	return b.follower.CatchUp(ctx, []int32{partition}, kafka.Latest)
}

func (b *Board) apply(record *kgo.Record) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	prefix, name, _ := strings.Cut(string(record.Key), "/")
	kind := Kind(prefix)
	if record.Value == nil {
		delete(b.records[kind], name)
		return nil
	}
	if b.records[kind] == nil {
		b.records[kind] = map[string]entry{}
	}
	b.records[kind][name] = entry{name, slices.Clone(record.Value), record.Offset}
	return nil
}

// Value returns the newest value of a key, or nil.
func (b *Board) Value(kind Kind, name string) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.records[kind][name].value
}

// Names lists the keys of a kind, sorted.
func (b *Board) Names(kind Kind) []string {
	var names []string
	for _, e := range b.entries(kind) {
		names = append(names, e.name)
	}
	slices.Sort(names)
	return names
}

// entries returns a kind's records, those of one partition in the order in which they were written.
func (b *Board) entries(kind Kind) []entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	entries := make([]entry, 0, len(b.records[kind]))
	for _, e := range b.records[kind] {
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(x, y entry) int { return cmp.Compare(x.offset, y.offset) })
	return entries
}

// Record makes the record of a key, for a transaction or for Put. A nil value removes the key.
// Whatever precedes the name's first slash decides the partition.
func (b *Board) Record(kind Kind, name string, value []byte) *kgo.Record {
	owner, _, _ := strings.Cut(name, "/")
	return &kgo.Record{Topic: b.Offsets, Partition: b.Partition(owner), Key: []byte(string(kind) + "/" + name), Value: value}
}

// put writes records outside any transaction, and reads them back.
func (b *Board) put(ctx context.Context, records ...*kgo.Record) error {
	if err := b.cluster.Put(ctx, records...); err != nil {
		return fmt.Errorf("write to %s: %w", b.Offsets, err)
	}
	return b.Sync(ctx)
}

// Unusable explains stored state that cannot be read.
func Unusable(what, stream string, err error) error {
	p := problem.Stopf("cannot use the stored %s of %s: %w", what, stream, err)
	if errors.Is(err, stored.ErrNewer) {
		return p.Remedyf("upgrade this worker, or start afresh with `nowstream offsets reset %s`", stream)
	}
	return p.Remedyf("start afresh with `nowstream offsets reset %s`", stream)
}
