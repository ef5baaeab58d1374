package transform

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/types"
	"github.com/expr-lang/expr/vm"

	"github.com/nowstream/nowstream/internal/problem"
)

// Limits of one evaluation. They count work rather than time, so a row fails on every machine or on none.
const (
	maxSteps  = 100_000   // turns of all loops together
	maxMemory = 1_000_000 // list items and bytes of text that it may create
)

// No name that can be typed has a space. So these cannot hide a built-in, as a column called date or type would.
const (
	inputPrefix  = "input "
	stepFunction = "count step"
)

var errTooManySteps = errors.New("too many steps")

// expression is skip_if or one entry of set.
type expression struct {
	setting string // as the user finds it: "skip_if" or "set.total"
	source  string
	nested  bool // a.b is member b of input a, where in a table it is the column a.b
	bound   map[string]bool
	inputs  []string
	private map[string]bool // the inputs that are masked in messages
	program *vm.Program
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

// parse finds what an expression reads, and refuses what would make its result differ from run to run.
func parse(setting, source string, nested bool) (*expression, error) {
	e := &expression{setting: setting, source: source, nested: nested, bound: map[string]bool{}}
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, e.invalid(err)
	}
	ast.Walk(&tree.Node, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.VariableDeclaratorNode:
			e.bound[n.Name] = true
		case *ast.CallNode:
			if callee, ok := n.Callee.(*ast.IdentifierNode); ok && (nested || callee.Value != changedFunction) {
				err = fmt.Errorf("there is no function %s", callee.Value)
			} else if _, valid := changedInput(n); ok && !valid {
				err = errChangedArgument
			}
		case *ast.BuiltinNode:
			if n.Name == "now" {
				err = errors.New("now() would give the same row different results")
			}
		}
	}))
	ast.Walk(&tree.Node, visitor(e.markInput))
	ast.Walk(&tree.Node, visitor(func(node *ast.Node) {
		if name, ok := inputName(*node); ok && !slices.Contains(e.inputs, name) {
			e.inputs = append(e.inputs, name)
		}
	}))
	if slices.ContainsFunc(e.inputs, func(name string) bool { return strings.HasPrefix(name, "$env") }) {
		err = errors.New("$env is not available: name the field")
	}
	if err != nil {
		return nil, e.invalid(err)
	}
	return e, nil
}

// markInput rewrites each name that is no variable to an input. Nodes arrive leaves first, so a dot-walk grows step by step.
func (e *expression) markInput(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if _, marked := inputName(n); !marked && !e.bound[n.Value] {
			n.Value = inputPrefix + n.Value
		}
	case *ast.CallNode:
		callee, _ := inputName(n.Callee)
		if name, ok := changedInput(n); ok && callee == changedFunction {
			ast.Patch(node, &ast.IdentifierNode{Value: inputPrefix + name})
		}
	case *ast.MemberNode:
		parent, isInput := inputName(n.Node)
		if step, ok := n.Property.(*ast.StringNode); ok && isInput && !n.Method && !e.nested {
			ast.Patch(node, &ast.IdentifierNode{Value: inputPrefix + parent + "." + step.Value})
		}
	}
}

func inputName(node ast.Node) (string, bool) {
	if identifier, ok := node.(*ast.IdentifierNode); ok {
		return strings.CutPrefix(identifier.Value, inputPrefix)
	}
	return "", false
}

// countSteps makes each turn of a loop count towards maxSteps. The language itself limits only memory.
func countSteps(node *ast.Node) {
	if loop, ok := (*node).(*ast.PredicateNode); ok {
		loop.Node = &ast.SequenceNode{Nodes: []ast.Node{&ast.CallNode{Callee: &ast.IdentifierNode{Value: stepFunction}}, loop.Node}}
	}
}

// compile checks the expression against its inputs' types and returns the type of its result, which may be an interface.
func (e *expression) compile(typeOf func(input string) types.Type) (reflect.Type, error) {
	typed := types.Map{}
	for _, name := range e.inputs {
		typed[inputPrefix+name] = typeOf(name)
	}
	mark := expr.Patch(visitor(e.markInput))
	checked, err := expr.Compile(e.source, expr.Env(typed), mark, expr.Optimize(false))
	if err != nil {
		return nil, e.invalid(err)
	}
	// The program that runs assumes no types, since an empty number or date is nil.
	e.program, err = expr.Compile(e.source, mark, expr.Patch(visitor(countSteps)))
	if err != nil {
		return nil, e.invalid(err)
	}
	return checked.Node().Type(), nil
}

func (e *expression) invalid(err error) error {
	if located, ok := errors.AsType[*file.Error](err); ok {
		err = fmt.Errorf("%s%s", strings.ReplaceAll(located.Message, inputPrefix, ""), position(located))
	}
	return problem.Usagef("%s: %w", e.setting, err).Remedyf("correct the expression %q", e.source)
}

func position(err *file.Error) string {
	return fmt.Sprintf(" at character %d", err.From+1)
}

// machine runs expressions one at a time. The zero value is ready, and must not be copied once used.
type machine struct {
	vm    vm.VM
	env   map[string]any
	steps int
}

// run evaluates an expression over the inputs that value gives.
func (m *machine) run(e *expression, value func(input int) any) (any, error) {
	if m.env == nil {
		m.vm.MemoryBudget = maxMemory
		m.env = map[string]any{stepFunction: m.step}
	}
	m.steps = 0
	for i, name := range e.inputs {
		m.env[inputPrefix+name] = value(i)
	}
	result, err := m.vm.Run(e.program, m.env)
	if err != nil {
		return nil, m.failure(e, err)
	}
	return result, nil
}

func (m *machine) step() (bool, error) {
	m.steps++
	if m.steps > maxSteps {
		return false, errTooManySteps
	}
	return true, nil
}

// failure says where an expression failed. It leaves out the language's own message, which may quote the row.
func (m *machine) failure(e *expression, err error) error {
	located, ok := errors.AsType[*file.Error](err)
	switch {
	case !ok:
		return fmt.Errorf("%s failed", e.setting)
	case m.steps > maxSteps:
		return fmt.Errorf("%s looped more than %d times", e.setting, maxSteps)
	case located.Message == "memory budget exceeded":
		return fmt.Errorf("%s made more than %d items or bytes", e.setting, maxMemory)
	}
	// Not even whether a masked value is empty may be told.
	empty := slices.DeleteFunc(slices.Clone(e.inputs), func(name string) bool { return m.env[inputPrefix+name] != nil || e.private[name] })
	if len(empty) > 0 {
		return fmt.Errorf("%s failed%s; nil in this row: %s", e.setting, position(located), strings.Join(empty, ", "))
	}
	return fmt.Errorf("%s failed%s", e.setting, position(located))
}
