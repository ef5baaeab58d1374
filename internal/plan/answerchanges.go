package plan

import (
	"context"
	"encoding/xml"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const auditTable = "sys_audit_delete"

var deletedAnswers = servicenow.Select(servicenow.Source{Table: auditTable}, "tablename", "documentkey", "payload")

// AnswerChanges is a table in which a stamped record shows that some rows' variables may have changed.
type AnswerChanges struct {
	// Scan lists the records' versions by their stamp.
	Scan servicenow.Scan
	// OfVariables says that the records are variables. Their edits change no answer, so they concern only rows that are published.
	OfVariables bool

	parents func(ctx context.Context, pager *servicenow.Pager, records []string) ([]string, error)
	// RequireAccess fails if the user may read none of the records.
	RequireAccess func(ctx context.Context, client *servicenow.Client) error
	// shows is set if the stream can go on without the table. It says what is then left to the full pass.
	shows string
}

// ParentsOf returns the ids of the rows that some of a page's records bear on.
func (c AnswerChanges) ParentsOf(ctx context.Context, pager *servicenow.Pager, page *servicenow.Page, records []string) ([]string, error) {
	if page.Hidden > 0 && len(page.Rows) == 0 {
		if err := c.RequireAccess(ctx, pager.Client()); err != nil {
			return nil, err
		}
	}
	unusable := func(id string) bool { return id == "" || !query.Literal(id) }
	parents, err := c.parents(ctx, pager, slices.DeleteFunc(records, unusable))
	return slices.DeleteFunc(parents, unusable), err
}

// MayFail reports whether an error is the refusal of a table that the stream can go on without.
func (c AnswerChanges) MayFail(err error) bool {
	refusal, ok := errors.AsType[*problem.Problem](err)
	return ok && c.Optional() && refusal.Table == c.Scan.Select.Table
}

// Optional reports whether the stream can go on without the table.
func (c AnswerChanges) Optional() bool { return c.shows != "" }

// Loss is the warning for an optional table that was refused.
func (c AnswerChanges) Loss(refusal error) problem.Warning {
	cause, remedy := problem.Split(refusal)
	return problem.Warning{Cause: cause + ", so only a full pass finds " + c.shows, Remedy: remedy}
}

// AnswerChanges lists where edits, new answers, deleted answers and newly masked variables show. None of those stamps the row.
func (p *Plan) AnswerChanges() []AnswerChanges {
	v := p.variables
	if v == nil || len(v.sources) == 0 {
		return nil
	}
	stamped := func(table string, where query.Query) servicenow.Scan {
		return servicenow.Scan{Select: servicenow.Select(servicenow.Source{Table: table, TimeField: updatedOn, CountField: modCount}), Where: where, By: updatedOn}
	}
	var all []AnswerChanges
	for _, s := range v.sources {
		all = append(all, AnswerChanges{Scan: stamped(s.name, query.Query{}), parents: v.parentsBy(s, sysID), RequireAccess: s.requireAccess})
		if s.answerTable == itemAnswers {
			all = append(all, AnswerChanges{Scan: stamped(optionsTable, query.Query{}), parents: v.parentsBy(s, optionsTable), RequireAccess: s.requireAccess})
		}
	}
	deletes := servicenow.Scan{
		Select: servicenow.Select(servicenow.Source{Table: auditTable, TimeField: createdOn}), Where: query.In("tablename", v.tables()...), By: createdOn,
	}
	return append(all,
		AnswerChanges{
			Scan: stamped(questionsTable, query.Equal("type", discovery.MaskedVariable)), OfVariables: true, parents: v.parentsOfVariables,
			RequireAccess: producerAnswers.requireAccess, shows: "the rows whose variable has been masked",
		},
		AnswerChanges{Scan: deletes, parents: v.parentsOfDeleted, RequireAccess: v.requireDeletes, shows: "deleted answers"})
}

// AnsweredSince returns, sorted, the ids of the rows whose variables may have changed since a moment.
func (p *Plan) AnsweredSince(ctx context.Context, pager *servicenow.Pager, since time.Time, warn func(problem.Warning)) (ids []string, err error) {
	for _, changes := range p.AnswerChanges() {
		scan := changes.Scan
		scan.From, scan.Bulk = query.Time(since), true
		err := pager.Each(ctx, scan, func(page *servicenow.Page) error {
			parents, err := changes.ParentsOf(ctx, pager, page, page.IDs())
			ids = append(ids, parents...)
			return err
		})
		if changes.MayFail(err) {
			cause, remedy := problem.Split(err)
			warn(problem.Warning{Cause: cause + ", so since_last misses " + changes.shows, Remedy: remedy})
		} else if err != nil {
			return nil, err
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// requireDeletes fails if answers have been deleted lately, and the user may read no copy of one.
func (v *variables) requireDeletes(ctx context.Context, client *servicenow.Client) error {
	recent := query.Where(createdOn, ">=", query.Time(client.Now().Add(-24*time.Hour)))
	return requireReadable(ctx, client, deletedAnswers, query.And(recent, query.In("tablename", v.tables()...)))
}

// tables names the tables whose rows are answers, or link them to their rows.
func (v *variables) tables() (tables []string) {
	for _, s := range v.sources {
		tables = append(tables, s.name)
		if s.answerTable == itemAnswers {
			tables = append(tables, optionsTable)
		}
	}
	return tables
}

// parentsBy returns the function that finds the rows of the answers in which a field holds one of some ids.
func (v *variables) parentsBy(s answerSource, field string) func(context.Context, *servicenow.Pager, []string) ([]string, error) {
	scan := servicenow.Scan{Select: servicenow.Select(servicenow.Source{Table: s.name}, s.link, s.owner, field)}
	return func(ctx context.Context, pager *servicenow.Pager, ids []string) (parents []string, err error) {
		for _, chunk := range servicenow.ChunkParents(ids) {
			for page := new(servicenow.Page); !page.End; page.Release() {
				page, err = pager.Related(ctx, scan, servicenow.NewParents(field, chunk), page.Next)
				if err != nil {
					return nil, err
				}
				// An answer that cannot be rendered names no row. That row becomes a dead letter when it is next read.
				for _, row := range page.Rows {
					if v.owns(row.Get(s.owner)) {
						parents = append(parents, row.Get(s.link))
					}
				}
			}
		}
		return parents, nil
	}
}

func (v *variables) parentsOfVariables(ctx context.Context, pager *servicenow.Pager, ids []string) (parents []string, err error) {
	for _, s := range v.sources {
		found, err := v.parentsBy(s, s.variable)(ctx, pager, ids)
		if err != nil {
			return nil, err
		}
		parents = append(parents, found...)
	}
	return parents, nil
}

// parentsOfDeleted takes the link from the audit row's copy of the answer, which is all that is left of it.
// The copy may hold a masked answer, so nothing else of it is kept.
func (v *variables) parentsOfDeleted(ctx context.Context, pager *servicenow.Pager, ids []string) (parents []string, err error) {
	var options []string
	err = pager.EachByID(ctx, servicenow.Scan{Select: deletedAnswers}, ids, func(page *servicenow.Page) error {
		for _, row := range page.Rows {
			i := slices.IndexFunc(v.sources, func(s answerSource) bool { return s.name == row.Get("tablename") })
			if i < 0 {
				options = append(options, row.Get("documentkey"))
				continue
			}
			parent, ok := elementText(row.Get("payload"), v.sources[i].link)
			if !ok {
				return problem.Stopf("%s does not show which row a deleted answer belonged to", auditTable).
					Remedyf("grant the user read access to %s.payload", auditTable).OnTable(auditTable)
			}
			parents = append(parents, parent)
		}
		return nil
	})
	if i := slices.IndexFunc(v.sources, func(s answerSource) bool { return s.answerTable == itemAnswers }); i >= 0 && err == nil {
		// Where the link went with the option, it has an audit row of its own.
		var linked []string
		linked, err = v.parentsBy(v.sources[i], optionsTable)(ctx, pager, options)
		parents = append(parents, linked...)
	}
	return parents, err
}

// elementText returns the text of the first element with a name.
func elementText(document, name string) (text string, ok bool) {
	decoder := xml.NewDecoder(strings.NewReader(document))
	decoder.Strict = false
	for {
		token, err := decoder.Token()
		if err != nil {
			return "", false
		}
		if start, isStart := token.(xml.StartElement); isStart && start.Name.Local == name {
			err := decoder.DecodeElement(&text, &start)
			return strings.TrimSpace(text), err == nil
		}
	}
}
