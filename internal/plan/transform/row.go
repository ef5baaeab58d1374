package transform

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/types"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/schema"
)

// Column is what an expression needs to know of a column that it reads.
type Column struct {
	Kind  schema.Kind
	Index int // what a Row knows it by
	// Rule is the mask of a privacy rule, which every expression sees it through.
	Rule Mask
}

// Row gives a column's text as the Table API sent it.
type Row func(index int) []byte

// Rows transforms the rows of one table. It is safe for concurrent use, with a Scratch for each goroutine.
type Rows struct {
	// Computed are the fields of set, sorted by name.
	Computed []schema.Field

	rules
	reads            map[*expression][]input
	columns          [][]int // those that each computed field reads
	maskKey, ruleKey []byte
}

type input struct {
	Column
	mask Mask
}

// Scratch holds the results for one row, until the next. The zero value is ready, and must not be copied once used.
type Scratch struct {
	machine    machine
	hasher     hasher
	ruleHasher hasher
	computed   [][]byte
	hashes     []byte
}

// NewRows checks the expressions against the readable columns, which lookup finds. Secret columns must not be among them.
// The key of the privacy rules is unset if no column is hashed by one.
func NewRows(t config.Transforms, ruleKey config.Secret, lookup func(name string) (Column, bool)) (*Rows, error) {
	parsed, parseErr := parseRules(t, false)
	key, keyErr := maskKey(t)
	if err := errors.Join(parseErr, keyErr); err != nil {
		return nil, err
	}
	r := &Rows{rules: parsed, maskKey: key, reads: map[*expression][]input{}}
	if ruleKey.IsSet() {
		r.ruleKey, keyErr = reveal(ruleKey)
		if keyErr != nil {
			return nil, keyErr
		}
	}
	var errs []error
	for _, e := range r.all() {
		for _, name := range e.inputs {
			column, ok := lookup(name)
			if !ok {
				errs = append(errs, problem.Usagef("%s reads %s, which is not a readable column", e.setting, name).
					Remedyf("correct the name; an expression sees neither secret columns nor computed fields"))
			}
			mask := column.Rule
			if slices.Contains(e.inputs, oldPrefix+name) { // it is known only masked, and the two must compare
				mask = max(mask, MaskOf(t, name))
			}
			r.reads[e] = append(r.reads[e], input{Column: column}.masked(mask))
		}
	}
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	errs = append(errs, r.compileSkipIf(r.inputTypes(r.skipIf)))
	for i, e := range r.set {
		if MaskOf(t, r.names[i]) == Clear {
			r.maskInputs(t, e)
		}
		var columns []int
		for _, in := range r.reads[e] {
			columns = append(columns, in.Index)
		}
		r.columns = append(r.columns, columns)
		kind, err := r.compileField(e)
		r.Computed, errs = append(r.Computed, schema.Field{Name: r.names[i], Kind: kind}), append(errs, err)
	}
	return r, errors.Join(errs...)
}

func (r *Rows) maskInputs(t config.Transforms, e *expression) {
	for i, name := range e.inputs {
		r.reads[e][i] = r.reads[e][i].masked(MaskOf(t, name))
	}
}

func (in input) masked(mask Mask) input {
	in.mask = max(in.mask, mask)
	if in.mask.Hashes() {
		in.Kind = schema.Text
	}
	return in
}

func (r *Rows) inputTypes(e *expression) func(string) types.Type {
	return func(name string) types.Type {
		switch r.reads[e][slices.Index(e.inputs, name)].Kind {
		case schema.Boolean:
			return types.Bool
		case schema.Integer:
			return types.Int
		case schema.Float, schema.Decimal:
			return types.Float64
		case schema.Date, schema.DateTime, schema.Time:
			return types.TypeOf(time.Time{})
		}
		return types.String
	}
}

