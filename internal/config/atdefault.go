package config

import (
	"fmt"
	"reflect"
	"slices"
)

// Place says where a setting stands in a share.
type Place struct {
	// Block is the name of the type that declares the setting.
	Block string
	// Path holds the keys that lead to the setting, ending with its own. An item of a list has its index.
	Path []string
}

// AtDefault lists the share's settings that have their default, those in nested blocks too.
func (s Share) AtDefault() []Place {
	return atDefault(reflect.ValueOf(s), reflect.ValueOf(Default().newShare()), nil)
}

func atDefault(block, plain reflect.Value, path []string) []Place {
	var places []Place
	descend := func(inner reflect.Value, keys ...string) {
		inner = reflect.Indirect(inner)
		if inner.IsValid() {
			defaults := reflect.New(inner.Type()).Elem()
			applyDefaults(defaults)
			places = append(places, atDefault(inner, defaults, slices.Concat(path, keys))...)
		}
	}
	for _, d := range declarations(block.Type()) {
		value := d.in(block)
		switch {
		case d.kind == kindBlock:
			descend(value, d.key)
		case d.kind == kindList && d.holds(kindBlock):
			for i := range value.Len() {
				descend(value.Index(i), d.key, fmt.Sprint(i))
			}
		case d.holds(kindBlock):
			for name, item := range value.Seq2() {
				descend(item, d.key, name.String())
			}
		}
		bothEmpty := (d.kind == kindList || d.kind == kindMap) && value.Len()+d.in(plain).Len() == 0
		if bothEmpty || reflect.DeepEqual(value.Interface(), d.in(plain).Interface()) {
			places = append(places, Place{block.Type().Name(), slices.Concat(path, []string{d.key})})
		}
	}
	return places
}
