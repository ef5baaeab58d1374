package share

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/schema"
)

// The headers that tie a related record to its row.
const (
	headerParentID    = "nowstream.parent_sys_id"
	headerParentTable = "nowstream.parent_table"
)

const (
	withJournal     = "journal"
	withAttachments = "attachments"
	withSchema      = "schema"

	// queryBytes of parents' ids leave a URL room for the fields and a position.
	queryBytes = 3400
	// filesPerPage keeps the queue of files in the cursor short.
	filesPerPage = 50
	// imagePrefix goes before the table's name on the attachment that is the value of an image column.
	imagePrefix = "ZZ_YY"
)

// relation is a table whose records point to the share's rows.
type relation struct {
	kind, table string
	// link holds the parent's id. owner, if the table has one, names a class in the parent's hierarchy.
	link, owner string
	pager       *servicenow.Pager
}

var builtIn = map[string]relation{
	withJournal:     {table: "sys_journal_field", link: "element_id", owner: "name"},
	"audit":         {table: "sys_audit", link: "documentkey", owner: "tablename"},
	"history":       {table: "sys_history_line", link: "set.id", owner: "set.table"},
	withAttachments: {table: "sys_attachment", link: "table_sys_id", owner: "table_name"},
}

// relatedQuery reads one relation's records for Parents[From:Until], and is done up to After.
type relatedQuery struct {
	Relation int      `json:"relation"`
	From     int      `json:"from"`
	Until    int      `json:"until"`
	After    []string `json:"after,omitempty"`
}

// RelatedTopic returns the topic of a kind of related record, given those of the rows.
func RelatedTopic(topics []string, kind string) string {
	return config.Stream{Topic: topics[0] + "." + kind}.TopicName("")
}

// relatedStream has the share's encoding and key prefix, and nothing that names a column.
func (r *run) relatedStream(kind, table string) config.Stream {
	s, plain := r.settings, config.Default().Share(table).Stream
	plain.Name, plain.Topic = s.Name, RelatedTopic(r.topics, kind)
	plain.Format, plain.Values, plain.References, plain.Subject = s.Format, s.Values, s.References, s.Subject
	plain.KeyPrefix, plain.KeyCustomPrefix, plain.KeySeparator = s.KeyPrefix, s.KeyCustomPrefix, s.KeySeparator
	return plain
}

// objectFormat is for the related records that are no rows: definitions, and chunks of files.
func (r *run) objectFormat(kind, table string) (config.Stream, *producer.ObjectFormat, error) {
	stream := r.relatedStream(kind, table)
	stream.KeyField = ""
	format, err := producer.NewObjectFormat(stream, r.cfg.ServiceNow, stream.Topic)
	return stream, format, err
}

// hasRelated reports whether the share follows a relation from each of its rows.
func (r *run) hasRelated() bool {
	return len(r.settings.Related) > 0 || slices.ContainsFunc(r.settings.With, func(kind string) bool { return kind != withSchema })
}

// related reads and publishes the records that point to the rows which have been published.
type related struct {
	run       *run
	readers   *readers
	relations []*relation
	// unpublished takes the drafts of attachments' rows, whose schema must not be registered: their topic holds chunks.
	unpublished producer.Buffer
}

func newRelated(ctx context.Context, r *run, readers *readers) (*related, error) {
	x := &related{run: r, readers: readers}
	var errs []error
	for _, kind := range slices.Concat(r.settings.With, r.settings.Related) {
		if kind == withSchema {
			continue
		}
		rel, ok := builtIn[kind]
		if !ok {
			rel.table, rel.link, _ = strings.Cut(kind, ".")
		}
		size := r.settings.PageSize
		if kind == withAttachments {
			size = min(size, filesPerPage)
		}
		rel.kind, rel.pager = kind, r.client.Pager(size)
		for _, err := range problem.List(x.planRelation(ctx, &rel)) {
			errs = append(errs, fmt.Errorf("%s: %w", kind, err))
		}
		x.relations = append(x.relations, &rel)
	}
	return x, errors.Join(errs...)
}

