package stream

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/producer"
)

// No audit row records that an attachment was removed. A count notices it, a search marks the file, and the guard releases its delete.

// markGone leaves to the guard the files that a whole listing of a row lacks, and takes back those that it has.
func (f *follower) markGone(w *relatedWriter, parent string, files rowFiles) {
	marked := map[string]bool{}
	if len(files.known) > 0 {
		f.ledger.EachGone(parent, func(gone cursor.Gone) bool {
			marked[gone.ID] = true
			return true
		})
	}
	for id := range files.known {
		if gone := !files.listed[id]; gone != marked[id] {
			f.ledger.SetGone(&w.changes, cursor.Gone{Parent: parent, ID: id}, gone)
		}
	}
}

// deleteFilesOf deletes the files of a row that the topic no longer holds.
func (r *recordRead) deleteFilesOf(w *relatedWriter, row *parentRow) error {
	for _, id := range slices.Sorted(maps.Keys(row.files.known)) {
		if err := r.deleteFile(w, cursor.Gone{Parent: row.ID, ID: id}, row.files.known[id], producer.ReasonParent); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) deleteFile(w *relatedWriter, gone cursor.Gone, file cursor.File, reason string) error {
	f.ledger.SetFile(&w.changes, gone.Parent, gone.ID, nil)
	f.ledger.SetGone(&w.changes, gone, false)
	w.note(func(r *cursor.Related) {
		r.Files.Published--
		if file.Failed {
			r.Files.Failed--
		}
	})
	if !file.Done && file.Chunks == 0 {
		return nil // no consumer has any of it
	}
	change := w.newRecord(config.Delete)
	change.Reason = reason
	return f.plan.AddDelete(w.out, gone.ID, producer.Parent{ID: gone.Parent, Table: file.Table, Key: file.Key}, change)
}

// fileCount notices that there are fewer attachments from before the last count than that one found.
// It runs beside the loop, as the count of rows does.
type fileCount struct {
	*follower
	// small counts share the batch of the polls.
	small   bool
	began   time.Time
	request *glance[fileCounts]
}

// fileCounts are those of the files from before the last count, and from before this one.
type fileCounts struct{ earlier, all fileSums }

// fileSums has the bytes because a file that commits late would make up for a removed one in the count alone.
type fileSums struct{ files, bytes int64 }

func (c *fileCount) Next(ctx context.Context, v view) (*batch, error) {
	was := c.place(v.cursor).Files
	if c.request == nil {
		c.began = v.now()
		p, began, batched := c.plan, c.began, c.small && v.batchReads
		c.request = startGlance(ctx, v, func(ctx context.Context) (fileCounts, error) {
			return countFiles(ctx, v.client, p, was.CountedBefore, began, batched)
		})
	}
	if !c.request.ended() {
		return nil, nil
	}
	counts, err := c.request.result, c.request.err
	c.request = nil
	if err != nil && !problem.IsFatal(err) && !errors.Is(err, transport.ErrBadReply) {
		return nil, err
	}
	// A zero may be the instance's way of denying a condition. Files whose deletes are held may have come back.
	suspect := err != nil || counts.all.files == 0 || was.CountedBefore.IsZero() || counts.earlier != fileSums{was.Counted, was.CountedBytes} || was.Held > 0
	return c.newBatch(v, true, func(w *relatedWriter) {
		w.note(func(r *cursor.Related) {
			r.Files.Counted, r.Files.CountedBytes, r.Files.CountedBefore = counts.all.files, counts.all.bytes, c.began
			r.Files.SearchOwed = r.Files.SearchOwed || suspect && r.Files.Published > 0
		})
		w.batch.storeCursor = w.loop.Once
	}), nil
}

func (*fileCount) Committed(*batch) {}

// countFiles gives zeros for a hierarchy that no condition can name.
func countFiles(ctx context.Context, client *servicenow.Client, p *related.Plan, earlier, now time.Time, batched bool) (counts fileCounts, err error) {
	var both errgroup.Group
	count := func(before time.Time, into *fileSums) {
		if p.Owned().IsZero() || before.IsZero() {
			return
		}
		both.Go(func() (err error) {
			where := query.And(p.Owned(), query.Where("sys_created_on", "<", query.Time(before)))
			into.files, into.bytes, err = client.CountEdits(ctx, servicenow.Source{Table: p.Table, CountField: "size_bytes"}, where, batched)
			return err
		})
	}
	count(earlier, &counts.earlier)
	count(now, &counts.all)
	err = both.Wait()
	return counts, err
}

// fileSearch lists the attachments of the rows that have published any, to find those that were removed.
type fileSearch struct{ *follower }

func (s fileSearch) Next(ctx context.Context, v view) (*batch, error) {
	from := s.place(v.cursor).Files.SearchFrom
	ids, _ := firstChunk(s.ledger.ParentsWithFiles(from, parentsPerStep))
	next := ""
	if len(ids) > 0 {
		next = cursor.AfterFilesOf(ids[len(ids)-1])
	}
	compare, err := s.compareRecords(ctx, v, ids, false)
	if err != nil {
		return nil, err
	}
	return s.newBatch(v, next == "", func(w *relatedWriter) {
		compare(w)
		// A count that asks for a search while one is under way gets another.
		w.store(func(r *cursor.Related) {
			r.Files.SearchFrom, r.Files.SearchOwed = next, r.Files.SearchOwed && from != ""
		})
	}), nil
}

func (fileSearch) Committed(*batch) {}

// fileRelease publishes the deletes that the guard has let through, each once a read by id has not found the file on its row.
type fileRelease struct {
	*follower
	// left counts the marked files that the guard has looked at, and taken those in the batch in hand.
	left, taken int
	held        bool
}

func (r *fileRelease) Next(ctx context.Context, v view) (*batch, error) {
	var marked []cursor.Gone
	var ids []string
	r.ledger.EachGone("", func(gone cursor.Gone) bool {
		marked, ids = append(marked, gone), append(ids, gone.ID)
		return len(marked) < min(r.left, parentsPerStep)
	})
	if r.held || len(marked) == 0 || r.left <= 0 {
		return r.newBatch(v, true, func(w *relatedWriter) {
			w.store(func(place *cursor.Related) {
				place.Files.Held = 0
				if r.held {
					place.Files.Held = int64(r.left)
				}
			})
		}), nil
	}
	parents := map[string]string{}
	err := r.lists.EachByID(ctx, servicenow.Scan{Select: r.plan.Listing}, ids, func(page *servicenow.Page) error {
		for _, row := range page.Rows {
			parents[row.ID()] = row.Get(r.plan.Link)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	found, err := r.lists.Locate(ctx, r.plan.Listing, slices.DeleteFunc(ids, func(id string) bool { return parents[id] != "" }), false)
	if err != nil {
		return nil, err
	}
	r.taken = len(marked)
	b := v.newBatch(relatedPolicy)
	b.related = &relatedBatch{follower: r.follower, origin: producer.Reconcile, write: func(_ context.Context, w *relatedWriter) error {
		for _, gone := range marked {
			file, known := r.ledger.Files(gone.Parent)[gone.ID]
			moved := parents[gone.ID] != "" && !strings.EqualFold(parents[gone.ID], gone.Parent)
			if !known || !moved && !slices.Contains(found.Gone, gone.ID) {
				r.ledger.SetGone(&w.changes, gone, false)
			} else if err := r.deleteFile(w, gone, file, producer.ReasonAbsent); err != nil {
				return err
			}
		}
		return nil
	}}
	return b, nil
}

func (r *fileRelease) Committed(*batch) { r.left -= r.taken }
