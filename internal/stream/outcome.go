package stream

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

// storeOutcome has a transaction store what its reconcile or resync published, so that the figures outlast the worker.
func (l *loop) storeOutcome(t *transaction) []*kgo.Record {
	counts, resync := t.out.Tally.Counts, t.batch.resync
	if t.batch.policy.origin == producer.Reconcile {
		t.cursor.Repaired = t.cursor.Repaired.Plus(status.Repairs{Missing: counts.Inserts, Stale: counts.Updates, Extra: counts.Deletes}, 1)
	}
	if resync == nil {
		return nil
	}
	resync.Published += counts.Inserts + counts.Updates
	resync.DeadLetters += counts.DeadLetters
	return []*kgo.Record{l.State.resyncRecord(*resync)}
}

func (s *State) resyncRecord(resync status.Resync) *kgo.Record {
	return s.offsets.Record(cursor.KindResync, s.name, cursor.Marshal(resync))
}

// CancelResync returns the record that says that a request's resync was cancelled. The stream must not be running,
// and the session must end if the record is not committed.
func (s *State) CancelResync(request cursor.Request) []*kgo.Record {
	// One that is dropped from the queue must not wipe out the progress of another.
	if s.resync.Open() && s.resync.ID != request.ResyncID() {
		return nil
	}
	s.resync = request.Progress(s.resync)
	s.resync.State, s.resync.Ended = status.ResyncCancelled, time.Now().UTC()
	return []*kgo.Record{s.resyncRecord(s.resync)}
}