func (x *related) planRelation(ctx context.Context, rel *relation) error {
	r, s := x.run, x.run.settings
	table, err := r.Instance.Catalog.Table(ctx, rel.table)
	if err != nil {
		return err
	}
	link, err := r.Instance.Catalog.Resolve(ctx, table, rel.link)
	if err != nil {
		return err
	}
	if kind := schema.KindOf(link.Type); link.Type == "glide_list" || kind != schema.Text && kind != schema.Reference || link.Reference != "" && !x.inHierarchy(link.Reference) {
		return problem.Usagef("%s.%s does not hold the id of a row of %s", rel.table, rel.link, s.Table).
			Remedyf("name a reference to %s or to a table that it extends", s.Table)
	}
	// A column that the share hides is hidden here too, or a related row of the same table would give it away.
	stream := r.relatedStream(rel.kind, rel.table)
	stream.ExcludeFields, stream.Mask, stream.MaskKey = s.ExcludeFields, s.Mask, s.MaskKey
	p, err := x.readers.plan(ctx, narrowed(stream, func(name string) bool { return !has(table, name) || strings.Contains(name, ".") }))
	if err != nil {
		return err
	}
	x.readers.plans[planKey{kind: rel.kind}] = []*plan.Plan{p}
	// If the table cannot be read, say so before any row is published.
	sample, err := r.client.Sample(ctx, p.Rows.Versions(), query.Equal(rel.link, "none"), 1)
	if err == nil {
		sample.Release()
	}
	return err
}

func (x *related) planOf(rel *relation) *plan.Plan {
	return x.readers.plans[planKey{kind: rel.kind}][0]
}

func (x *related) inHierarchy(class string) bool {
	table := x.readers.base().Table
	return class == table.Name || slices.Contains(table.Ancestors, class) || slices.Contains(table.Descendants, class)
}

// planQueries divides new parents among queries that each fit a URL. They are committed together with those rows.
func (x *related) planQueries() {
	at := x.run.at.Tables
	if len(at.Queries) > 0 {
		return
	}
	at.Parents = slices.DeleteFunc(at.Parents, func(parent ref) bool {
		if !query.Literal(parent.ID) {
			x.run.Status.Warn(fmt.Sprintf("the related records of %.64q are left out, since a query would run that id as a script", parent.ID))
		}
		return !query.Literal(parent.ID)
	})
	from, size := 0, 0
	for i, parent := range at.Parents {
		size += len(url.QueryEscape(parent.ID + ","))
		if size >= queryBytes || i == len(at.Parents)-1 {
			for relation := range x.relations {
				at.Queries = append(at.Queries, relatedQuery{Relation: relation, From: from, Until: i + 1})
			}
			from, size = i+1, 0
		}
	}
}