// compileField works out the kind of a computed field. A result whose type depends on the row is published as text.
func (r *Rows) compileField(e *expression) (schema.Kind, error) {
	result, err := e.compile(r.inputTypes(e))
	if err != nil {
		return schema.Text, err
	}
	switch zero := reflect.Zero(result); {
	case result == reflect.TypeFor[time.Time]():
		return schema.DateTime, nil
	case result == reflect.TypeFor[time.Duration](), zero.CanFloat():
		return schema.Float, nil
	case zero.CanInt(), zero.CanUint():
		return schema.Integer, nil
	case result.Kind() == reflect.Bool:
		return schema.Boolean, nil
	case result.Kind() == reflect.String, result.Kind() == reflect.Interface:
		return schema.Text, nil
	}
	return schema.Text, e.invalid(errors.New("gives a list or a map, which needs join() or toJSON() around it"))
}

// Reads returns the indexes of the columns that the i-th computed field reads.
func (r *Rows) Reads(i int) []int { return r.columns[i] }

// Apply reports whether skip_if holds, and otherwise leaves the computed fields in s. An error never holds a value.
func (r *Rows) Apply(s *Scratch, row Row) (skip bool, err error) {
	s.hashes = s.hashes[:0]
	if skip, err := r.skips(&s.machine, r.values(s, r.skipIf, row)); skip || err != nil {
		return skip, err
	}
	return false, r.Compute(s, row)
}

// Compute leaves the computed fields in s, whether or not skip_if holds.
func (r *Rows) Compute(s *Scratch, row Row) error {
	for len(s.computed) < len(r.set) {
		s.computed = append(s.computed, []byte{})
	}
	for i, e := range r.set {
		result, err := s.machine.run(e, r.values(s, e, row))
		if err != nil {
			return err
		}
		var ok bool
		s.computed[i], ok = appendText(s.computed[i][:0], result)
		if !ok {
			return fmt.Errorf("%s gave a list or a map", e.setting)
		}
	}
	return nil
}

// Computed returns the i-th computed field, spelt as the Table API would. Nil is empty.
func (s *Scratch) Computed(i int) []byte { return s.computed[i] }

// values gives an expression its inputs: empty text is "", an empty boolean is false, and any other empty value nil.
func (r *Rows) values(s *Scratch, e *expression, row Row) func(int) any {
	return func(i int) any {
		in := r.reads[e][i]
		text := r.Mask(s, in.mask, row(in.Index))
		if in.Kind == schema.Boolean && len(text) == 0 {
			return false
		}
		return in.Kind.Parse(text)
	}
}

// Mask hides a value. An empty one stays empty.
func (r *Rows) Mask(s *Scratch, mask Mask, text []byte) []byte {
	switch {
	case mask == Blank:
		return []byte{}
	case mask == Clear || len(text) == 0:
		return text
	}
	start := len(s.hashes)
	if mask == RuleHash {
		s.hashes = s.ruleHasher.appendHash(s.hashes, r.ruleKey, text)
	} else {
		s.hashes = s.hasher.appendHash(s.hashes, r.maskKey, text)
	}
	return s.hashes[start:]
}

// appendText spells a result as the Table API would, so that it takes the same way into a message as a column.
func appendText(dst []byte, result any) ([]byte, bool) {
	switch v := result.(type) {
	case nil:
		return dst, true
	case string:
		return append(dst, strings.ToValidUTF8(v, "\uFFFD")...), true
	case bool:
		return strconv.AppendBool(dst, v), true
	case time.Time:
		return v.UTC().AppendFormat(dst, time.DateTime), true
	case time.Duration:
		return appendText(dst, v.Seconds())
	}
	switch v := reflect.ValueOf(result); {
	case v.CanInt():
		return strconv.AppendInt(dst, v.Int(), 10), true
	case v.CanUint():
		return strconv.AppendUint(dst, v.Uint(), 10), true
	case v.CanFloat():
		return strconv.AppendFloat(dst, v.Float(), 'f', -1, 64), true
	}
	return dst, false
}
