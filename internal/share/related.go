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
	"github.com/nowstream/nowstream/schema"
)

// The headers that tie a related record to its row.
const (
	HeaderParentID    = "nowstream.parent_sys_id"
	HeaderParentTable = "nowstream.parent_table"
)

const (
	withJournal     = "journal"
	withAttachments = "attachments"
	withSchema      = "schema"

	// leadBytes of parents' ids leave a URL room for the fields and a position.
	leadBytes = 3400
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

// lead is a read of one relation's records for Parents[From:Until], done up to After.
type lead struct {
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
func (t *tables) relatedStream(kind, table string) config.Stream {
	s, plain := t.settings, config.Default().Share(table).Stream
	plain.Name, plain.Topic = s.Name, RelatedTopic(t.topics, kind)
	plain.Format, plain.Values, plain.References, plain.Subject = s.Format, s.Values, s.References, s.Subject
	plain.KeyPrefix, plain.KeyCustomPrefix, plain.KeySeparator = s.KeyPrefix, s.KeyCustomPrefix, s.KeySeparator
	return plain
}

func (t *tables) openRelations(ctx context.Context) error {
	var errs []error
	for _, kind := range slices.Concat(t.settings.With, t.settings.Related) {
		if kind == withSchema {
			continue
		}
		r, ok := builtIn[kind]
		if !ok {
			r.table, r.link, _ = strings.Cut(kind, ".")
		}
		size := t.settings.PageSize
		if kind == withAttachments {
			size = min(size, filesPerPage)
		}
		r.kind, r.pager = kind, t.client.Pager(size)
		for _, err := range problem.List(t.planRelation(ctx, &r)) {
			errs = append(errs, fmt.Errorf("%s: %w", kind, err))
		}
		t.relations = append(t.relations, &r)
	}
	return errors.Join(errs...)
}

func (t *tables) planRelation(ctx context.Context, r *relation) error {
	table, err := t.Instance.Catalog.Table(ctx, r.table)
	if err != nil {
		return err
	}
	link, err := t.Instance.Catalog.Resolve(ctx, table, r.link)
	if err != nil {
		return err
	}
	if kind := schema.KindOf(link.Type); link.Type == "glide_list" || kind != schema.Text && kind != schema.Reference || link.Reference != "" && !t.inHierarchy(link.Reference) {
		return problem.Usagef("%s.%s does not hold the id of a row of %s", r.table, r.link, t.settings.Table).
			Remedyf("name a reference to %s or to a table that it extends", t.settings.Table)
	}
	// A column that the share hides is hidden here too, or a related row of the same table would give it away.
	stream := t.relatedStream(r.kind, r.table)
	stream.ExcludeFields, stream.Mask, stream.MaskKey = t.settings.ExcludeFields, t.settings.Mask, t.settings.MaskKey
	p, err := t.plan(ctx, narrowed(stream, func(name string) bool { return !has(table, name) || strings.Contains(name, ".") }))
	if err != nil {
		return err
	}
	t.plans[planKey{kind: r.kind}] = []*plan.Plan{p}
	// A refusal is better heard before any row is out.
	sample, err := t.client.Sample(ctx, p.Rows.Versions(), query.Equal(r.link, "none"), 1)
	if err == nil {
		sample.Release()
	}
	return err
}

func (t *tables) inHierarchy(class string) bool {
	table := t.base().Table
	return class == table.Name || slices.Contains(table.Ancestors, class) || slices.Contains(table.Descendants, class)
}

// layLeads divides the reads for Parents into what fits a URL.
func (t *tables) layLeads() {
	t.Parents = slices.DeleteFunc(t.Parents, func(parent ref) bool {
		if !query.Literal(parent.ID) {
			t.Status.Warn(fmt.Sprintf("the related records of %.64q are left out, since a query would run that id as a script", parent.ID))
		}
		return !query.Literal(parent.ID)
	})
	from, size := 0, 0
	for i, parent := range t.Parents {
		if size += len(url.QueryEscape(parent.ID + ",")); size >= leadBytes || i == len(t.Parents)-1 {
			for r := range t.relations {
				t.Leads = append(t.Leads, lead{Relation: r, From: from, Until: i + 1})
			}
			from, size = i+1, 0
		}
	}
}

// followLeads reads a page for each of the first leads at once, and publishes the records.
func (t *tables) followLeads(ctx context.Context) error {
	leads := t.Leads[:min(len(t.Leads), t.jobs)]
	pages := make([]*servicenow.Page, len(leads))
	defer release(pages)
	jobs, jobCtx := errgroup.WithContext(ctx)
	for i, l := range leads {
		r := t.relations[l.Relation]
		scan := servicenow.Scan{
			Select: widened(t.planOf(r).Rows, r.table, r.link, r.owner), Where: query.In(r.link, idsOf(t.Parents[l.From:l.Until])...), Bulk: true,
		}
		jobs.Go(func() (err error) {
			pages[i], err = r.pager.Page(jobCtx, scan, l.After)
			return err
		})
	}
	if err := jobs.Wait(); err != nil {
		return err
	}
	if slices.ContainsFunc(pages, func(page *servicenow.Page) bool { return len(page.Rows) > 0 }) {
		if valid, err := t.stillValid(ctx); !valid {
			return err
		}
	}
	at := 0
	for _, page := range pages {
		if err := t.commitIfFull(ctx); err != nil {
			return err
		}
		if err := t.publishRelated(ctx, t.Leads[at], page); err != nil {
			return err
		}
		if page.End {
			t.Leads = slices.Delete(t.Leads, at, at+1)
		} else {
			t.Leads[at].After = page.Next
			at++
		}
	}
	if len(t.Leads) == 0 {
		t.Parents = nil
	}
	return t.commit(ctx)
}

func (t *tables) planOf(r *relation) *plan.Plan { return t.plans[planKey{kind: r.kind}][0] }

func (t *tables) publishRelated(ctx context.Context, l lead, page *servicenow.Page) error {
	r, parents := t.relations[l.Relation], byID(t.Parents[l.From:l.Until])
	p := t.planOf(r)
	t.notePage(r.kind, page)
	t.warnOfHidden(r.table, page)
	if r.kind != withAttachments {
		if err := p.Register(ctx); err != nil {
			return err
		}
	}
	for _, row := range page.Unreadable {
		t.out.DeadLetter(p.Stream, row.ID, config.Insert, row.Reason)
	}
	for _, row := range page.Rows {
		parent, ok := parents[strings.ToLower(row.Get(r.link))]
		if !ok {
			return problem.Stopf("the instance returned a row of %s that does not show the %s that was asked for", r.table, r.link).
				Remedyf("grant the user read access and the query_match ACL on %s.%s", r.table, r.link)
		}
		owner := row.Get(r.owner)
		if class := strings.TrimPrefix(owner, imagePrefix); owner != "" && !t.inHierarchy(class) && !t.inHierarchy(strings.TrimPrefix(class, archivePrefix)) {
			continue // it belongs to another table's row with the same id
		}
		if err := t.publishRecord(ctx, r, row, parent); err != nil {
			return err
		}
	}
	return nil
}

func (t *tables) publishRecord(ctx context.Context, r *relation, row servicenow.Row, parent ref) error {
	p := t.planOf(r)
	format, err := p.FormatFor(ctx, row)
	switch {
	case err != nil:
		return err
	case format == nil || t.copiesHidden(r, row):
		t.at.Run.Withheld++
	case r.kind == withAttachments:
		t.Files = append(t.Files, newFile(row, parent))
	default:
		version, err := p.Version(ctx, &t.out.Buffer, row)
		if err != nil {
			return err
		}
		sent, err := p.AddRow(ctx, t.out, row, t.change(version))
		if !sent {
			return err
		}
		t.tie(parent)
		t.at.Run.countRelated(r.kind)
	}
	return nil
}

// tie names the parent in the newest message.
func (t *tables) tie(parent ref) {
	message := t.out.Messages[len(t.out.Messages)-1]
	message.Headers = append(message.Headers,
		kgo.RecordHeader{Key: HeaderParentID, Value: []byte(parent.ID)}, kgo.RecordHeader{Key: HeaderParentTable, Value: []byte(parent.Table)})
}

// copiesHidden reports whether a record holds the value of a column that the share does not publish as it is.
func (t *tables) copiesHidden(r *relation, row servicenow.Row) bool {
	if r.kind == withAttachments {
		class, isImage := strings.CutPrefix(row.Get(r.owner), imagePrefix)
		column := row.Get("file_name")
		return isImage && (t.hides(column, true) || t.Instance.Catalog.RuleOn(class, column).Action != discovery.Publish)
	}
	for _, subject := range t.planOf(r).Table.Subjects() {
		// Asking for the journal chooses its columns, which are always empty in the row itself.
		if t.hides(strings.ToLower(row.Get(subject.Column)), r.kind != withJournal) {
			return true
		}
	}
	return false
}

// hides reports whether a column is excluded, masked or computed over, or, with unlisted, missing from fields.
func (t *tables) hides(column string, unlisted bool) bool {
	s := t.settings
	return slices.Contains(s.ExcludeFields, column) || transform.MaskOf(s.Transforms, column) != transform.Clear || s.Set[column] != "" ||
		unlisted && len(s.Fields) > 0 && !slices.Contains(s.Fields, column)
}
