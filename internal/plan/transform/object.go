package transform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/types"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// Object is a free-form JSON object as encoding/json decodes it with UseNumber, so that no digit is lost.
type Object = map[string]any

// DecodeObject reads a JSON object.
func DecodeObject(text []byte) (Object, error) { return decode[Object](text) }

func decode[T any](text []byte) (T, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value T
	err := decoder.Decode(&value)
	return value, err
}

// Objects transforms objects that no dictionary describes. A dotted name is a path into nested objects,
// and a member that is absent is nil. It is safe for concurrent use, with a Scratch for each goroutine.
type Objects struct {
	rules
	settings config.Transforms
	maskKey  []byte
}

// NewObjects checks what can be checked without knowing the objects.
func NewObjects(t config.Transforms) (*Objects, error) {
	parsed, parseErr := parseRules(t, true)
	key, keyErr := maskKey(t)
	if err := errors.Join(parseErr, keyErr); err != nil {
		return nil, err
	}
	untyped := func(string) types.Type { return types.Any }
	errs := []error{parsed.compileSkipIf(untyped)}
	for _, e := range parsed.set {
		_, err := e.compile(untyped)
		errs = append(errs, err)
	}
	if names := slices.Sorted(maps.Values(t.Rename)); len(slices.Compact(names)) < len(t.Rename) {
		errs = append(errs, problem.Usagef("rename gives two fields the same name").Remedyf("choose different names"))
	}
	return &Objects{rules: parsed, settings: t, maskKey: key}, errors.Join(errs...)
}

// Apply returns the object masked and with its computed fields, or nil if skip_if holds. An error never holds a value.
func (o *Objects) Apply(s *Scratch, object Object) (Object, error) {
	if skip, err := o.skips(&s.machine, members(o.skipIf, object)); skip || err != nil {
		return nil, err
	}
	masked := o.mask(s, "", object).(Object)
	result := maps.Clone(masked)
	for i, e := range o.set {
		name, seen := o.names[i], masked
		if MaskOf(o.settings, name) != Clear {
			seen = object
		}
		value, err := s.machine.run(e, members(e, seen))
		if err == nil {
			value, err = asJSON(e, value)
		}
		if err != nil {
			return nil, err
		}
		result[name] = o.mask(s, name, value)
	}
	return result, nil
}

func members(e *expression, object Object) func(int) any {
	return func(i int) any { return withGoNumbers(object[e.inputs[i]]) }
}

// withGoNumbers copies a value, with numbers that an expression can compute with.
func withGoNumbers(value any) any {
	return mapLeaves(value, "", func(_ string, leaf any) any {
		number, ok := leaf.(json.Number)
		if !ok {
			return leaf
		}
		if whole, err := number.Int64(); err == nil {
			return int(whole)
		}
		float, _ := number.Float64() // out of range, it is infinite
		return float
	})
}

// asJSON gives a result the form of a decoded value, so that masks reach into it.
func asJSON(e *expression, result any) (any, error) {
	if duration, ok := result.(time.Duration); ok {
		result = duration.Seconds()
	}
	text, err := json.Marshal(result)
	if err != nil {
		return nil, fmt.Errorf("%s gave a value that JSON cannot hold", e.setting)
	}
	return decode[any](text)
}

// mask copies the value at a path with every masked leaf hidden. A path passes through lists.
func (o *Objects) mask(s *Scratch, path string, value any) any {
	if len(o.settings.Mask) == 0 {
		return value
	}
	return mapLeaves(value, path, func(path string, leaf any) any {
		switch mask := MaskOf(o.settings, path); {
		case mask == Blank:
			return nil
		case mask == Clear || leaf == nil || leaf == "":
			return leaf
		}
		return string(s.hasher.appendHash(nil, o.maskKey, fmt.Append(nil, leaf)))
	})
}

// mapLeaves copies a value with everything in it that is neither object nor list replaced.
func mapLeaves(value any, path string, replace func(path string, leaf any) any) any {
	switch v := value.(type) {
	case Object:
		object := make(Object, len(v))
		if path != "" {
			path += "."
		}
		for name, member := range v {
			object[name] = mapLeaves(member, path+name, replace)
		}
		return object
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = mapLeaves(item, path, replace)
		}
		return list
	}
	return replace(path, value)
}

// Holds reports whether a decoded value has a member at a path, as a mask finds it: through lists, and even if it is null.
func Holds(value any, path string) bool {
	switch v := value.(type) {
	case Object:
		for name, member := range v {
			rest, under := strings.CutPrefix(path, name+".")
			if strings.HasPrefix(name+".", path+".") || under && Holds(member, rest) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return Holds(item, path) })
	}
	return false
}

// Rename gives members their new names, in place. A nested member moves to the top.
func (o *Objects) Rename(object Object) error {
	moved := Object{}
	// Backwards, a nested member leaves before its parent does.
	for _, old := range slices.Backward(slices.Sorted(maps.Keys(o.settings.Rename))) {
		if parent, name := Locate(object, old); parent != nil {
			moved[o.settings.Rename[old]] = parent[name]
			delete(parent, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(moved)) {
		if _, taken := object[name]; taken {
			return fmt.Errorf("rename: the item already has a field %s", name)
		}
		object[name] = moved[name]
	}
	return nil
}

// Locate returns the object that holds the member at a path, and the member's name in it, or nil if there is none.
// A name that itself has dots is found too.
func Locate(object Object, path string) (parent Object, name string) {
	if _, ok := object[path]; ok {
		return object, path
	}
	first, rest, _ := strings.Cut(path, ".")
	if child, ok := object[first].(Object); ok {
		return Locate(child, rest)
	}
	return nil, ""
}
