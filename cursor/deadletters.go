package cursor

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
)

// DeadLetterIDs returns, sorted, the rows of a stream that have had a dead letter and are still not published.
// It reads the ledger topic, since the dead-letter topic expires and never learns that a row was mended.
func (s *OffsetStore) DeadLetterIDs(ctx context.Context, stream string, c Cursor) ([]string, error) {
	if c.Totals.DeadLetters == 0 {
		return nil, nil
	}
	prefix, ids := []byte(stream+"/"+strconv.Itoa(c.Generation)+"/"), map[string]bool{}
	err := s.cluster.Replay(ctx, s.Ledger, map[int32]int64{s.Partition(stream): 0}, kafka.Latest, func(record *kgo.Record) error {
		id, own := bytes.CutPrefix(record.Key, prefix)
		switch {
		case !own:
		case record.Value != nil && new(parseEntry(record.Value)).HasDeadLetter():
			ids[string(id)] = true
		default:
			delete(ids, string(id))
		}
		return nil
	})
	return slices.Sorted(maps.Keys(ids)), err
}

// HasDeadLetter reports whether the row's present version could not be published.
func (e *Entry) HasDeadLetter() bool { return e.Unreadable || e.Rejected }
