package config

import (
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
)

// selectsChanges reports whether skip_if uses old or changed(), so that the stream publishes events and not a table.
// An expression that does not parse is refused when the stream is planned.
func (s Stream) selectsChanges() bool {
	if !s.KeepsPrevious() || s.SkipIf == "" {
		return false
	}
	tree, err := parser.Parse(s.SkipIf)
	return err == nil && ast.Find(tree.Node, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.CallNode:
			return isNamed(n.Callee, "changed")
		case *ast.MemberNode:
			return isNamed(n.Node, "old")
		}
		return false
	}) != nil
}

func isNamed(node ast.Node, name string) bool {
	identifier, ok := node.(*ast.IdentifierNode)
	return ok && identifier.Value == name
}
