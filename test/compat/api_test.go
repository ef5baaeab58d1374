package compat

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
)

const module = "github.com/nowstream/nowstream"

// goAPI lists what the top-level packages export, and every field and method that their aliases lead to.
func goAPI(t *testing.T) []string {
	list := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}}={{.Export}}", "./connector/...", "./cursor/...", "./discovery/...", "./producer/...", "./schema/...")
	list.Dir, list.Stderr = "../..", os.Stderr
	output, err := list.Output()
	must(t, err)
	api := surface{seen: map[string]bool{}}
	for line := range strings.Lines(string(output)) {
		path, compiled, _ := strings.Cut(strings.TrimSpace(line), "=")
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(compiled) }).Import(path)
		must(t, err)
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				api.declare(object)
			}
		}
	}
	return api.lines
}

type surface struct {
	lines []string
	seen  map[string]bool
	// aliased is set while following an alias, which hands users an internal type.
	aliased bool
}

func (s *surface) addf(format string, args ...any) {
	s.lines = append(s.lines, fmt.Sprintf(format, args...))
}

func (s *surface) declare(object types.Object) {
	name := object.Pkg().Name() + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		s.addf("%s const %s = %s", name, s.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		s.addf("%s var %s", name, s.spell(object.Type()))
	case *types.Func:
		s.addf("%s %s", name, s.spell(object.Type()))
	case *types.TypeName:
		s.aliased = object.IsAlias()
		if target := s.spell(object.Type()); s.aliased {
			s.addf("%s = %s", name, target)
		}
		s.aliased = false
	}
}

// spell writes a type without the names of parameters, which callers do not depend on, and lists the types in it.
func (s *surface) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Pointer:
		return "*" + s.spell(t.Elem())
	case *types.Slice:
		return "[]" + s.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), s.spell(t.Elem()))
	case *types.Map:
		return "map[" + s.spell(t.Key()) + "]" + s.spell(t.Elem())
	case *types.Signature:
		parameters := s.spellAll(t.Params())
		if last := len(parameters) - 1; t.Variadic() {
			parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
		}
		return strings.TrimSuffix(fmt.Sprintf("func(%s) (%s)", strings.Join(parameters, ", "), strings.Join(s.spellAll(t.Results()), ", ")), " ()")
	case *types.Named:
		for argument := range t.TypeArgs().Types() {
			s.spell(argument)
		}
		name := types.TypeString(t, (*types.Package).Name)
		if pkg := t.Obj().Pkg(); pkg != nil && s.promises(pkg.Path()) && !s.seen[name] {
			s.seen[name] = true
			s.members(name, t)
		}
		return name
	default:
		return types.TypeString(t, (*types.Package).Name)
	}
}

func (s *surface) promises(path string) bool {
	return strings.HasPrefix(path, module+"/") && (s.aliased || !strings.HasPrefix(path, module+"/internal/"))
}

func (s *surface) spellAll(tuple *types.Tuple) (all []string) {
	for variable := range tuple.Variables() {
		all = append(all, s.spell(variable.Type()))
	}
	return all
}

func (s *surface) members(name string, t *types.Named) {
	receiver := types.Type(types.NewPointer(t))
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		s.addf("%s struct", name)
		s.fields(name, underlying)
	case *types.Interface:
		// A method more would break whoever implements it.
		s.addf("%s interface of %d methods", name, underlying.NumMethods())
		receiver = t
	default:
		s.addf("%s type %s", name, s.spell(underlying))
	}
	for method := range types.NewMethodSet(receiver).Methods() {
		if method.Obj().Exported() {
			s.addf("%s.%s %s", name, method.Obj().Name(), s.spell(method.Type()))
		}
	}
}

func (s *surface) fields(name string, t *types.Struct) {
	for i := range t.NumFields() {
		field := t.Field(i)
		if promoted, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() && !field.Exported() {
			s.fields(name, promoted)
		} else if field.Exported() {
			line := fmt.Sprintf("%s.%s %s", name, field.Name(), s.spell(field.Type()))
			if field.Embedded() {
				line += " embedded"
			}
			if key, _, _ := strings.Cut(reflect.StructTag(t.Tag(i)).Get("json"), ","); key != "" {
				line += " json:" + key
			}
			s.addf("%s", line)
		}
	}
}
