package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
)

// longLoad is the number of offsets from which a load waits for its turn, and is logged.
const longLoad = 1000

// stale says why a copy cannot be brought up to date.
type stale string

func (s stale) Error() string { return string(s) }

const errOtherLog = stale("the topic no longer has its last record")

// diskError is a failure to make a new copy.
type diskError struct{ error }

func (e diskError) Unwrap() error { return e.error }

// loader is one call of Open.
type loader struct {
	Options
	topicID    string
	identity   uint64
	start, end int64
	folder     folder // "" for a copy in memory
}

// Open returns the copy of a partition, read to its end. The caller has fenced the last writer.
func Open(ctx context.Context, opts Options) (*Store, error) {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler)).With("topic", opts.Topic, "partition", opts.Partition)
	l := &loader{Options: opts}
	clusterID, err := l.Cluster.ID(ctx)
	if err != nil {
		return nil, err
	}
	l.topicID, err = l.Cluster.TopicID(ctx, l.Topic)
	if err != nil {
		return nil, err
	}
	l.start, l.end, err = l.Cluster.Bounds(ctx, l.Topic, l.Partition)
	if err != nil {
		return nil, err
	}
	l.identity = xxhash.Sum64(fmt.Appendf(nil, "%q %q %q %d %d %d", clusterID, l.Topic, l.topicID, l.Partition, l.Version, format))

	l.folder, err = folderOf(opts, clusterID)
	if err == nil {
		l.folder.sweep()
		var s *Store
		s, err = l.openOnDisk(ctx)
		if _, failed := errors.AsType[diskError](err); !failed {
			return s, err
		}
	}
	if l.Dir != "" {
		return nil, problem.Stopf("cannot keep a copy of topic %s in state_dir %s: %w", l.Topic, l.Dir, err).
			Remedyf("make that folder writable by this user and see that its disk has room, or set state_dir to another")
	}
	if l.end-l.start >= longLoad {
		l.Log.Warn("keeping the local copy in memory, which grows with the tables; set state_dir to a writable folder", "cause", err)
	}
	l.folder = ""
	return l.build(ctx, new(memory))
}

func (l *loader) openOnDisk(ctx context.Context) (*Store, error) {
	// The second round has a new file, unless another worker has just left one.
	for range 3 {
		f, err := l.folder.open(l.Partition)
		if err != nil {
			return nil, diskError{err}
		}
		at, isNew, err := readCheckpoint(f)
		if err == nil && isNew {
			s, err := l.build(ctx, f)
			if errors.Is(err, errDamaged) {
				err = diskError{err}
			}
			return s, err
		}
		s := &Store{topicID: l.topicID, backend: f, at: at}
		if err != nil {
			err = stale("it is damaged or was left unfinished")
		} else if err = l.resume(ctx, s, f); err == nil {
			return s, nil
		}
		_, isStale := errors.AsType[stale](err)
		unusable := isStale || errors.Is(err, errDamaged)
		if s.abandon(!unusable); !unusable {
			return nil, err
		}
		l.Log.Info("rebuilding the local copy", "cause", err)
	}
	return nil, diskError{errors.New("an outdated copy cannot be deleted")}
}

// resume brings an existing copy up to date, or says why it is stale.
func (l *loader) resume(ctx context.Context, s *Store, f *file) error {
	switch at := s.at; {
	case at.Identity != l.identity:
		return stale("it is of another topic or version")
	case !at.Synced && (at.Boot == 0 || at.Boot != thisBoot()):
		return stale("the system may have stopped before it was on the disk")
	case at.Start != l.start:
		return stale("the topic has lost its first records")
	case at.Last.Offset >= l.end:
		return errOtherLog
	case at.Synced: // which it must cease to be, on the disk, before anything else is written
		s.at.Synced, s.at.Boot = false, thisBoot()
		if err := s.use(func() error { return cmp.Or(f.update(s.at.write), f.handle.Sync()) }); err != nil {
			return err
		}
	}
	if s.at.Last != noMark && l.end > s.at.Next {
		retention, err := l.Cluster.TombstoneRetention(ctx, l.Topic)
		if err != nil {
			return err
		}
		// Half is left for the load itself, and for clocks that differ.
		if age := s.at.age(); age < 0 || age >= retention/2 {
			return stale("it may have missed tombstones that the topic no longer has")
		}
	}
	return l.load(ctx, s)
}

