package share

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
)

// file is an attachment that waits for its download, or the rest of it.
type file struct {
	related.File
	Parent ref `json:"parent"`
}

// recentFiles is how far a since_last run has come among the attachments that are new, which stamp no row.
type recentFiles struct {
	// Asked counts the files that the last run left pending and that have been read again. The listing follows those.
	Asked int      `json:"asked,omitzero"`
	After []string `json:"after,omitempty"`
}

// fileHistory is what the last complete run noted.
type fileHistory struct {
	overlap map[versionHash]bool
	pending []string
}

func fileHash(id string) versionHash { return versionHash(xxhash.Sum64String("attachment\x00" + id)) }

// leftToRecent reports whether a file is published among the recent ones, whether or not its row has changed.
func (h fileHistory) leftToRecent(r *run, row servicenow.Row) bool {
	recent := !row.Time().Before(r.at.Run.Since) && !h.overlap[fileHash(row.ID())]
	return r.at.Tables.Recent != nil && (recent || slices.Contains(h.pending, row.ID()))
}

// noteFile records a file that is on the topic, if the next since_last run will list it again.
func (r *run) noteFile(row servicenow.Row) {
	if r.isBaseline() && !row.Time().Before(r.settled()) {
		r.note.Overlap = binary.BigEndian.AppendUint64(r.note.Overlap, uint64(fileHash(row.ID())))
	}
}

func (x *relatedRecords) attachments() *relation {
	return x.relations[slices.IndexFunc(x.relations, func(rel *relation) bool { return rel.Kind == config.WithAttachments })]
}

func (x *relatedRecords) queueFile(rel *relation, row servicenow.Row, parent ref) {
	r := x.run
	switch f, availability := rel.FileOf(row); availability {
	case related.Available:
		r.at.Tables.Files = append(r.at.Tables.Files, file{f, parent})
		r.noteFile(row)
	case related.Pending:
		r.Status.Warn(problem.Warnf("some attachments still wait for the instance's virus scan, and are left out").
			Remedyf("the next run with since_last has them"))
		if r.isBaseline() {
			r.note.PendingFiles = append(r.note.PendingFiles, f.ID)
		}
	case related.Unavailable:
		r.at.Run.Withheld++
	}
}

// download publishes the rest of the first file. One that is gone, refused or not as listed becomes a dead letter.
func (x *relatedRecords) download(ctx context.Context) error {
	r, rel := x.run, x.attachments()
	f := &r.at.Tables.Files[0]
	failure, err := rel.Download(ctx, related.Download{
		Client: r.client, File: &f.File, Parent: f.Parent.asParent(), Change: r.change(""), MaxBytes: r.Cluster.MaxRecordBytes(rel.Stream.Topic),
		Outbox: func() *producer.Outbox { return r.out }, Added: r.commitIfDue,
	})
	switch {
	case err != nil:
		return err
	case failure != "":
		r.out.DeadLetter(rel.Stream, f.ID, config.Insert, failure)
	default:
		r.at.Run.countRelated(config.WithAttachments)
	}
	r.at.Tables.Files = r.at.Tables.Files[1:]
	return r.commitIfDue(ctx)
}

// readRecent reads the next attachments that are new since the last run, and those of their rows that the share selects.
func (x *relatedRecords) readRecent(ctx context.Context) (*batch, error) {
	if err := x.replan(ctx); err != nil {
		return nil, err
	}
	r, rel := x.run, x.attachments()
	page, next, err := x.listRecent(ctx, rel)
	if err != nil {
		return nil, err
	}
	listing := r.at.Tables.Recent.Asked >= len(x.files.pending)
	b := &batch{pages: []*servicenow.Page{page}, empty: len(page.Rows) == 0}
	parents, err := x.readParents(ctx, rel, page, b)
	b.write = func(drafter plan.Drafter) error {
		x.addUnreadable(rel, page.Unreadable)
		var unpublished producer.Buffer
		for _, row := range page.Rows {
			parent, selected := parents[strings.ToLower(row.Get(rel.Link))]
			switch {
			case listing && x.files.overlap[fileHash(row.ID())]:
				r.noteFile(row)
				continue
			case !selected || !rel.Owns(row) || listing && slices.Contains(x.files.pending, row.ID()):
				continue
			}
			class := x.readers.base().Of(parent)
			draft, err := drafter(&unpublished, class, parent)
			if err != nil {
				return err
			}
			if !draft.Skipped {
				x.queueFile(rel, row, ref{parent.ID(), class.Table.Name})
			}
		}
		r.at.Tables.Recent = next
		return nil
	}
	return b, err
}

// listRecent also returns the position that follows the page, which is nil at the end.
func (x *relatedRecords) listRecent(ctx context.Context, rel *relation) (page *servicenow.Page, next *recentFiles, err error) {
	at, scan := x.run.at.Tables.Recent, servicenow.Scan{Select: rel.Rows, Bulk: true}
	if at.Asked < len(x.files.pending) {
		var rest []string
		page, rest, err = rel.pager.ByID(ctx, scan, x.files.pending[at.Asked:])
		return page, &recentFiles{Asked: len(x.files.pending) - len(rest)}, err
	}
	scan.Where, scan.By, scan.From = rel.Owned(), rel.Rows.TimeField, query.Time(x.run.at.Run.Since)
	page, err = rel.pager.Page(ctx, scan, at.After)
	if err != nil {
		return nil, nil, err
	}
	x.run.notePage(rel.Kind, page)
	if page.End {
		return page, nil, nil
	}
	return page, &recentFiles{Asked: at.Asked, After: page.Next}, nil
}

// readParents adds to the batch the rows that a page's attachments belong to, and returns by id in lower case those that are selected.
func (x *relatedRecords) readParents(ctx context.Context, rel *relation, page *servicenow.Page, b *batch) (map[string]servicenow.Row, error) {
	r, base := x.run, x.readers.base()
	var ids []string
	for _, row := range page.Rows {
		id := row.Get(rel.Link)
		listed := len(r.settings.IDs) == 0 || slices.ContainsFunc(r.settings.IDs, func(other string) bool { return strings.EqualFold(id, other) })
		if id != "" && query.Literal(id) && listed && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	scan := servicenow.Scan{Select: base.Rows, Where: base.Filter, Bulk: true}
	if start := r.settings.Start; !start.IsZero() {
		scan.Where = query.And(scan.Where, query.Where(base.Rows.TimeField, ">=", query.Time(start.Time)))
	}
	parents := map[string]servicenow.Row{}
	for pager := r.client.Pager(filesPerPage); len(ids) > 0; {
		read, rest, err := pager.ByID(ctx, scan, ids)
		if err != nil {
			return nil, err
		}
		b.pages, ids = append(b.pages, read), rest
		if err := base.CompleteAll(ctx, pager, []*servicenow.Page{read}); err != nil {
			return nil, err
		}
		for _, row := range read.Rows {
			// A row that is newer than the run may not be on the topic yet. The next run lists its files again.
			if row.Created().Before(r.at.Run.Began) {
				parents[strings.ToLower(row.ID())] = row
			}
		}
	}
	return parents, nil
}
