package endpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/types"
	"github.com/expr-lang/expr/vm"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// scope holds the values that an expression can name.
type scope = map[string]any

// compiler gathers the mistakes in an endpoint's settings, so that all are told at once.
type compiler struct {
	mistakes []error
	splitter *splitter

	// What expressions may name, by the moment at which they are evaluated.
	atStart, forCheck, beforePaging, beforePage, afterPage types.Map
}

func newCompiler(e config.Endpoint) *compiler {
	inputs, page, reply := types.Map{}, types.Map{}, types.Map{}
	for name := range e.Inputs {
		inputs[name] = types.String
	}
	for name := range e.Variables {
		page[name] = types.Any
	}
	if e.Paging.Preset != "" {
		page[presetVariable[e.Paging.Preset]], page[sizeVariable] = types.Any, types.Any
	}
	for name := range e.Reply {
		reply[name] = types.Any
	}
	c := &compiler{
		// Only inputs see the time, so that a resumed export asks for the same pages.
		atStart:      types.Map{"now": types.TypeOf(time.Time{})},
		forCheck:     types.Map{"inputs": inputs, "value": types.String},
		beforePaging: types.Map{"inputs": inputs},
		beforePage:   types.Map{"inputs": inputs, "page": page},
		afterPage: types.Map{
			"reply": reply, "status": types.Int, "count": types.Int, "total": types.Int, "last": types.Any,
			"header": types.TypeOf(func(string) string { return "" }),
		},
	}
	maps.Copy(c.afterPage, c.beforePage)
	var err error
	c.splitter, err = newSplitter(e.Items)
	c.reject("items", err)
	return c
}

func (c *compiler) reject(key string, err error) {
	if err != nil {
		cause, remedy := problem.Split(err)
		c.mistakes = append(c.mistakes, problem.Usagef("endpoint.%s: %s", key, cause).Remedyf("%s", remedy))
	}
}

type expression struct {
	key, source string
	program     *vm.Program
}

func (c *compiler) expression(key, source string, names types.Map) *expression {
	source = strings.TrimSpace(source)
	// These built-ins would hide the use of one of our names where it has no value.
	program, err := expr.Compile(source, expr.Env(names), expr.DisableBuiltin("now"), expr.DisableBuiltin("count"), expr.DisableBuiltin("last"))
	if err != nil {
		c.reject(key, problem.Usagef("%s", describe(err)).Remedyf("correct the expression %q", source))
	}
	return &expression{key: key, source: source, program: program}
}

// describe leaves out the lines on which the language draws an arrow under the source.
func describe(err error) string {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Sprintf("%.200q at character %d", located.Message, located.From+1)
	}
	return err.Error()
}

func (e *expression) evaluate(values scope) (any, error) {
	result, err := expr.Run(e.program, values)
	if err != nil {
		return nil, e.failed(describe(err))
	}
	return result, nil
}

func (e *expression) failed(why string) error {
	return problem.Stopf("endpoint.%s: %s", e.key, why).Remedyf("correct the expression %q; a field that a reply lacks is nil", e.source)
}

func (e *expression) holds(values scope) (bool, error) {
	result, err := e.evaluate(values)
	holds, ok := result.(bool)
	if err == nil && !ok {
		err = e.failed("the result is neither true nor false")
	}
	return holds, err
}

// encoded evaluates to JSON, the form in which a cursor keeps a value.
func (e *expression) encoded(values scope) (json.RawMessage, error) {
	result, err := e.evaluate(values)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(result)
	if err != nil {
		return nil, e.failed("JSON cannot hold the result")
	}
	return encoded, nil
}

// decode gives JSON to expressions. Nothing at all is nil.
func decode(encoded []byte) any {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return nil
	}
	return computable(value)
}

// computable keeps every digit of a whole number, as text if it is too long, since it may be an id.
func computable(value any) any {
	switch v := value.(type) {
	case json.Number:
		if whole, err := strconv.Atoi(v.String()); err == nil {
			return whole
		}
		if float, err := v.Float64(); err == nil && strings.ContainsAny(v.String(), ".eE") {
			return float
		}
		return v.String()
	case map[string]any:
		for name, member := range v {
			v[name] = computable(member)
		}
	case []any:
		for i, item := range v {
			v[i] = computable(item)
		}
	}
	return value
}

// text is a value as a request spells it.
func text(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		return v
	case time.Time:
		return v.Format(time.RFC3339)
	}
	if encoded, err := json.Marshal(value); err == nil {
		return string(encoded)
	}
	return fmt.Sprint(value)
}