func (l *loader) build(ctx context.Context, b backend) (*Store, error) {
	s := &Store{topicID: l.topicID, backend: b, at: checkpoint{Identity: l.identity, Start: l.start, Last: noMark, Boot: thisBoot()}}
	err := s.update(block{bound: lastBound}.write)
	if err == nil {
		err = l.load(ctx, s)
	}
	if err != nil {
		s.abandon(false)
		return nil, err
	}
	return s, nil
}

// load reads the partition from the copy's last record, which must still be there.
func (l *loader) load(ctx context.Context, s *Store) error {
	at := s.at
	from := max(at.Last.Offset, l.start)
	if l.end-from >= longLoad {
		done, err := awaitTurn(ctx, l.Cluster)
		if err != nil {
			return err
		}
		defer done()
		l.Log.Info("loading the local copy", "offsets", l.end-from)
	}
	began := time.Now()
	changes := &sorter{folder: l.folder, apply: func(changes []entry) error { return s.write(changes, nil) }}
	defer changes.close()

	var last *kgo.Record
	var count int
	local := []byte{}
	next := map[int32]int64{l.Partition: from}
	if from < l.end {
		err := l.Cluster.Replay(ctx, l.Topic, next, kafka.Latest, func(r *kgo.Record) error {
			first := last == nil
			last, count = r, count+1
			if first && at.Last != noMark {
				if !at.Last.matches(r) {
					return errOtherLog
				}
				return nil
			}
			if r.Value == nil {
				return asDamage(changes.add(entry{key: r.Key}))
			}
			local = l.Convert(local[:0], r.Key, r.Value)
			if local == nil {
				local = []byte{}
			}
			return asDamage(changes.add(entry{r.Key, local}))
		})
		if err != nil {
			return err
		}
	}
	if last == nil && at.Last != noMark {
		return errOtherLog
	}
	if count > 1 || count == 1 && at.Last == noMark {
		// Tombstones have been expiring since the copy was last complete or, for an empty one, since the load began.
		since := began
		if at.Last != noMark {
			since = time.UnixMilli(at.Updated)
		}
		if err := l.checkTombstones(ctx, at, since, from, last.Offset, count); err != nil {
			return err
		}
		at.Last = markOf(last)
		if err := changes.finish(ctx.Err); err != nil {
			return cmp.Or(ctx.Err(), asDamage(err))
		}
	}
	at.Next, at.Updated = next[l.Partition], began.UnixMilli()
	return s.write(nil, &at)
}

func asDamage(err error) error {
	if err == nil || errors.Is(err, errDamaged) {
		return err
	}
	return fmt.Errorf("%w: %w", errDamaged, err)
}

// checkTombstones guards against a load so slow that it read a value, and the tombstone was gone before it got
// there. Compaction then removed that value too, so a second read would find fewer records.
func (l *loader) checkTombstones(ctx context.Context, at checkpoint, since time.Time, from, through int64, count int) error {
	retention, err := l.Cluster.TombstoneRetention(ctx, l.Topic)
	took := time.Since(since)
	switch {
	case err != nil || took < retention:
		return err
	case at.Last != noMark:
		return stale("it may have missed tombstones that the topic no longer has")
	}
	err = l.Cluster.Replay(ctx, l.Topic, map[int32]int64{l.Partition: from}, kafka.Latest, func(r *kgo.Record) error {
		if r.Offset <= through {
			count--
		}
		return nil
	})
	if err != nil || count == 0 {
		return err
	}
	// This is no Problem, since the next attempt may fall between two compactions.
	return fmt.Errorf("topic %s was compacted during the %s that it took to read, and keeps tombstones for only %s; if this recurs, %s",
		l.Topic, took.Round(time.Millisecond), retention, l.Cluster.RetentionRemedy(l.Topic))
}
