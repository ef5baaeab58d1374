package stream

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/producer"
)

// relatedRebuild fills a new ledger of related records with what their topic already holds, so that none is repeated.
type relatedRebuild struct {
	*follower
	loop       *loop
	neighbours []config.Stream
	parents    map[string]*cursor.ParentState
	changes    cursor.Changes
	pending    int
}

func (l *loop) rebuildRelated(ctx context.Context, f *follower, place *cursor.Related) error {
	r := &relatedRebuild{follower: f, loop: l, neighbours: l.Task.Neighbours(), parents: map[string]*cursor.ParentState{}}
	var commitErr error
	err := l.Cluster.ReadTopic(ctx, place.Topic.Name, func(record *kgo.Record) error {
		r.add(record)
		if r.pending >= entriesPerRebuildBatch {
			commitErr = r.flush(ctx)
		}
		return commitErr
	})
	switch {
	case commitErr != nil:
		return commitErr
	case problem.IsFatal(err):
		l.Status.Warn(problem.Warnf("records that %s already holds may be repeated: %v", place.Topic.Name, err))
	case err != nil:
		return err
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	place.Files.Published = f.ledger.CountFiles()
	return nil
}

func (r *relatedRebuild) add(record *kgo.Record) {
	m := producer.ReadHeaders(record)
	parent, ids := producer.ReadRelated(record)
	table := r.loop.plan.Table
	foreign := m.Instance != r.loop.ServiceNow.InstanceID() || m.Origin == producer.Share ||
		parent.Table != table.Name && !slices.Contains(table.Descendants, parent.Table) ||
		slices.ContainsFunc(r.neighbours, func(s config.Stream) bool { return s.Name == m.Stream })
	if parent.ID == "" || foreign {
		return
	}
	r.pending++
	if r.kind == config.WithAttachments {
		// A file that lacks its end is published afresh.
		if m.Action != config.Delete && related.IsLastChunk(record.Value) {
			r.ledger.SetFile(&r.changes, parent.ID, m.ID, &cursor.File{Done: true, Key: parent.Key, Table: parent.Table})
		} else if m.Action == config.Delete {
			r.ledger.SetFile(&r.changes, parent.ID, m.ID, nil)
		}
		return
	}
	row := r.parents[parent.ID]
	if row == nil {
		row = r.ledger.Parent(parent.ID)
		r.parents[parent.ID] = row
	}
	at, count, _ := producer.ParseVersion(m.Version)
	// Older records have expired from the topic, and must not follow newer ones.
	if !row.HasSeenAny() || at.Before(row.Expired) {
		row.Expired = at
	}
	if r.kind == config.WithJournal {
		ids = []string{m.ID}
	} else {
		row.Count = max(row.Count, count)
	}
	for _, id := range ids {
		row.See(id)
	}
}

func (r *relatedRebuild) flush(ctx context.Context) error {
	for _, row := range r.parents {
		row.Save(&r.changes)
	}
	changes := r.changes
	r.changes, r.pending = cursor.Changes{}, 0
	clear(r.parents)
	if len(changes.Records) == 0 {
		return nil
	}
	return r.loop.Task.Commit(ctx, producer.Batch{Ledger: changes.Records}, &changes)
}

// relatedCleanup removes the ledger of an earlier generation.
type relatedCleanup struct {
	*follower
	earlier cursor.RelatedLedger
}

func (c relatedCleanup) Next(_ context.Context, v view) (*batch, error) {
	return c.newBatch(v, c.earlier.IsEmpty(), func(w *relatedWriter) { c.earlier.Clear(&w.changes, tombstonesPerBatch) }), nil
}

func (relatedCleanup) Committed(*batch) {}
