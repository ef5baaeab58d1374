package discovery

import (
	"context"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/servicenow"
)

// Conditional is a field whose value may leave in some rows and not in others.
type Conditional struct {
	Field string
	// Inputs are the fields that tell which, and must be read with it.
	Inputs []string
	kind   conditionalKind
	// displayed says that it holds a reference as its display value.
	displayed bool
}

type conditionalKind uint8

const (
	answer         conditionalKind = iota // to a catalog variable; the input is the variable's type
	copiedValue                           // in an audit, history or journal row; the inputs are its table and column
	deletedDisplay                        // the display value of a deleted row; the input is its table
)

// displayedCopies are the fields of sys_history_line that show a value as a form does.
var displayedCopies = []string{"old", "new"}

// answerTables hold the answers to catalog variables in answerColumn. Each has its reference to the variable.
var answerTables = map[string]string{
	"sc_item_option": "item_option_new", "question_answer": "question", "sc_multi_row_question_answer": "item_option_new",
}

const answerColumn = "value"

// MaskedVariable is the type of the catalog variables whose answers never leave.
const MaskedVariable = "25"

// conditionalsOf returns the conditions on one column of a table or view. The names get the lead of a dot-walk.
func conditionalsOf(table *Table, lead, column string) []Conditional {
	all := conditionalsIn(append([]string{table.Name}, table.Ancestors...), lead)
	for _, m := range table.Members {
		all = append(all, conditionalsIn(append([]string{m.Table}, m.Ancestors...), lead+m.Prefix+"_")...)
	}
	return slices.DeleteFunc(all, func(c Conditional) bool { return c.Field != lead+column })
}

func conditionalsIn(lineage []string, prefix string) []Conditional {
	var all []Conditional
	for _, class := range lineage {
		class = strings.TrimPrefix(class, archivePrefix)
		if variable, ok := answerTables[class]; ok {
			all = append(all, Conditional{prefix + answerColumn, []string{prefix + variable + ".type"}, answer, false})
		}
		if class == "sys_audit_delete" {
			all = append(all, Conditional{prefix + "display_value", []string{prefix + "tablename"}, deletedDisplay, true})
		}
		for _, subject := range subjectsOf(class, nil, prefix) {
			for _, value := range subject.Values {
				all = append(all, Conditional{value, []string{subject.Table, subject.Column}, copiedValue, slices.Contains(displayedCopies, value[len(prefix):])})
			}
		}
	}
	return all
}

func (meta *metadata) holdsCopies(table string) bool {
	return len(conditionalsIn(meta.lineage(table), "")) > 0
}

// holdsAnswers reports whether a column is that of catalog answers.
func (meta *metadata) holdsAnswers(table, column string) bool {
	return slices.ContainsFunc(conditionalsIn(meta.lineage(table), ""), func(c Conditional) bool { return c.kind == answer && c.Field == column })
}

// Conditionals picks those of a table's columns and dot-walks, which must resolve, that have a condition.
func (c *Catalog) Conditionals(ctx context.Context, table *Table, fields []string) ([]Conditional, error) {
	var all []Conditional
	for _, field := range fields {
		holder, lead := table, field[:strings.LastIndex(field, ".")+1]
		if lead != "" {
			_, last, err := c.follow(ctx, table, field)
			if err != nil {
				return nil, err
			}
			holder = last
		}
		all = append(all, conditionalsOf(holder, lead, field[len(lead):])...)
	}
	if slices.ContainsFunc(all, func(c Conditional) bool { return c.kind == deletedDisplay }) {
		c.watchDisplays()
	}
	return all, nil
}

// IsAnswer reports whether the field holds answers to catalog variables.
func (c Conditional) IsAnswer() bool { return c.kind == answer }

// Hides reports whether a row's value of the field must be left out. It must also where the inputs do not tell.
func (c *Catalog) Hides(ctx context.Context, field Conditional, row servicenow.Row) (bool, error) {
	value, first := row.Get(field.Field), strings.ToLower(row.Get(field.Inputs[0]))
	switch {
	case value == "":
		return false, nil
	case field.kind == answer:
		return first == "" || first == MaskedVariable, nil
	case field.kind == deletedDisplay:
		if _, known := c.metadata.Load().objects[first]; !known {
			return true, nil
		}
		return c.displaysSecret(ctx, Column{Reference: first})
	}
	column := row.Get(field.Inputs[1])
	if value == column && (column == "DELETED" || column == "RECOVERED") { // the platform's marks, which are about no column
		return false, nil
	}
	ordinary, err := c.isOrdinary(ctx, first, strings.ToLower(column))
	return !ordinary, err
}
