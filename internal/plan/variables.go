package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/producer"
)

const (
	// variablesField holds the answers in a message. In the settings, variablePrefix and a name stand for one of them.
	variablesField = "variables"
	variablePrefix = variablesField + "."

	requestedItems = "sc_req_item"
	optionsTable   = "sc_item_option"
	questionsTable = "question"
	// setName is the name by which scripts know a multi-row set.
	setName = "variable_set.internal_name"
)

// answerTable says where a table holds the parts of an answer.
type answerTable struct {
	name string
	// link holds the id of the row that the answer belongs to, and owner, if there is one, that row's table.
	link, owner     string
	variable, value string
	// set and row are empty unless each answer is a cell of a multi-row set.
	set, row string
}

var (
	itemAnswers     = answerTable{name: "sc_item_option_mtom", link: "request_item", variable: "sc_item_option.item_option_new", value: "sc_item_option.value"}
	producerAnswers = answerTable{name: "question_answer", link: "table_sys_id", owner: "table_name", variable: "question", value: "value"}
	cellAnswers     = answerTable{
		name: "sc_multi_row_question_answer", link: "parent_id", variable: "item_option_new", value: "value", set: "variable_set", row: "row_index",
	}
)

func (t answerTable) variableName() string { return t.variable + ".name" }
func (t answerTable) variableType() string { return t.variable + ".type" }

// grants lists the tables and fields without which no answer of the table can be read.
func (t answerTable) grants() []*servicenow.Selection {
	fields := func(table string, names ...string) *servicenow.Selection {
		return servicenow.Select(servicenow.Source{Table: table}, names...)
	}
	variables := fields("item_option_new", "type")
	switch t {
	case itemAnswers:
		return []*servicenow.Selection{fields(t.name, t.link, optionsTable), fields(optionsTable, "item_option_new", "value"), variables}
	case producerAnswers:
		variables = fields(questionsTable, "type")
	}
	return []*servicenow.Selection{fields(t.name, t.link, t.variable, t.value, t.set, t.row), variables}
}

// answerSource is an answerTable resolved against the dictionary.
type answerSource struct {
	answerTable
	// rows lacks the names that must not leave, so that those answers go by their variable's id.
	rows *servicenow.Selection
	rule discovery.Rule
}

// variables is the part of a plan that reads a row's catalog answers.
type variables struct {
	sources []answerSource
	// masks and excluded hold the settings for single variables, by name.
	masks    map[string]transform.Mask
	excluded []string
	masker   *transform.Rows

	catalog        *discovery.Catalog
	baseTable      string
	maxConnections int
}

func isVariable(s config.Stream, name string) bool {
	return s.Variables && (name == variablesField || strings.HasPrefix(name, variablePrefix))
}

var variablesColumn = discovery.Column{Name: variablesField, Label: "Variables", Type: "string"}

// withoutSingleVariables returns the stream as far as it concerns columns.
func withoutSingleVariables(s config.Stream) config.Stream {
	isSingle := func(name string) bool { return strings.HasPrefix(name, variablePrefix) }
	s.ExcludeFields, s.Mask = slices.DeleteFunc(slices.Clone(s.ExcludeFields), isSingle), maps.Clone(s.Mask)
	maps.DeleteFunc(s.Mask, func(name, _ string) bool { return isSingle(name) })
	return s
}

// addVariables ends the value's columns with the map of answers, whether or not fields lists it.
func (r *resolver) addVariables(names []string) []string {
	if !r.Stream.Variables || slices.Contains(r.Stream.ExcludeFields, variablesField) {
		return names
	}
	r.use(variablesColumn)
	return append(names, variablesField)
}

