package related

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/schema"
)

var saveColumns = []string{audit.Link, audit.Owner, "fieldname", "oldvalue", "newvalue", "user", "record_checkpoint", "internal_checkpoint"}

// saveID is what the audit rows of one save have in common.
type saveID struct {
	parent, checkpoint, count string
	// Without a checkpoint, only these tell two saves apart that left the same count.
	at, user string
}

func saveOf(r Record) saveID {
	id := saveID{parent: r.Parent, checkpoint: r.Get("internal_checkpoint"), count: r.Get("record_checkpoint")}
	if id.checkpoint == "" {
		id.at, id.user = r.Get(createdOn), r.Get("user")
	}
	return id
}

// place is what an audit row says of when its save was made.
type place struct {
	At time.Time
	// Count is the row's sys_mod_count after the save, or -1.
	Count      int
	checkpoint string
}

func placeOf(row servicenow.Row) place {
	count, err := strconv.Atoi(row.Get("record_checkpoint"))
	if err != nil || count < 0 {
		count = -1
	}
	return place{row.Time(), count, row.Get("internal_checkpoint")}
}

// compare orders two saves of a row. No one witness can be trusted: an import takes the count back, an audit row may be
// stamped when it is written and not when its save was, and stamps and checkpoints come from the clocks of different nodes.
func (a place) compare(b place) int {
	byCheckpoint := 0
	if a.checkpoint != "" && b.checkpoint != "" {
		byCheckpoint = cmp.Or(cmp.Compare(len(a.checkpoint), len(b.checkpoint)), strings.Compare(a.checkpoint, b.checkpoint))
	}
	byCount := cmp.Compare(a.Count, b.Count)
	if byCount != 0 && min(a.Count, b.Count) >= 0 && (byCount == byCheckpoint || a.At.Sub(b.At).Abs() <= clockSpread) {
		return byCount
	}
	return cmp.Or(a.At.Compare(b.At), byCheckpoint)
}

// Save is the audit rows of one save.
type Save struct {
	place
	Rows []Record
}

// UnauditedSince returns how many saves the count shows between an earlier one and this.
func (s Save) UnauditedSince(count int) int { return max(0, s.Count-count-1) }

// Saves groups one parent's audit rows by save, in the instance's order. It also returns the rows that tell of no save.
func (p *Plan) Saves(records []Record) (saves []Save, others []Record) {
	index := map[saveID]int{}
	for _, record := range records {
		// The platform's marks of a delete and an undelete are about no column.
		if field := record.Get("fieldname"); field == "DELETED" || field == "RECOVERED" || !p.Owns(record.Row) {
			others = append(others, record)
			continue
		}
		id := saveOf(record)
		if _, known := index[id]; !known {
			index[id], saves = len(saves), append(saves, Save{place: placeOf(record.Row)})
		}
		saves[index[id]].Rows = append(saves[index[id]].Rows, record)
	}
	slices.SortStableFunc(saves, func(a, b Save) int { return a.compare(b.place) })
	return saves, others
}

// AddSave adds a save's message. It lists the fields that the messages of class, the parent's plan, show.
// The dictionary must have been checked since the read.
func (p *Plan) AddSave(ctx context.Context, out *producer.Outbox, class *plan.Plan, save Save, unaudited int, parent producer.Parent, change producer.Change) (Outcome, error) {
	if err := p.saves.Register(ctx, p.Instance.Registry); err != nil {
		return Withheld, err
	}
	message := producer.Save{ID: parent.ID, At: save.At, User: p.quote(save.Rows[0].Row, "user"), Count: save.Count, Unaudited: unaudited}
	for _, row := range save.Rows {
		message.AuditIDs = append(message.AuditIDs, row.ID())
		edit, shown, err := p.fieldChange(ctx, class, row.Row)
		if err != nil {
			return Withheld, err
		}
		if shown {
			message.Changes = append(message.Changes, edit)
		}
	}
	// An instance may leave out an empty value, but a change has an old one or a new one.
	if len(message.Changes) > 0 && !slices.ContainsFunc(save.Rows, func(row Record) bool { return row.Shows("oldvalue") || row.Shows("newvalue") }) {
		return p.outcome(out, save.Rows[0].ID(), p.hiddenColumns("oldvalue and newvalue")), nil
	}
	slices.SortStableFunc(message.Changes, func(a, b producer.FieldChange) int { return strings.Compare(a.New.Name, b.New.Name) })
	return p.outcome(out, save.Rows[0].ID(), out.AddRelated(p.saves.Encode(&out.Buffer, message, change), parent)), nil
}

