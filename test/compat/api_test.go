package compat

import (
	"cmp"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/connector"
)

const module = "github.com/nowstream/nowstream"

// goAPI lists, with their types, the functions, methods and fields that examples/embed uses. The user docs show no others.
func goAPI(t *testing.T) (names []string) {
	used := typeCheck(t, "../../examples/embed")
	owners := map[*ast.Ident]string{}
	for selector, selection := range used.Selections {
		owners[selector.Sel] = strings.TrimPrefix(spell(selection.Recv()), "*")
	}
	for name, object := range used.Uses {
		if pkg := object.Pkg(); pkg != nil && strings.HasPrefix(pkg.Path(), module+"/") {
			names = append(names, cmp.Or(owners[name], pkg.Name())+"."+object.Name()+" "+spell(object.Type()))
		}
	}
	return names
}

func typeCheck(t *testing.T, folder string) *types.Info {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}", folder)
	list.Stderr = os.Stderr
	output, err := list.Output()
	must(t, err)
	compiled := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		compiled[path] = file
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, folder+"/main.go", nil, 0)
	must(t, err)
	checker := types.Config{Importer: importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })}
	info := &types.Info{Uses: map[*ast.Ident]types.Object{}, Selections: map[*ast.SelectorExpr]*types.Selection{}}
	_, err = checker.Check("main", files, []*ast.File{file}, info)
	must(t, err)
	return info
}

// spell writes a type without the names of parameters, which callers do not depend on.
func spell(t types.Type) string {
	if f, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var all []*types.Var
	for variable := range tuple.Variables() {
		all = append(all, types.NewParam(token.NoPos, nil, "", variable.Type()))
	}
	return types.NewTuple(all...)
}

func TestConfigIsOpaque(t *testing.T) {
	config := reflect.TypeFor[*connector.Config]()
	if config.NumMethod() > 0 || slices.ContainsFunc(reflect.VisibleFields(config.Elem()), reflect.StructField.IsExported) {
		t.Error("connector.Config has an exported field or method, which lets a program skip validation")
	}
}