// read reads a page for each of the first queries, side by side.
func (x *related) read(ctx context.Context) (*batch, error) {
	at := x.run.at.Tables
	pages := make([]*servicenow.Page, min(len(at.Queries), x.run.jobs()))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, q := range at.Queries[:len(pages)] {
		rel := x.relations[q.Relation]
		scan := servicenow.Scan{
			Select: widened(x.planOf(rel).Rows, rel.table, rel.link, rel.owner), Where: query.In(rel.link, idsOf(at.Parents[q.From:q.Until])...), Bulk: true,
		}
		group.Go(func() (err error) {
			pages[i], err = rel.pager.Page(groupCtx, scan, q.After)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return &batch{
		pages: pages, empty: !slices.ContainsFunc(pages, func(page *servicenow.Page) bool { return len(page.Rows) > 0 }),
		write: func(drafter plan.Drafter) error { return x.write(drafter, pages) },
	}, nil
}

// write publishes the pages and moves their queries on, until the transaction is full.
func (x *related) write(drafter plan.Drafter, pages []*servicenow.Page) error {
	at, next := x.run.at.Tables, 0
	for _, page := range pages {
		if err := x.writePage(drafter, at.Queries[next], page); err != nil {
			return err
		}
		if page.End {
			at.Queries = slices.Delete(at.Queries, next, next+1)
		} else {
			at.Queries[next].After = page.Next
			next++
		}
		if x.run.out.Tally.Bytes >= maxBatchBytes {
			break
		}
	}
	if len(at.Queries) == 0 {
		at.Parents = nil
	}
	return nil
}

func (x *related) writePage(drafter plan.Drafter, q relatedQuery, page *servicenow.Page) error {
	r, rel := x.run, x.relations[q.Relation]
	r.notePage(rel.kind, page)
	r.warnOfHidden(rel.table, page)
	for _, row := range page.Unreadable {
		r.out.DeadLetter(x.planOf(rel).Stream, row.ID, config.Insert, row.Reason)
	}
	parents := map[string]ref{} // by id in lower case, since the instance ignores its case
	for _, parent := range r.at.Tables.Parents[q.From:q.Until] {
		parents[strings.ToLower(parent.ID)] = parent
	}
	for _, row := range page.Rows {
		parent, ok := parents[strings.ToLower(row.Get(rel.link))]
		if !ok {
			return problem.Stopf("the instance returned a row of %s that does not show the %s that was asked for", rel.table, rel.link).
				Remedyf("grant the user read access and the query_match ACL on %s.%s", rel.table, rel.link)
		}
		owner := row.Get(rel.owner)
		if class := strings.TrimPrefix(owner, imagePrefix); owner != "" && !x.inHierarchy(class) && !x.inHierarchy(strings.TrimPrefix(class, archivePrefix)) {
			continue // it belongs to another table's row with the same id
		}
		if err := x.writeRecord(drafter, rel, row, parent); err != nil {
			return err
		}
	}
	return nil
}

func (x *related) writeRecord(drafter plan.Drafter, rel *relation, row servicenow.Row, parent ref) error {
	r, p, buf := x.run, x.planOf(rel), &x.run.out.Buffer
	if rel.kind == withAttachments {
		buf = &x.unpublished
	}
	draft, err := drafter(buf, p, row)
	switch {
	case err != nil:
		return err
	case draft.Skipped || x.copiesHidden(rel, row):
		r.at.Run.Withheld++
	case rel.kind == withAttachments:
		r.at.Tables.Files = append(r.at.Tables.Files, newFile(row, parent))
	case r.addDraft(p, draft):
		r.nameParent(parent)
		r.at.Run.countRelated(rel.kind)
	}
	return nil
}

// nameParent adds the parent's headers to the newest message.
func (r *run) nameParent(parent ref) {
	message := r.out.Messages[len(r.out.Messages)-1]
	message.Headers = append(message.Headers,
		kgo.RecordHeader{Key: headerParentID, Value: []byte(parent.ID)}, kgo.RecordHeader{Key: headerParentTable, Value: []byte(parent.Table)})
}

// copiesHidden reports whether a record holds the value of a column that the share does not publish as it is.
func (x *related) copiesHidden(rel *relation, row servicenow.Row) bool {
	s := x.run.settings
	if rel.kind == withAttachments {
		class, isImage := strings.CutPrefix(row.Get(rel.owner), imagePrefix)
		column := row.Get("file_name")
		return isImage && (hides(s, column, true) || x.run.Instance.Catalog.RuleOn(class, column).Action != discovery.Publish)
	}
	for _, subject := range x.planOf(rel).Table.Subjects() {
		// Journal columns are always empty in the row itself, so nobody lists them in fields.
		if hides(s, strings.ToLower(row.Get(subject.Column)), rel.kind != withJournal) {
			return true
		}
	}
	return false
}

// hides reports whether a column is excluded, masked or computed over, or, with unlisted, missing from fields.
func hides(s config.Share, column string, unlisted bool) bool {
	return slices.Contains(s.ExcludeFields, column) || transform.MaskOf(s.Transforms, column) != transform.Clear || s.Set[column] != "" ||
		unlisted && len(s.Fields) > 0 && !slices.Contains(s.Fields, column)
}
