package transform

import (
	"fmt"

	"github.com/nowstream/nowstream/internal/config"
)

// DescribeMask tells masks apart, and the keys of hashes too, by what they make of a fixed text.
func (r *Rows) DescribeMask(mask Mask) string {
	return fmt.Sprintf("mask %q", r.Mask(new(Scratch), mask, []byte("nowstream")))
}

// DescribeInputs says as what kind, and through which mask, each expression sees each of its columns.
func (r *Rows) DescribeInputs() []string {
	var lines []string
	for _, e := range r.all() {
		lines = append(lines, r.describeInputs(e)...)
	}
	return lines
}

// DescribeField gives the expression of the i-th computed field, and how it sees its columns.
func (r *Rows) DescribeField(i int) []string {
	return append(r.describeInputs(r.set[i]), r.set[i].source)
}

func (r *Rows) describeInputs(e *expression) (lines []string) {
	for i, in := range r.reads[e] {
		lines = append(lines, fmt.Sprintf("%s reads %s %d %s", e.setting, e.inputs[i], in.Kind, r.DescribeMask(in.mask)))
	}
	return lines
}

// DescribeRuleKey is DescribeMask for the key of the privacy rules, which may be unset.
func DescribeRuleKey(ruleKey config.Secret) string {
	key, _ := reveal(ruleKey) // NewRows reports a key that cannot be read
	return (&Rows{ruleKey: key}).DescribeMask(RuleHash)
}
