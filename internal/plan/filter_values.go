package plan

import (
	"context"
	"fmt"
	"strings"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/schema"
)

// checkScript refuses a script that the instance drops. No row can both equal and differ from a result,
// so one comes back only if both conditions were dropped.
func (r *resolver) checkScript(ctx context.Context, script string) error {
	if r.lenient || query.IsStockCall(script) {
		return nil
	}
	never := query.And(query.Where(sysID, "=", script), query.Where(sysID, "NOT IN", script))
	dropped, err := r.hasRow(ctx, "sys_db_object", never)
	if !dropped {
		return unlessRefused(err)
	}
	unknown := problem.Usagef("the instance cannot evaluate %s, and would drop its condition", problem.Quote(script))
	if meant := query.MeantFunction(script); meant != "" {
		return unknown.Remedyf("correct the function's name; the nearest documented one is %s", meant)
	}
	return unknown.Remedyf("correct the script; a script include must be enabled for the sandbox, and open to the user")
}

// checkName refuses what a form shows in place of what the column stores: a name for an id, or a label for a value.
// Such a condition matches no row, or when negated leaves none out.
func (r *resolver) checkName(ctx context.Context, term query.Term, column discovery.Column, value string) error {
	catalog := r.planner.catalog
	switch {
	case r.lenient:
		return nil
	case term.Operator == "INSTANCEOF":
		_, err := catalog.Table(ctx, strings.ToLower(value))
		if problem.IsUsage(err) {
			return err
		}
		return unlessRefused(err)
	case !term.Equates():
		return nil
	case column.Reference != "" || column.Type == "GUID":
		return r.checkID(ctx, term, column, value)
	case column.Type == "sys_class_name":
		if class := catalog.TableLabelled(value); class != "" {
			return problem.Usagef("%s holds a table's name, and %s is a label", term.Field, problem.Quote(value)).Remedyf("write %s", class)
		}
	case column.Choice && schema.KindOf(column.Type) == schema.Text:
		stored, err := catalog.ChoiceValue(ctx, r.Table, column.Name, value)
		if stored == "" {
			return err
		}
		// An import may have stored the label itself.
		return r.unlessHeld(ctx, term.Field, value,
			problem.Usagef("%s cannot hold %s", term.Field, problem.Quote(value)).Remedyf("%s", writeChoice(stored)))
	}
	return nil
}

func writeChoice(stored string) string {
	return fmt.Sprintf("write the choice's value, %s, and not its label", problem.Quote(stored))
}

// checkID lets an unusual id pass if some row has it or points to it.
func (r *resolver) checkID(ctx context.Context, term query.Term, column discovery.Column, value string) error {
	if query.IsUsualID(value) || value == "global" || column.Type == "glide_list" && strings.ContainsAny(value, "@,") {
		return nil
	}
	target, err := r.planner.catalog.TargetOf(ctx, r.Table, column.Name)
	if err != nil || target.Table == "" {
		return unlessRefused(err)
	}
	mistake := problem.Usagef("%s holds the sys_id of a row of %s, and %s is none", term.Field, target.Table, problem.Quote(value)).
		Remedyf("write the row's sys_id")
	if target.NameField != "" {
		mistake = mistake.Remedyf("to go by name, write %s", problem.Quote(target.NameField+term.Operator+strings.Join(term.Values, ",")))
	}
	if exists, err := r.hasRow(ctx, target.Table, query.Equal(sysID, value)); exists || unlessRefused(err) != nil {
		return err
	}
	return r.unlessHeld(ctx, term.Field, value, mistake)
}

// unlessHeld returns the mistake, unless a row has that value after all.
func (r *resolver) unlessHeld(ctx context.Context, field, value string, mistake error) error {
	held, err := r.hasRow(ctx, r.Table.Name, query.Equal(field, value))
	if held || err != nil {
		return unlessRefused(err)
	}
	return mistake
}

// hasRow counts a row that ACLs hide.
func (r *resolver) hasRow(ctx context.Context, table string, where query.Query) (bool, error) {
	page, err := r.planner.client.Sample(ctx, servicenow.Select(servicenow.Source{Table: table}), where, 1)
	if err != nil {
		return false, err
	}
	defer page.Release()
	return len(page.Rows)+page.Hidden > 0, nil
}

// unlessRefused drops the instance's refusal of a question that no stream needs the right to ask.
func unlessRefused(err error) error {
	if problem.IsFatal(err) {
		return nil
	}
	return err
}
