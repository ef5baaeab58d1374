package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/producer"
)

const classField = "sys_class_name"

var className = regexp.MustCompile(`^[a-z0-9_$]{1,80}$`)

// classes is the part of a plan by which each row gets the columns of its own class. A class is planned when its first
// row comes, since most of the CMDB's thousand classes have none.
type classes struct {
	// childOnly holds the names in the settings that the table lacks and some child has.
	childOnly map[string]bool
	// listed says that Plan.Rows selects only what tells a row's class, so that no column is read twice.
	listed  bool
	ownRows *servicenow.Selection

	mu sync.Mutex
	// plans is by class, and byName by each value of sys_class_name that has been met.
	plans, byName map[string]*Plan
	// unlisted holds the columns that rows of a class have held and its dictionary lacks, as class.column.
	unlisted map[string]bool
}

// showsChildren reports whether a stream publishes child classes with their own columns. One of a pattern does so in place
// of its children's streams, which would publish the same rows to the same topic.
func showsChildren(s config.Stream, table *discovery.Table) bool {
	return table.Has(classField) && (s.Children || slices.ContainsFunc(table.Descendants, s.SameTopic.Has))
}

// planWithClasses plans the rows of the table itself, and prepares for those of its children.
func (p *Planner) planWithClasses(ctx context.Context, in planInput) (*Plan, error) {
	s, table := in.stream, in.table
	if rule := table.Rule(classField); rule.Action != discovery.Publish {
		return nil, problem.InSetting("children", problem.Usagef("each message names its class, which would give %s away: %s", classField, rule.Why).
			Remedyf("turn children off, or remove the rule"))
	}
	c := &classes{
		childOnly: map[string]bool{}, listed: len(table.Descendants) > 0,
		plans: map[string]*Plan{}, byName: map[string]*Plan{}, unlisted: map[string]bool{},
	}
	for _, name := range slices.Concat(s.Fields, s.ExcludeFields, s.Headers, s.DisplayValues, slices.Collect(maps.Keys(s.Mask)), slices.Collect(maps.Keys(s.Rename))) {
		if column := firstStep(name); !table.Has(column) && s.Set[name] == "" && !c.childOnly[name] && !isVariable(s, name) {
			found, err := p.catalog.DescendantHas(ctx, table, column)
			if err != nil {
				return nil, err
			}
			c.childOnly[name] = found
		}
	}
	plan, err := p.planTable(ctx, c.inputOf(in, table))
	if err != nil {
		return nil, err
	}
	plan.classes, c.ownRows = c, plan.Rows
	if c.listed {
		plan.Rows = servicenow.Select(plan.Rows.Source, classField)
		if plan.Hashed {
			plan.Versions = plan.Rows
		}
	}
	return plan, nil
}

func firstStep(name string) string {
	first, _, _ := strings.Cut(name, ".")
	return first
}

// inputOf turns the input of a table into that of one of its classes, which may be the table itself.
func (c *classes) inputOf(in planInput, class *discovery.Table) planInput {
	base := in.table
	in.stream = narrowed(in.stream, func(name string) bool {
		cast, isCast := strings.CutPrefix(firstStep(name), "ref_")
		if isCast && slices.Contains(base.Descendants, cast) {
			return cast != class.Name && !slices.Contains(class.Ancestors, cast) && !slices.Contains(class.Descendants, cast)
		}
		return c.childOnly[name] && !class.Has(firstStep(name))
	})
	in.stream.Table, in.baseTable, in.ofClass = class.Name, base.Name, true
	if class != base {
		in.table = class.Under(base)
	}
	// A share of plain Avro rows keeps its released subjects: the topic's for the table's own rows, and sn_<class> for the others.
	if s := &in.stream; s.InShare && s.Subject == config.SubjectTopic && s.Format == config.Avro && !s.HasEnvelope() && !s.HasRecordKey() {
		if class == base {
			in.baseTable = ""
		} else {
			s.Subject = config.SubjectTable
		}
	}
	return in
}

// narrowed returns the stream without those of its names for columns that a table lacks.
func narrowed(s config.Stream, lacks func(name string) bool) config.Stream {
	s.Mask, s.Rename = maps.Clone(s.Mask), maps.Clone(s.Rename)
	maps.DeleteFunc(s.Mask, func(name, _ string) bool { return lacks(name) })
	maps.DeleteFunc(s.Rename, func(name, _ string) bool {
		column, isDisplay := strings.CutPrefix(name, displayPrefix)
		return lacks(name) || isDisplay && lacks(column)
	})
	if len(s.Fields) > 0 {
		s.Fields = append(slices.DeleteFunc(slices.Clone(s.Fields), lacks), sysID)
	}
	for _, names := range []*[]string{&s.ExcludeFields, &s.Headers, &s.DisplayValues} {
		*names = slices.DeleteFunc(slices.Clone(*names), lacks)
	}
	return s
}

// ShowsChildren reports whether each row has the columns of its own class.
func (p *Plan) ShowsChildren() bool { return p.classes != nil }

