// Package plan turns a stream's settings and the dictionary into what the engine runs.
package plan

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/schema"
)

// Planner makes plans. It is safe for concurrent use.
type Planner struct {
	cfg      *config.Config
	client   *servicenow.Client
	catalog  *discovery.Catalog
	registry *schema.Registry
	// somewhere holds the names that some table was found to have, so that a thousand streams ask once.
	somewhere sync.Map
}

// NewPlanner makes a planner. The registry is nil if there is none.
func NewPlanner(cfg *config.Config, client *servicenow.Client, catalog *discovery.Catalog, registry *schema.Registry) *Planner {
	return &Planner{cfg: cfg, client: client, catalog: catalog, registry: registry}
}

// Plan is a stream with every name resolved. It must not be changed, and is safe for concurrent use.
type Plan struct {
	Stream config.Stream
	Table  *discovery.Table
	Topic  string
	Filter query.Query
	// BaseTable is as in producer.Spec.
	BaseTable string
	// Rows selects all that a message needs, or with children what Complete needs to read the rest.
	Rows *servicenow.Selection
	// Versions selects only ids and versions. It is Rows if Hashed.
	Versions *servicenow.Selection
	// Tracked lists, sorted, the fields of Rows that messages depend on, without those that change with every edit.
	Tracked []string
	// Hashed says that only their values tell a row's versions apart.
	Hashed bool
	// ReconcileInterval is the time between full passes, or zero for none. Budgeted says that they keep to reconcile_budget.
	ReconcileInterval time.Duration
	Budgeted          bool
	// Counted says that a count follows each sweep.
	Counted bool
	// NeedsHistory says that the ledger must know the older rows even where no backfill publishes them:
	// to tell what has changed, whether a row matched the filter, or under which key to delete it.
	NeedsHistory bool
	// Classes are the names to follow in sys_audit_delete; empty if it is of no use.
	Classes  []string
	Warnings problem.Warnings
	Format   *producer.Format

	planner      *Planner
	pager        *servicenow.Pager           // for Complete
	classes      *classes                    // nil unless rows have the columns of their own class
	variables    *variables                  // nil unless messages hold catalog answers
	columns      map[string]discovery.Column // all that the settings name or imply, dot-walks too
	privacy      *discovery.Privacy
	hashing      *producer.Format // for the audit rows whose values a rule hashes; nil if there can be none
	subjects     []discovery.Subject
	conditionals []discovery.Conditional
	unlisted     []string      // the columns that rows have held and the dictionary lacks
	revision     atomic.Uint64 // of the catalog, when the plan was last found to hold
}

// Plan resolves a stream strictly, for start-up, and reports every mistake together.
func (p *Planner) Plan(ctx context.Context, s config.Stream) (*Plan, error) {
	return p.plan(ctx, s, false)
}

// Replan follows the dictionary after a Refresh. It returns old itself if nothing that it rests on changed.
// What vanished or turned secret is dropped with a warning, unless the stream cannot be right without it.
func (p *Planner) Replan(ctx context.Context, old *Plan) (*Plan, error) {
	return p.replan(ctx, old, nil)
}

func (p *Planner) replan(ctx context.Context, old *Plan, unlisted []string) (*Plan, error) {
	if old.checkedAt(p.catalog.Revision()) && len(unlisted) == 0 {
		return old, nil
	}
	fresh, err := p.plan(ctx, old.Stream, true)
	if err != nil {
		return nil, asStop(err)
	}
	fresh.noteUnlisted(slices.Concat(old.unlisted, unlisted))
	if fresh.Rows.TimeField != old.Rows.TimeField && old.Rows.TimeField != "" || !slices.Equal(fresh.Rows.IDFields, old.Rows.IDFields) {
		return nil, problem.Stopf("the dictionary changed: the columns that identify or date the rows of %s are no longer those that the cursor rests on", old.Table.Name).
			Remedyf("undo that on the instance, or start the stream afresh with `nowstream offsets reset %s`", old.Stream.Name)
	}
	if !samePlan(old, fresh) {
		return fresh, nil
	}
	if hold, err := classesHold(ctx, old, fresh); err != nil {
		return nil, asStop(err)
	} else if !hold {
		return fresh, nil
	}
	old.revision.Store(fresh.revision.Load())
	return old, nil
}

// samePlan reports whether two plans of one stream rest on the same dictionary.
func samePlan(a, b *Plan) bool {
	return reflect.DeepEqual(a.Table, b.Table) && maps.Equal(a.columns, b.columns) && a.privacy == b.privacy &&
		slices.Equal(a.Warnings, b.Warnings) && slices.Equal(a.variables.describe(), b.variables.describe())
}

// asStop blames the instance for what would be the user's mistake at start-up.
func asStop(err error) error {
	var errs []error
	for _, part := range problem.List(err) {
		if problem.IsUsage(part) {
			cause, remedy := problem.Split(part)
			part = problem.Stopf("the dictionary changed: %s", cause).Remedyf("undo that on the instance, or change the stream: %s", remedy)
		}
		errs = append(errs, part)
	}
	return errors.Join(errs...)
}

