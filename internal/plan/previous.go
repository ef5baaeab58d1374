package plan

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/producer"
)

const expressions = "skip_if or set"

// recalled returns the field of an input old.<field> or changed("<field>"). Without previous, old may be a column of the table.
func (r *resolver) recalled(input string) (field string, ok bool) {
	if field, ok := transform.ChangedField(input); ok {
		return field, true
	}
	_, isColumn := r.Table.Column("old")
	field, ok = transform.OldField(input)
	return field, ok && (r.Stream.KeepsPrevious() || !isColumn)
}

// watch checks that the ledger has a field's past, which is so only for the columns of the value.
func (r *resolver) watch(ctx context.Context, input, field string, value []string) {
	if !r.Stream.KeepsPrevious() {
		r.fail(expressions, problem.Usagef("%s needs the row's earlier values, which the stream does not keep", input).Remedyf("set previous: true"))
		return
	}
	if r.computed(field) {
		r.fail(expressions, problem.Usagef("%s names a computed field, which no expression can read", input).
			Remedyf("name a column that set does not replace"))
		return
	}
	if _, ok := r.require(ctx, expressions, field); ok && !slices.Contains(value, field) {
		r.fail(expressions, problem.Usagef("%s names a column that messages do not hold, so its earlier value is not kept", input).
			Remedyf("add %s to fields, or take it out of exclude_fields", field))
	}
}

// describeConditionals tells a format which of its columns may leave only in some rows, and what decides that.
func (p *Plan) describeConditionals(spec *producer.Spec) {
	if !p.Stream.KeepsPrevious() {
		return
	}
	for _, c := range p.conditionals {
		if c.IsAnswer() {
			spec.Answers = append(spec.Answers, c.Field)
		} else {
			spec.Copies = append(spec.Copies, c.Field)
		}
	}
	if len(spec.Copies) > 0 {
		spec.CopyRules = append(p.planner.catalog.DescribeHidden(), transform.DescribeRuleKey(p.privacy.MaskKey))
	}
}
