// Package related reads the records that belong to a stream's or a share's rows, and makes their messages:
// journal entries, audited saves, attachments, and the rows of any table that refers to them.
package related

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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

const (
	// imagePrefix goes before the table's name on the attachment that is the value of an image column.
	imagePrefix   = "ZZ_YY"
	archivePrefix = "ar_"
	createdOn     = "sys_created_on"
	updatedBy     = "sys_updated_by"
	// maxOwnerBytes of class names fit a URL twice.
	maxOwnerBytes = 2500
)

// Relation is a table whose records point to rows.
type Relation struct {
	Table string
	// Link holds the parent's id. Owner, if the table has one, names a class in the parent's hierarchy.
	Link, Owner string
}

var audit = Relation{"sys_audit", "documentkey", "tablename"}

var builtIn = map[string]Relation{
	config.WithJournal:     {"sys_journal_field", "element_id", "name"},
	config.WithChanges:     audit,
	config.WithAudit:       audit,
	config.WithHistory:     {"sys_history_line", "set.id", "set.table"},
	config.WithAttachments: {"sys_attachment", "table_sys_id", "table_name"},
}

// RelationOf takes a value of with, or TABLE.FIELD.
func RelationOf(kind string) Relation {
	relation, ok := builtIn[kind]
	if !ok {
		relation.Table, relation.Link, _ = strings.Cut(kind, ".")
	}
	return relation
}

// Spec says whose related records are wanted, and of which kind.
type Spec struct {
	Instance   *plan.Instance
	ServiceNow config.ServiceNow
	// Settings are the stream's or the share's as they were given, and Parent is their plan.
	Settings config.Stream
	Parent   *plan.Plan
	Kind     string
	// OwnKeys says that the records keep keys of their own, as in a share, and do not get their parent's.
	OwnKeys bool
}

// Plan is a Spec resolved against the dictionary. It holds for as long as the catalog's revision does.
type Plan struct {
	Spec
	Relation
	// Stream is what the records are published as. It has the parent's encoding and key prefix.
	Stream config.Stream
	// Rows selects all that a record needs, and Listing only its id, time and parent.
	Rows, Listing *servicenow.Selection

	records *plan.Plan
	saves   *producer.SaveFormat
	objects *producer.ObjectFormat
}

// StreamOf returns the settings of a kind's topic: those of the parent that name no column.
func StreamOf(s config.Stream, topic, kind, table string) config.Stream {
	plain := config.Default().Share(table).Stream
	plain.Name, plain.Topic = s.Name, config.RelatedTopic(topic, kind)
	plain.Format, plain.Values, plain.References, plain.Subject = s.Format, s.Values, s.References, s.Subject
	plain.KeyPrefix, plain.KeyCustomPrefix, plain.KeySeparator = s.KeyPrefix, s.KeyCustomPrefix, s.KeySeparator
	return plain
}

// NewPlan resolves a spec.
func NewPlan(ctx context.Context, spec Spec) (*Plan, error) {
	p := &Plan{Spec: spec, Relation: RelationOf(spec.Kind)}
	if parent := spec.Parent.Table; parent.IsView() {
		return nil, problem.Usagef("%s is a view, whose rows have no related records", parent.Name).Remedyf("use its table %s instead", parent.Members[0].Table)
	}
	table, err := spec.Instance.Catalog.Table(ctx, p.Table)
	if err != nil {
		return nil, err
	}
	if err := p.checkLink(ctx, table); err != nil {
		return nil, err
	}
	p.Stream = StreamOf(spec.Settings, spec.Parent.Topic, spec.Kind, p.Table)
	if spec.OwnKeys && spec.Settings.HasRecordKey() {
		p.Stream.KeyFormat = config.KeyRecord
	}
	p.records, err = spec.Instance.Planner.Plan(ctx, p.recordSettings(table))
	if err != nil {
		return nil, err
	}
	p.Rows, p.Listing = p.records.Rows.Plus(p.Link, p.Owner), p.records.Rows.Versions(p.Link)
	switch own := p.Stream; spec.Kind {
	case config.WithChanges:
		own.Table = spec.Parent.Table.Name
		p.Rows = servicenow.Select(p.Rows.Source, saveColumns...)
		p.saves, err = producer.NewSaveFormat(own, spec.ServiceNow, own.Topic)
	case config.WithAttachments:
		own.KeyField = ""
		p.Rows = p.Rows.Plus(fileColumns...)
		p.objects, err = producer.NewObjectFormat(own, spec.ServiceNow, own.Topic)
	}
	return p, err
}

func (p *Plan) checkLink(ctx context.Context, table *discovery.Table) error {
	link, err := p.Instance.Catalog.Resolve(ctx, table, p.Link)
	if err != nil {
		return err
	}
	kind, parent := schema.KindOf(link.Type), p.Parent.Table.Name
	if link.Type == "glide_list" || kind != schema.Text && kind != schema.Reference || link.Reference != "" && !p.inHierarchy(link.Reference) {
		return problem.Usagef("%s.%s does not hold the id of a row of %s", p.Table, p.Link, parent).
			Remedyf("name a reference to %s or to a table that it extends", parent)
	}
	return nil
}

// authorColumns hold who made a save, as the parent's sys_updated_by does.
var authorColumns = map[string][]string{
	"sys_journal_field": {"sys_created_by"}, audit.Table: {"sys_created_by", "user"}, "sys_history_line": {"user", "user_id", "user_name"},
}

