package config

import (
	"encoding"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// kind is the shape of a setting's value, named as the settings page names it.
type kind string

const (
	kindText     kind = "text"
	kindBool     kind = "boolean"
	kindNumber   kind = "number"
	kindDuration kind = "duration"
	kindSecret   kind = "secret"
	kindList     kind = "list"
	kindMap      kind = "map"
	kindBlock    kind = "block"
)

func kindOf(t reflect.Type) kind {
	switch {
	case t == reflect.TypeFor[Secret]():
		return kindSecret
	case t == reflect.TypeFor[time.Duration]():
		return kindDuration
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return kindText
	}
	switch t.Kind() {
	case reflect.Pointer:
		return kindOf(t.Elem())
	case reflect.String:
		return kindText
	case reflect.Bool:
		return kindBool
	case reflect.Int, reflect.Int64:
		return kindNumber
	case reflect.Slice:
		return kindList
	case reflect.Map:
		return kindMap
	case reflect.Struct:
		return kindBlock
	}
	panic(fmt.Sprintf("config: no setting can have the type %s", t))
}

// quotedCode finds what a doc tag puts in single quotes, since a tag cannot hold backticks.
var quotedCode = regexp.MustCompile(`(^|[ (])'([^']+)'`)

// declaration is what a field's tags say about one setting.
type declaration struct {
	key, doc, fallback string
	choices            []string
	min, max           string
	env                string
	own, off           bool
	typ                reflect.Type
	kind               kind
	index              []int
}

// declared caches declarations by type, since a file may list thousands of streams.
var declared sync.Map

// declarations lists a block's settings in order, with those of embedded structs among them.
func declarations(block reflect.Type) []declaration {
	if block.Kind() == reflect.Pointer {
		block = block.Elem()
	}
	if all, ok := declared.Load(block); ok {
		return all.([]declaration)
	}
	var all []declaration
	for _, field := range reflect.VisibleFields(block) {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if key == "" || key == "-" {
			continue
		}
		all = append(all, declaration{
			key:      key,
			doc:      quotedCode.ReplaceAllString(field.Tag.Get("doc"), "$1`$2`"),
			fallback: field.Tag.Get("default"),
			choices:  splitList(field.Tag.Get("choices")),
			min:      field.Tag.Get("min"),
			max:      field.Tag.Get("max"),
			env:      field.Tag.Get("env"),
			own:      field.Tag.Get("own") == "true",
			off:      field.Tag.Get("off") == "true" || field.Tag.Get("default") == Off,
			typ:      field.Type,
			kind:     kindOf(field.Type),
			index:    field.Index,
		})
	}
	declared.Store(block, all)
	return all
}

func (d declaration) in(block reflect.Value) reflect.Value { return block.FieldByIndex(d.index) }

// holds reports whether the setting is a list or a map of that kind.
func (d declaration) holds(k kind) bool {
	return (d.kind == kindList || d.kind == kindMap) && kindOf(d.typ.Elem()) == k
}

// find returns the setting that a key names, and whether the key is a secret's file form.
func find(known []declaration, key string) (d declaration, inFile, ok bool) {
	i := slices.IndexFunc(known, func(d declaration) bool {
		return d.key == key || d.kind == kindSecret && d.key+fileSuffix == key
	})
	if i < 0 {
		return declaration{}, false, false
	}
	return known[i], known[i].key != key, true
}

// applyDefaults gives each setting of a block the value of its default tag.
func applyDefaults(block reflect.Value) {
	for _, d := range declarations(block.Type()) {
		switch {
		case d.kind == kindBlock && d.typ.Kind() == reflect.Struct:
			applyDefaults(d.in(block))
		case d.fallback != "":
			if err := d.set(d.in(block), d.fallback); err != nil {
				panic(fmt.Sprintf("config: the default of %s: %v", d.key, err))
			}
		}
	}
}
