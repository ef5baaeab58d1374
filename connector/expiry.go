package connector

import (
	"context"

	"github.com/nowstream/nowstream/cursor"
)

// expiryBatch bounds the tombstones in one transaction.
const expiryBatch = 10000

// expiry removes the ledger entries that no pass can ask for again, from memory and from the topic.
type expiry struct {
	*stream
	// owed is set when the settled time has moved.
	owed bool
}

type expiredEntries struct {
	from       *cursor.Ledger
	generation int
	ids        []string
}

func (e *expiry) step(context.Context) (*read, error) {
	for generation, ledger := range e.retired {
		if r := e.expire(ledger, generation, func(cursor.Entry) bool { return true }); r != nil {
			return r, nil
		}
		delete(e.retired, generation)
	}
	// During a backfill any entry may yet have to outrank a prefetched page.
	if !e.owed || e.cursor.Backfill != nil {
		return nil, nil
	}
	r := e.expire(e.ledger, e.cursor.Generation, func(entry cursor.Entry) bool {
		return entry.Kept.Before(e.cursor.Settled) && (entry.Deleted || !e.cursor.FullLedger)
	})
	e.owed = r != nil
	return r, nil
}

func (e *expiry) expire(ledger *cursor.Ledger, generation int, expired func(cursor.Entry) bool) *read {
	var ids []string
	for id := range ledger.All(expired) {
		if ids = append(ids, id); len(ids) == expiryBatch {
			break
		}
	}
	if len(ids) == 0 {
		return nil
	}
	r := e.newRead(passUpkeep)
	r.expired = expiredEntries{ledger, generation, ids}
	return r
}
