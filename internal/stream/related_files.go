package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/producer"
)

// downloadTime is after how long a step begins no further file, so that the loop gets back to live changes.
const downloadTime = 2 * time.Second

// rowFiles is what a read finds of one row's attachments.
type rowFiles struct {
	known  map[string]cursor.File
	listed map[string]bool
	// pending is when the newest file that waits for its scan was attached, and newest the same for all files.
	pending, newest time.Time
}

// list notes an attachment, and reports whether it is to be downloaded.
func (r *rowFiles) list(p *related.Plan, record related.Record, unwanted bool) bool {
	r.listed[record.ID()] = true
	file := r.known[record.ID()]
	if unwanted || !p.Owns(record.Row) {
		return false
	}
	r.newest = latest(r.newest, record.Created())
	if file.Done || file.Failed && !file.Retry {
		return false
	}
	_, availability := p.FileOf(record.Row)
	if availability == related.Pending {
		r.pending = latest(r.pending, record.Created(), time.Unix(0, 0))
	}
	return availability == related.Available
}

// writeFiles reports whether the row has files left to download at once.
func (r *recordRead) writeFiles(ctx context.Context, w *relatedWriter, row *parentRow, parent producer.Parent) (more bool, err error) {
	v, broken := w.view, false
	for _, record := range row.records {
		if time.Since(r.started) > downloadTime {
			return true, nil
		}
		err := r.download(ctx, w, row, record, parent)
		if errors.Is(err, transport.ErrBadReply) && !w.loop.Once {
			// The later files wait, to keep their order, and other rows do not.
			v.status.Warn(problem.Warnf("an attachment is tried again: %v", err))
			broken = true
			break
		} else if err != nil {
			return false, err
		}
	}
	if !r.records.Cut.IsZero() && !broken {
		return true, nil
	}
	if r.records.Cut.IsZero() {
		r.markGone(w, row.ID, row.files)
	}
	// The count does not notice the removal of a file that it has not yet counted.
	counted := r.place(w.cursor).Files.CountedBefore
	uncounted := !counted.IsZero() && (!row.files.newest.Before(counted) && r.began.Sub(row.files.newest).Abs() < v.settings.Lookback ||
		len(row.records) > 0 && r.origin == producer.Live)
	switch {
	case !row.files.pending.IsZero():
		row.Next = r.retryAt(v, row.files.pending)
	case broken || uncounted:
		row.Next = r.retryAt(v, time.Time{})
	}
	return false, nil
}

func (r *recordRead) download(ctx context.Context, w *relatedWriter, row *parentRow, record related.Record, parent producer.Parent) error {
	file, _ := r.plan.FileOf(record.Row)
	stored, begun := row.files.known[file.ID]
	if begun {
		parent.Key = stored.Key // all of a file's chunks stay in one partition
	} else {
		w.note(func(r *cursor.Related) { r.Files.Published++ })
	}
	file.FileProgress, stored.Key, stored.Table = stored.FileProgress, parent.Key, parent.Table
	save := func() {
		stored.FileProgress = file.FileProgress
		r.ledger.SetFile(&w.changes, row.ID, file.ID, &stored)
	}
	failure, err := r.plan.Download(ctx, related.Download{
		Client: w.view.client, File: &file, Parent: parent, Change: w.newRecord(config.Insert), MaxBytes: w.loop.Cluster.MaxRecordBytes(r.plan.Stream.Topic),
		Outbox: func() *producer.Outbox { return w.out },
		Added: func(ctx context.Context) error {
			if !w.full() {
				return nil
			}
			save()
			return w.flush(ctx)
		},
	})
	if err == nil {
		failed := failure != ""
		if failed && !stored.Failed {
			w.out.DeadLetter(r.plan.Stream, file.ID, config.Insert, failure)
			w.note(func(r *cursor.Related) { r.Files.Failed++ })
		} else if !failed && stored.Failed {
			w.note(func(r *cursor.Related) { r.Files.Failed-- })
		}
		stored.Done, stored.Failed, stored.Retry = !failed, failed, false
	}
	if stored.Done {
		file.FileProgress = cursor.FileProgress{}
	}
	save()
	if err == nil && w.full() {
		return w.flush(ctx)
	}
	return err
}