// planVariables resolves the tables of answers, and the settings of s that name single variables.
func (r *resolver) planVariables(ctx context.Context, s config.Stream) {
	masked, excluded := r.singleVariables(ctx, "mask", slices.Sorted(maps.Keys(s.Mask)), s.Inherited.Mask),
		r.singleVariables(ctx, "exclude_fields", s.ExcludeFields, s.Inherited.ExcludeFields)
	if !slices.Contains(r.read, variablesField) || !s.Variables {
		return
	}
	if r.Table.IsView() {
		r.fail("variables", problem.Usagef("%s is a view, whose rows have no variables", s.Table).
			Remedyf("use its table %s instead, or set variables: false", r.Table.Members[0].Table))
		return
	}
	catalog := r.planner.catalog
	lineage := catalog.Lineage(r.Table.Name)
	v := &variables{
		masks: map[string]transform.Mask{}, excluded: excluded,
		catalog: catalog, baseTable: lineage[len(lineage)-1], maxConnections: r.planner.cfg.ServiceNow.MaxConnections,
	}
	for _, name := range masked {
		v.masks[name] = transform.MaskOf(config.Transforms{Mask: map[string]string{name: s.Mask[variablePrefix+name]}}, name)
	}
	var err error
	v.masker, err = transform.NewRows(config.Transforms{Mask: s.Mask, MaskKey: s.MaskKey}, r.privacy.MaskKey, nil)
	if err != nil {
		r.fail("mask", err)
	}
	tables := []answerTable{producerAnswers, cellAnswers}
	if slices.Contains(lineage, requestedItems) || slices.Contains(r.Table.Descendants, requestedItems) {
		tables = append(tables, itemAnswers)
	}
	for _, table := range tables {
		source, err := resolveAnswers(ctx, catalog, table)
		switch {
		case err != nil:
			r.fail("variables", err)
		case source.rule.Action == discovery.Omit:
			r.Warnings.Add(problem.Warnf("variables: the answers in %s are left out, since %s", table.name, source.rule.Why))
		default:
			v.sources = append(v.sources, source)
		}
	}
	for _, name := range v.tables() {
		table, err := catalog.Table(ctx, name)
		if err != nil {
			r.fail("variables", err)
		} else if table.Unaudited != "" && s.Mode != config.Initial {
			r.Warnings.Add(problem.Warnf("variables: deletes from %s are not audited, since %s, so only a full pass finds deleted answers", name, table.Unaudited).
				Remedyf("have them audited"))
		}
	}
	r.variables = v
}

// singleVariables returns the variables among a setting's names. It refuses one that does not exist, which would hide nothing.
func (r *resolver) singleVariables(ctx context.Context, setting string, names, inherited []string) (found []string) {
	for _, full := range names {
		name, ok := strings.CutPrefix(full, variablePrefix)
		switch {
		case !ok:
			continue
		case !r.Stream.Variables && !r.lenient && !slices.Contains(inherited, full):
			r.fail(setting, problem.Usagef("%s is a catalog variable, and the stream publishes none", full).Remedyf("set variables: true, or remove it"))
		case r.Stream.Variables && !r.lenient:
			if err := r.planner.requireSomewhere(ctx, full); err != nil {
				r.fail(setting, err)
			}
		}
		found = append(found, name)
	}
	return found
}

// hasVariable reports whether the instance has a variable, or a multi-row set, of that name.
func (p *Planner) hasVariable(ctx context.Context, name string) (bool, error) {
	for _, in := range [][2]string{{questionsTable, "name"}, {"item_option_new_set", "internal_name"}} {
		page, err := p.client.Sample(ctx, servicenow.Select(servicenow.Source{Table: in[0]}, in[1]), query.Equal(in[1], name), 1)
		if err != nil {
			return false, err
		}
		found := len(page.Rows) > 0 && strings.EqualFold(page.Rows[0].Get(in[1]), name)
		page.Release()
		if found {
			return true, nil
		}
	}
	return false, nil
}