// recordSettings hides in the records the columns that the parent hides, or a related row of the same table would give them away.
func (p *Plan) recordSettings(table *discovery.Table) config.Stream {
	s, parent := p.Stream, p.Settings
	s.ExcludeFields, s.Mask, s.MaskKey = slices.Clone(parent.ExcludeFields), map[string]string{}, parent.MaskKey
	for _, author := range authorColumns[p.Table] {
		if how, masked := parent.Mask[updatedBy]; masked {
			s.Mask[author] = how
		}
		// A rule on sys_user.user_name covers both columns. One on the parent's column alone does not reach this table.
		ruled := p.Parent.Table.Rule(updatedBy).Action > table.Rule(author).Action
		if ruled || slices.Contains(parent.ExcludeFields, updatedBy) || parent.Set[updatedBy] != "" {
			s.ExcludeFields = append(s.ExcludeFields, author)
		}
	}
	maps.Copy(s.Mask, parent.Mask)
	lacks := func(name string) bool {
		_, has := table.Column(name)
		return !has
	}
	s.ExcludeFields = slices.DeleteFunc(s.ExcludeFields, lacks)
	maps.DeleteFunc(s.Mask, func(name, _ string) bool { return lacks(name) })
	if p.Kind == config.WithChanges || p.Kind == config.WithAttachments {
		s.Format = config.JSON // these rows are only quoted
	}
	return s
}

// Serde returns that of the records' values. It is nil for attachments, which are plain JSON.
func (p *Plan) Serde() *schema.Serde {
	switch p.Kind {
	case config.WithAttachments:
		return nil
	case config.WithChanges:
		return p.saves.Serde
	}
	return p.records.Format.Serde
}

// Warnings are those about the related table.
func (p *Plan) Warnings() problem.Warnings { return p.records.Warnings }

// Probe fails if the related table may not be read, so that this is said before any row is published.
func (p *Plan) Probe(ctx context.Context, client *servicenow.Client) error {
	sample, err := client.Sample(ctx, p.Listing, query.Equal(p.Link, "none"), 1)
	if err == nil {
		sample.Release()
	}
	return err
}

func (p *Plan) inHierarchy(class string) bool {
	table := p.Parent.Table
	return class == table.Name || slices.Contains(table.Ancestors, class) || slices.Contains(table.Descendants, class)
}

// Owns is false of a record that belongs to another table's row with the same id.
func (p *Plan) Owns(record servicenow.Row) bool {
	owner := record.Get(p.Owner)
	class := strings.TrimPrefix(owner, imagePrefix)
	return owner == "" || p.inHierarchy(class) || p.inHierarchy(strings.TrimPrefix(class, archivePrefix))
}

// Owned is the condition for the records of the parent's hierarchy. It is zero if that has more classes than a URL holds.
func (p *Plan) Owned() query.Query {
	table := p.Parent.Table
	owners := slices.Concat([]string{table.Name}, table.Ancestors, table.Descendants)
	if p.Kind == config.WithAttachments {
		for _, class := range owners {
			owners = append(owners, imagePrefix+class)
		}
	}
	if len(strings.Join(owners, "%2C")) > maxOwnerBytes {
		return query.Query{}
	}
	return query.In(p.Owner, owners...)
}

// Outcome is what became of a record.
type Outcome uint8

// The outcomes.
const (
	Published Outcome = iota
	Withheld
	DeadLetter
)

// AddRow adds the message of a record that is published as the row that it is.
func (p *Plan) AddRow(out *producer.Outbox, drafter plan.Drafter, record servicenow.Row, parent producer.Parent, change producer.Change) (Outcome, error) {
	// A stream publishes an entry only once, so it must not do so without its text.
	textHidden := p.Kind == config.WithJournal && !p.Settings.InShare && p.Rows.Index("value") >= 0 && !record.Shows("value")
	draft, err := drafter(&out.Buffer, p.records, record)
	if err != nil || draft.Skipped || p.copiesHidden(record) {
		return Withheld, err
	}
	if textHidden {
		return p.outcome(out, record.ID(), p.hiddenColumns("value")), nil
	}
	change.Version = draft.Version()
	message, failure := draft.Encode(change)
	if failure == nil {
		failure = out.AddRelated(message, parent)
	}
	return p.outcome(out, record.ID(), failure), nil
}

func (p *Plan) hiddenColumns(names string) error {
	return fmt.Errorf("ACLs hide its %s; grant the user read access to %s.*", names, p.Table)
}

func (p *Plan) outcome(out *producer.Outbox, id string, failure error) Outcome {
	if failure == nil {
		return Published
	}
	out.DeadLetter(p.Stream, id, config.Insert, failure.Error())
	return DeadLetter
}

// copiesHidden reports whether a record holds the value of a column that the parent does not publish as it is.
func (p *Plan) copiesHidden(record servicenow.Row) bool {
	return slices.ContainsFunc(p.records.Table.Subjects(), func(subject discovery.Subject) bool {
		// Journal columns are always empty in the row itself, so nobody lists them in fields.
		return Hides(p.Settings, strings.ToLower(record.Get(subject.Column)), p.Kind != config.WithJournal)
	})
}

// Hides reports whether a column is excluded, masked or computed over, or, with unlisted, missing from fields.
func Hides(s config.Stream, column string, unlisted bool) bool {
	return slices.Contains(s.ExcludeFields, column) || transform.MaskOf(s.Transforms, column) != transform.Clear || s.Set[column] != "" ||
		unlisted && len(s.Fields) > 0 && !slices.Contains(s.Fields, column)
}

// quote returns one of a record's own columns, through the masks and rules that cover it.
func (p *Plan) quote(record servicenow.Row, column string) string {
	quoted, _ := p.records.Format.Quote(column, record.Get(column))
	return quoted.Text
}