// Class returns the plan of the rows that have a value of sys_class_name. Unless the plan shows children, that is the plan itself.
func (p *Plan) Class(ctx context.Context, name string) (*Plan, error) {
	c := p.classes
	if c == nil {
		return p, nil
	}
	c.mu.Lock()
	plan := c.byName[name]
	c.mu.Unlock()
	if plan != nil {
		return plan, nil
	}
	class, err := p.shownClass(ctx, name)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	plan = c.plans[class]
	c.mu.Unlock()
	if plan == nil {
		plan, err = p.planClass(ctx, class)
		if err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.plans[class] == nil {
		c.plans[class] = plan
	}
	c.byName[name] = c.plans[class]
	return c.plans[class], nil
}

// shownClass returns the class whose columns the rows of a class get: itself, or else the nearest ancestor that may be read.
// A row whose class does not extend the table, as after that class was dropped, gets the table's.
func (p *Plan) shownClass(ctx context.Context, name string) (string, error) {
	catalog := p.planner.catalog
	if name != p.Table.Name && className.MatchString(name) && !slices.Contains(p.Table.Descendants, name) {
		// The class may be new, and the catalog then reads the hierarchy again.
		if _, err := catalog.Table(ctx, name); err != nil && !problem.IsUsage(err) {
			return "", err
		}
	}
	lineage := catalog.Lineage(name)
	for _, class := range lineage[:max(0, slices.Index(lineage, p.Table.Name))] {
		if p.shows(class) {
			return class, nil
		}
	}
	return p.Table.Name, nil
}

func (p *Plan) shows(child string) bool {
	return p.planner.catalog.Serves(child) && (p.Stream.Children || p.Stream.SameTopic.Has(child))
}

// planClass is lenient, since the table's own plan has checked the settings.
func (p *Plan) planClass(ctx context.Context, class string) (*Plan, error) {
	catalog := p.planner.catalog
	in := planInput{stream: p.Stream, table: p.Table, topic: p.Topic, privacy: p.privacy, revision: catalog.Revision(), lenient: true}
	table := p.Table
	if class != table.Name {
		var err error
		table, err = catalog.Table(ctx, class)
		if err != nil {
			return nil, err
		}
	}
	in.stream.Filter = ""
	plan, err := p.planner.planTable(ctx, p.classes.inputOf(in, table))
	if err != nil {
		return nil, err
	}
	plan.Filter = p.Filter
	return plan, nil
}

// Of returns the plan of the class that a completed row was read from.
func (p *Plan) Of(row servicenow.Row) *Plan {
	if p.classes == nil {
		return p
	}
	p.classes.mu.Lock()
	defer p.classes.mu.Unlock()
	return p.classes.plans[row.Table()]
}

// FormatOf returns the format of a class that has been planned, and for any other that of the table.
func (p *Plan) FormatOf(class string) *producer.Format {
	if p.classes == nil || class == p.Table.Name {
		return p.Format
	}
	p.classes.mu.Lock()
	defer p.classes.mu.Unlock()
	return cmp.Or(p.classes.plans[class], p).Format
}

// LoadClasses reads the dictionaries of many classes in few requests, where Class would take one for each.
func (p *Plan) LoadClasses(ctx context.Context, names []string) error {
	planned := p.classes.planned()
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return planned[name] != nil })
	if len(names) < 2 {
		return nil
	}
	return p.planner.catalog.Load(ctx, names...)
}

// EachChild visits the plan of each child class whose columns are published, and reports all mistakes together.
// It keeps none of them, since there may be a thousand.
func (p *Plan) EachChild(ctx context.Context, visit func(class *Plan) error) error {
	if p.classes == nil {
		return nil
	}
	shown := slices.DeleteFunc(slices.Clone(p.Table.Descendants), func(class string) bool { return !p.shows(class) })
	if err := p.LoadClasses(ctx, shown); err != nil {
		return err
	}
	var mistakes []error
	for _, name := range shown {
		class, err := p.planClass(ctx, name)
		if err == nil {
			err = visit(class)
		}
		if err != nil && !problem.IsFatal(err) {
			return err
		}
		mistakes = append(mistakes, err)
	}
	return errors.Join(mistakes...)
}

// OwnRows selects all that a message of the table's own class needs.
func (p *Plan) OwnRows() *servicenow.Selection {
	if p.classes == nil {
		return p.Rows
	}
	return p.classes.ownRows
}

// planned returns the plans of the classes that have been met, by the value of sys_class_name.
func (c *classes) planned() map[string]*Plan {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.byName)
}

// checkedAt reports whether the plan, and that of each class, has been found to hold at a revision of the catalog.
func (p *Plan) checkedAt(revision uint64) bool {
	for _, class := range p.classes.planned() {
		if class.revision.Load() != revision {
			return false
		}
	}
	return p.revision.Load() == revision
}

// classesHold reports whether a fresh plan treats each class that has been met as the old one does.
func classesHold(ctx context.Context, old, fresh *Plan) (bool, error) {
	for name, was := range old.classes.planned() {
		is, err := fresh.Class(ctx, name)
		if err != nil || !samePlan(was, is) {
			return false, err
		}
		was.revision.Store(is.revision.Load())
	}
	return true, nil
}

// ChildClass returns a row's class, if that is a child and the plan shows children.
func (p *Plan) ChildClass(row servicenow.Row) (string, bool) {
	if p.classes == nil {
		return "", false
	}
	name := row.Get(classField)
	_, isChild := slices.BinarySearch(p.Table.Descendants, name)
	return name, isChild
}

// describeClasses adds to a digest which rows have the columns of their class.
func (p *Plan) describeClasses() []string {
	switch {
	case p.classes == nil:
		return nil
	case p.Stream.Children:
		return []string{"children"}
	}
	return []string{fmt.Sprintf("children %q", p.Stream.SameTopic)}
}

// Owns reports whether a message with these headers is about a row of the stream's table.
func (p *Plan) Owns(h producer.Headers) bool {
	ownStream := h.Stream == p.Stream.Name
	return h.Table == p.Stream.Table || ownStream && p.classes != nil ||
		(ownStream || p.classes != nil) && slices.Contains(p.Table.Descendants, h.Table)
}
