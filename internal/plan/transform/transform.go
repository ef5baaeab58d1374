// Package transform evaluates skip_if and set, and masks fields, for table rows and for free-form objects.
//
// skip_if sees the real values. A computed field sees masked values, so that it cannot carry one out,
// unless it is masked itself. No expression sees the real value of a column under a privacy rule.
package transform

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/expr-lang/expr/types"

	"github.com/nowstream/nowstream/internal/config"
)

// Inputs returns the columns that the expressions read, sorted. A dot-walk keeps its dots.
func Inputs(t config.Transforms) ([]string, error) {
	r, err := parseRules(t, false)
	if err != nil {
		return nil, err
	}
	return r.inputs(), nil
}

// rules are a stream's expressions.
type rules struct {
	skipIf *expression // nil if unset
	names  []string    // of the computed fields, sorted
	set    []*expression
}

func parseRules(t config.Transforms, nested bool) (rules, error) {
	r := rules{names: slices.Sorted(maps.Keys(t.Set))}
	var errs []error
	if t.SkipIf != "" {
		e, err := parse("skip_if", t.SkipIf, nested)
		r.skipIf, errs = e, append(errs, err)
	}
	for _, name := range r.names {
		e, err := parse("set."+name, t.Set[name], nested)
		r.set, errs = append(r.set, e), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return r, err
	}
	for _, e := range r.all() {
		e.private = map[string]bool{}
		for _, name := range e.inputs {
			e.private[name] = MaskOf(t, name) != Clear
		}
	}
	return r, nil
}

func (r rules) all() []*expression {
	if r.skipIf == nil {
		return r.set
	}
	return append([]*expression{r.skipIf}, r.set...)
}

func (r rules) inputs() []string {
	var inputs []string
	for _, e := range r.all() {
		inputs = append(inputs, e.inputs...)
	}
	slices.Sort(inputs)
	return slices.Compact(inputs)
}

func (r rules) compileSkipIf(typeOf func(input string) types.Type) error {
	if r.skipIf == nil {
		return nil
	}
	result, err := r.skipIf.compile(typeOf)
	if err == nil && result.Kind() != reflect.Bool && result.Kind() != reflect.Interface {
		return r.skipIf.invalid(fmt.Errorf("gives %s, not true or false", result))
	}
	return err
}

func (r rules) skips(m *machine, value func(input int) any) (bool, error) {
	if r.skipIf == nil {
		return false, nil
	}
	result, err := m.run(r.skipIf, value)
	skip, ok := result.(bool)
	if !ok && result != nil {
		return false, errors.New("skip_if gave neither true nor false")
	}
	return skip, err
}
