package stream

import (
	"context"

	"github.com/nowstream/nowstream/cursor"
)

// expiryBatch bounds the tombstones in one transaction.
const expiryBatch = 10000

// expiry removes the ledger entries that no pass can ask for again.
type expiry struct {
	// retired holds the ledgers of earlier generations, all of whose entries go.
	retired map[int]ledgerReader
}

type expiredEntries struct {
	generation int
	ids        []string
}

func (e *expiry) Next(_ context.Context, v view) (*batch, error) {
	b := v.newBatch(policy{})
	for generation, ledger := range e.retired {
		b.expired = expiredEntries{generation, firstIDs(ledger, func(cursor.Entry) bool { return true })}
		if len(b.expired.ids) > 0 {
			return b, nil
		}
	}
	// During a backfill every entry is kept, since it shows that a prefetched copy of its row is out of date.
	if v.cursor.Backfill == nil {
		b.expired = expiredEntries{v.cursor.Generation, firstIDs(v.ledger, func(entry cursor.Entry) bool {
			return entry.Kept.Before(v.cursor.Settled) && (entry.Deleted || !v.cursor.FullLedger)
		})}
	}
	b.last = len(b.expired.ids) < expiryBatch
	return b, nil
}

func (*expiry) Committed(*batch) {}

func firstIDs(ledger ledgerReader, wanted func(cursor.Entry) bool) (ids []string) {
	for id := range ledger.All(wanted) {
		ids = append(ids, id)
		if len(ids) == expiryBatch {
			break
		}
	}
	return ids
}