func (p *Plan) fieldChange(ctx context.Context, class *plan.Plan, row servicenow.Row) (change producer.FieldChange, shown bool, err error) {
	if !row.Has(p.Rows.Index("fieldname")) {
		return change, false, problem.Stopf("rows of sys_audit do not show fieldname").Remedyf("grant the user read access to sys_audit.*")
	}
	name, catalog := strings.ToLower(row.Get("fieldname")), p.Instance.Catalog
	column, known := class.Table.Column(name)
	ruled := func(copied string) bool { return p.records.Table.Rule(copied).Action != discovery.Publish }
	// A journal's entries have a topic of their own.
	if !known || strings.HasPrefix(column.Type, "journal") || ruled("oldvalue") || ruled("newvalue") {
		return change, false, nil
	}
	// The row may have been of another class then, in which the column is private.
	if then := strings.ToLower(row.Get(p.Owner)); then != class.Table.Name {
		secret, err := catalog.IsSecret(ctx, then, name)
		if secret || err != nil || catalog.RuleOn(then, name).Action > column.Rule.Action {
			return change, false, err
		}
	}
	// What lets such a value leave is told by the row as it was then, which the audit does not show.
	if conditions, err := catalog.Conditionals(ctx, class.Table, []string{name}); len(conditions) > 0 || err != nil {
		return change, false, err
	}
	change.Old, _ = class.Format.Quote(name, asServed(column, row.Get("oldvalue")))
	change.New, shown = class.Format.Quote(name, asServed(column, row.Get("newvalue")))
	return change, shown, nil
}

// asServed spells an audited value as the Table API would. The audit may hold a boolean as the database does.
func asServed(column discovery.Column, text string) string {
	if schema.KindOf(column.Type) == schema.Boolean && (text == "0" || text == "1") {
		return strconv.FormatBool(text == "1")
	}
	return text
}

// maxAuditedClasses bounds the list of classes that Unaudited asks about in one query.
const maxAuditedClasses = 100

// Unaudited lists those of a table and its descendants whose saves the instance does not audit. The flag is not inherited.
func Unaudited(ctx context.Context, client *servicenow.Client, table *discovery.Table) ([]string, error) {
	classes, audited := append([]string{table.Name}, table.Descendants...), map[string]bool{}
	scan := servicenow.Scan{Select: servicenow.Select(servicenow.Source{Table: "sys_dictionary"}, "name", "audit")}
	for some := range slices.Chunk(classes, maxAuditedClasses) {
		scan.Where = query.And(query.In("name", some...), query.Equal("internal_type", "collection"))
		err := client.Pager(2*maxAuditedClasses).EachRow(ctx, scan, func(row servicenow.Row) { audited[row.Get("name")] = row.Get("audit") == "true" })
		if err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(classes, func(class string) bool { return audited[class] }), nil
}

// UnauditedWarning words the classes that Unaudited found.
func UnauditedWarning(table *discovery.Table, classes []string) problem.Warning {
	const remedy = "set Audit on the dictionary row of type Collection, in each class whose saves are wanted"
	if len(classes) == 1+len(table.Descendants) {
		return problem.Warnf("with: changes: %s is not audited, so its saves leave nothing to publish", table.Name).Remedyf(remedy)
	}
	const shown = 12
	names := strings.Join(classes[:min(len(classes), shown)], ", ")
	if len(classes) > shown {
		names += " and " + strconv.Itoa(len(classes)-shown) + " more"
	}
	return problem.Warning{Cause: "with: changes: some classes of " + table.Name + " are not audited (" + names + "), so their saves leave nothing to publish", Remedy: remedy}
}
