package cursor

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/kafka"
)

// DeadLetterIDs returns, sorted, the rows of a stream that have had a dead letter and are still not published.
// It reads the ledger topic, since the dead-letter topic expires and never learns that a row was mended.
func (s *OffsetStore) DeadLetterIDs(ctx context.Context, stream string, c Cursor) ([]string, error) {
	if c.Totals.DeadLetters == 0 {
		return nil, nil
	}
	return s.ledgerKeys(ctx, stream, stream+"/"+strconv.Itoa(c.Generation)+"/", func(_ string, value []byte) bool {
		return new(parseEntry(value)).HasDeadLetter()
	})
}

// RelatedDeadLetterIDs is DeadLetterIDs for one kind of related record.
func (s *OffsetStore) RelatedDeadLetterIDs(ctx context.Context, stream, kind string, place Related) ([]string, error) {
	if place.DeadLetters() == 0 {
		return nil, nil
	}
	keys, err := s.ledgerKeys(ctx, stream, stream+":"+kind+"/"+strconv.Itoa(place.Generation)+"/", func(key string, value []byte) bool {
		return strings.HasPrefix(key, "failed/") || strings.HasPrefix(key, "file/") && parseRelated[File](value).Failed
	})
	for i, key := range keys {
		section, id, _ := strings.Cut(key, "/")
		if section == "file" {
			_, id = cutParent(id)
		}
		keys[i] = id
	}
	return keys, err
}

// ledgerKeys returns, sorted and without the prefix, the keys whose last value is wanted.
func (s *OffsetStore) ledgerKeys(ctx context.Context, stream, prefix string, wanted func(key string, value []byte) bool) ([]string, error) {
	keys := map[string]bool{}
	err := s.cluster.Replay(ctx, s.Ledger, map[int32]int64{s.Partition(stream): 0}, kafka.Latest, func(record *kgo.Record) error {
		key, own := strings.CutPrefix(string(record.Key), prefix)
		switch {
		case !own:
		case record.Value != nil && wanted(key, record.Value):
			keys[key] = true
		default:
			delete(keys, key)
		}
		return nil
	})
	return slices.Sorted(maps.Keys(keys)), err
}

// DeadLetters counts the records of the kind that have had a dead letter and are still not published.
func (r Related) DeadLetters() int64 { return r.Failed + r.Files.Failed }

// HasDeadLetter reports whether the row's present version could not be published.
func (e *Entry) HasDeadLetter() bool { return e.Unreadable || e.Rejected }