func (p *Planner) plan(ctx context.Context, s config.Stream, lenient bool) (*Plan, error) {
	for {
		// A plan must not have its columns from one set of privacy rules and its key from another.
		privacy := p.catalog.Privacy()
		if plan, err := p.planUnder(ctx, privacy, s, lenient); privacy == p.catalog.Privacy() {
			return plan, err
		}
	}
}

func (p *Planner) planUnder(ctx context.Context, privacy *discovery.Privacy, s config.Stream, lenient bool) (*Plan, error) {
	if err := p.catalog.CheckPrivacy(ctx); err != nil {
		return nil, err
	}
	in := planInput{stream: s, topic: s.TopicName(p.cfg.ServiceNow.InstanceName), privacy: privacy, revision: p.catalog.Revision(), lenient: lenient}
	var err error
	in.table, err = p.catalog.Table(ctx, s.Table)
	if err != nil {
		return nil, err
	}
	planner := p.planTable
	if showsChildren(s, in.table) {
		planner = p.planWithClasses
	}
	plan, err := planner(ctx, in)
	if err != nil {
		return nil, err
	}
	plan.Stream, plan.pager = s, p.client.Pager(s.PageSize)
	return plan, nil
}

// planInput is what the rows of one table, or of one of its classes, are planned from.
type planInput struct {
	stream  config.Stream
	table   *discovery.Table
	topic   string
	privacy *discovery.Privacy
	// revision is the catalog's from before the table was read, so that a change while planning is not missed.
	revision uint64
	lenient  bool
	// ofClass says that the rows are those of one class among others, and baseTable is as in producer.Spec.
	ofClass   bool
	baseTable string
}

func (p *Planner) planTable(ctx context.Context, in planInput) (*Plan, error) {
	s, privacy := in.stream, in.privacy
	plan := &Plan{Stream: withoutSingleVariables(s), Table: in.table, Topic: in.topic, BaseTable: in.baseTable, planner: p, privacy: privacy}
	plan.revision.Store(in.revision)
	r := newResolver(plan, in.lenient)
	r.ofClass = in.ofClass
	source := r.source(ctx)
	plan.Filter = r.filter(ctx)
	columns := r.messages(ctx)
	r.refuseCastsAroundMasks()
	r.planVariables(ctx, s)
	if err := r.err(); err != nil {
		return nil, err
	}
	plan.subjects = plan.Table.Subjects()
	if err := r.findConditionals(ctx); err != nil {
		return nil, err
	}
	r.selectRows(source, columns)
	plan.columns = r.known
	plan.chooseMechanisms()
	spec := producer.Spec{
		Stream: r.effective, Instance: p.cfg.ServiceNow, Topic: plan.Topic, BaseTable: in.baseTable,
		Columns: columns, Known: r.known, Selection: plan.Rows, RuleKey: privacy.MaskKey, EditColumns: plan.editColumns(),
	}
	plan.describeConditionals(&spec)
	plan.describeVariables(&spec)
	var err error
	plan.Format, err = producer.NewFormat(spec)
	if err != nil {
		return nil, err
	}
	plan.NeedsHistory = plan.NeedsHistory || plan.Format.Watches() && s.Mode != config.Initial
	plan.hashing, err = plan.hashingFormat(spec)
	if err != nil {
		return nil, err
	}
	return plan, nil
}

// editColumns names the columns that change with every edit.
func (p *Plan) editColumns() []string {
	columns := []string{updatedOn, updatedBy, modCount}
	for _, member := range p.Table.Members {
		columns = append(columns, member.Prefix+"_"+updatedOn, member.Prefix+"_"+updatedBy, member.Prefix+"_"+modCount)
	}
	return columns
}

// Register registers the schema, once, if the format has one.
func (p *Plan) Register(ctx context.Context) error {
	return p.Format.Register(ctx, p.planner.registry)
}

// knows reports whether the dictionary describes a column of Page.Unlisted, so that reading it again would not help.
// It counts sys_tags, which instances put in rows and in no dictionary.
func (p *Plan) knows(column string) bool {
	_, ok := p.Table.Column(column)
	return ok || column == "sys_tags" || slices.Contains(p.Table.Secrets, column)
}

// withholds reports whether a row of Rows is an audit, history or journal row about a secret column.
func (p *Plan) withholds(ctx context.Context, row servicenow.Row) (bool, error) {
	for _, subject := range p.subjects {
		if !row.Has(p.Rows.Index(subject.Column)) {
			if slices.ContainsFunc(subject.Values, func(field string) bool { return row.Get(field) != "" }) {
				return false, problem.Stopf("rows of %s do not show %s, so those about a secret column cannot be told", p.Table.Name, subject.Column).
					Remedyf("grant the user read access to %s.%s", p.Table.Name, subject.Column)
			}
			continue
		}
		if secret, err := p.planner.catalog.IsSecret(ctx, row.Get(subject.Table), row.Get(subject.Column)); secret || err != nil {
			return secret, err
		}
	}
	return false, nil
}