func resolveAnswers(ctx context.Context, catalog *discovery.Catalog, t answerTable) (answerSource, error) {
	source := answerSource{answerTable: t}
	table, err := catalog.Table(ctx, t.name)
	if err != nil {
		return source, err
	}
	fields := slices.DeleteFunc([]string{t.link, t.owner, t.variable, t.variableType(), t.set, t.row}, func(name string) bool { return name == "" })
	for _, name := range fields {
		column, err := catalog.Resolve(ctx, table, name)
		if err := cmp.Or(err, RefuseRuled(column)); err != nil {
			return source, err
		}
	}
	names := []string{t.variableName()}
	if t.set != "" {
		names = append(names, setName)
	}
	for _, name := range names {
		if column, err := catalog.Resolve(ctx, table, name); err == nil && column.Rule.Action == discovery.Publish {
			fields = append(fields, name)
		} else if err != nil && !problem.IsUsage(err) {
			return source, err
		}
	}
	value, err := catalog.Resolve(ctx, table, t.value)
	source.rows, source.rule = servicenow.Select(servicenow.Source{Table: t.name}, append(fields, t.value)...), value.Rule
	if errors.Is(err, discovery.ErrSecret) {
		cause, _ := problem.Split(err)
		source.rule, err = discovery.Rule{Action: discovery.Omit, Why: cause}, nil
	}
	return source, err
}

// describe lists all that decides what the map holds.
func (v *variables) describe() []string {
	if v == nil {
		return nil
	}
	var lines []string
	for _, s := range v.sources {
		lines = append(lines, fmt.Sprintf("answers %s %q %s", s.name, s.rows.Fields, v.masker.DescribeMask(ruleMask(s.rule))))
	}
	for _, name := range slices.Sorted(maps.Keys(v.masks)) {
		lines = append(lines, "variable "+name+" "+v.masker.DescribeMask(v.masks[name]))
	}
	for _, name := range slices.Sorted(slices.Values(v.excluded)) {
		lines = append(lines, "without variable "+name)
	}
	return lines
}

func ruleMask(rule discovery.Rule) transform.Mask {
	return map[discovery.Action]transform.Mask{discovery.Hash: transform.RuleHash, discovery.Blank: transform.Blank}[rule.Action]
}

// describeVariables keeps a map that was made under other masks from leaving again as an earlier value.
func (p *Plan) describeVariables(spec *producer.Spec) {
	if p.variables != nil {
		spec.Copies, spec.CopyRules = append(spec.Copies, variablesField), append(spec.CopyRules, p.variables.describe()...)
	}
}

// MaskedVariables lists every name under which an earlier map of answers may hold one that is masked now.
func (p *Plan) MaskedVariables(ctx context.Context) (names []string, err error) {
	scan := servicenow.Scan{
		Select: servicenow.Select(servicenow.Source{Table: questionsTable}, "name"), Where: query.Equal("type", discovery.MaskedVariable),
	}
	err = p.pager.EachRow(ctx, scan, func(row servicenow.Row) { names = append(names, answerNames(row.Get("name"), row.ID())...) })
	return names, err
}

// treatments says what becomes of the answers that are private.
func (v *variables) treatments() []Treatment {
	if v == nil {
		return nil
	}
	all := []Treatment{{variablesField, ByRow, "the answers to masked catalog variables are left out"}}
	for _, s := range v.sources {
		if s.rule.Action != discovery.Publish {
			all = append(all, Treatment{variablesField, s.rule.Action.String(), s.rule.Why})
		}
	}
	for name, mask := range v.masks {
		action := config.MaskBlank
		if mask.Hashes() {
			action = config.MaskHash
		}
		all = append(all, Treatment{variablePrefix + name, action, "mask"})
	}
	for _, name := range v.excluded {
		all = append(all, Treatment{variablePrefix + name, config.Omit, "exclude_fields"})
	}
	return all
}

// HasVariables reports whether messages hold catalog answers, which change without stamping their row.
func (p *Plan) HasVariables() bool { return p.variables != nil }
