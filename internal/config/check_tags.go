package config

import (
	"reflect"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// checkTags holds each setting of a block to its choices and bounds, and spells choices as they are declared.
func (r report) checkTags(block reflect.Value, path string) {
	for _, d := range declarations(block.Type()) {
		v, key := d.in(block), path+d.key
		switch {
		case d.typ == reflect.TypeFor[Stream](), d.typ == reflect.TypeFor[[]Stream](), d.typ == reflect.TypeFor[[]Share]():
			// These have reports of their own.
		case d.kind == kindBlock:
			if inner := reflect.Indirect(v); inner.IsValid() {
				r.checkTags(inner, key+".")
			}
		case d.kind == kindList, d.kind == kindMap:
			r.checkItems(d, v, key)
		case d.kind == kindNumber, d.kind == kindDuration:
			r.checkBounds(d, v, key)
		case d.choices != nil && (!v.IsZero() || d.fallback != ""):
			r.checkChoice(d, v, key, key)
		}
	}
}

func (r report) checkItems(d declaration, v reflect.Value, key string) {
	if d.choices == nil && !d.holds(kindBlock) {
		return
	}
	for label, item := range v.Seq2() {
		checked := reflect.New(item.Type()).Elem()
		checked.Set(item)
		itemKey := key + "." + declaration{}.format(label)
		switch {
		case d.holds(kindBlock):
			r.checkTags(checked, itemKey+".")
		case d.kind == kindList:
			r.checkChoice(d, checked, key, "an item of "+key)
		default:
			r.checkChoice(d, checked, itemKey, itemKey)
		}
		if d.kind == kindList {
			item.Set(checked)
		} else {
			v.SetMapIndex(label, checked)
		}
	}
}

var choiceSeparators = strings.NewReplacer("-", "_", " ", "_")

func (r report) checkChoice(d declaration, v reflect.Value, key, subject string) {
	i := slices.IndexFunc(d.choices, func(choice string) bool {
		return strings.EqualFold(choiceSeparators.Replace(choice), choiceSeparators.Replace(v.String()))
	})
	if i < 0 {
		r.failf(key, "%s is %s", subject, problem.Quote(v.String())).Remedyf("use %s", either(d.choices))
		return
	}
	v.SetString(d.choices[i])
}

func (r report) checkBounds(d declaration, v reflect.Value, key string) {
	v = reflect.Indirect(v)
	if !v.IsValid() || d.off && v.IsZero() {
		return
	}
	if d.min != "" && v.Int() < d.bound(d.min) || d.max != "" && v.Int() > d.bound(d.max) {
		r.failf(key, "%s is %s", key, d.format(v)).Remedyf("use %s", d.bounds())
	}
}

func (d declaration) bound(tag string) int64 {
	v := reflect.New(d.typ).Elem()
	if err := parseInto(v, tag); err != nil {
		panic("config: a bound of " + d.key + ": " + err.Error())
	}
	return reflect.Indirect(v).Int()
}

// bounds puts the range of a number or a duration in words.
func (d declaration) bounds() string {
	switch {
	case d.max == "":
		return d.min + " or more"
	case d.min == "":
		return d.max + " or less"
	}
	return d.min + " to " + d.max
}
