package transform

import (
	"errors"
	"strings"

	"github.com/expr-lang/expr/ast"
)

// Both ways to ask about a row's past are inputs of an expression, named as they are written.
const (
	oldPrefix       = "old."
	changedFunction = "changed"
	changedPrefix   = changedFunction + `("`
	changedSuffix   = `")`
)

// OldField returns the field of an input old.<field>.
func OldField(input string) (field string, ok bool) { return strings.CutPrefix(input, oldPrefix) }

// ChangedField returns the field of an input changed("<field>").
func ChangedField(input string) (field string, ok bool) {
	rest, ok := strings.CutPrefix(input, changedPrefix)
	return strings.TrimSuffix(rest, changedSuffix), ok
}

var errChangedArgument = errors.New(`changed() takes the name of one field in quotes, such as changed("state")`)

// changedInput names the input that a call of changed stands for. It reports false for any other arguments.
func changedInput(call *ast.CallNode) (string, bool) {
	if len(call.Arguments) != 1 {
		return "", false
	}
	field, ok := call.Arguments[0].(*ast.StringNode)
	if !ok {
		return "", false
	}
	return changedPrefix + field.Value + changedSuffix, true
}

// SkipIfReads returns the indexes of the columns that skip_if reads.
func (r *Rows) SkipIfReads() (indexes []int) {
	for _, in := range r.reads[r.skipIf] {
		indexes = append(indexes, in.Index)
	}
	return indexes
}
