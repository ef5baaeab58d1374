package config

import (
	"cmp"
	"context"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/sethvargo/go-envconfig"
)

const (
	envPrefix      = "NOWSTREAM_"
	tablesVariable = "NOWSTREAM_TABLES"
)

var notInVariable = regexp.MustCompile(`[^A-Z0-9]`)

func variablePart(name string) string {
	return notInVariable.ReplaceAllString(strings.ToUpper(name), "_")
}

// variable names a setting's variable, or the prefix of a block's; empty if there is none.
func (d declaration) variable(prefix string) string {
	switch {
	case prefix == "", d.own, d.env == "-", d.kind == kindList && d.holds(kindBlock):
		return ""
	case d.kind == kindBlock, d.holds(kindBlock):
		return cmp.Or(d.env, prefix+variablePart(d.key)+"_")
	}
	return prefix + variablePart(d.key)
}

// binding ties a variable to the setting that it overrides.
type binding struct {
	declaration
	name, path string
	value      reflect.Value
	store      func() // puts value back, if it is part of a copy of a map's entry
}

// bindings lists the variables of a block, with those of each entry of a map of blocks, such as a profile.
func bindings(block reflect.Value, prefix, path string, store func()) (all []binding) {
	for _, d := range declarations(block.Type()) {
		name, v, key := d.variable(prefix), d.in(block), path+d.key
		switch {
		case name == "":
		case d.kind == kindBlock:
			all = append(all, bindings(v, name, key+".", store)...)
		case d.holds(kindBlock):
			for label, entry := range v.Seq2() {
				named := reflect.New(d.typ.Elem()).Elem()
				named.Set(entry)
				all = append(all, bindings(named, name+variablePart(label.String())+"_", key+"."+label.String()+".", func() { v.SetMapIndex(label, named) })...)
			}
		default:
			all = append(all, binding{d, name, key, v, store})
		}
	}
	return all
}

// applyEnvironment overrides settings with variables, and returns the tables that stand in for the file's streams.
//
// envconfig fills a struct made from the declarations, with two strings for each setting: its variable and the
// _FILE form. The texts then go through the file's parsers, since envconfig's own stop at the first bad value,
// may quote a secret, and know neither "off" nor "1d".
func (c *Config) applyEnvironment(r report, variables envconfig.Lookuper) (tables []string) {
	all := bindings(reflect.ValueOf(c).Elem(), envPrefix, "", func() {})
	var fields []reflect.StructField
	add := func(name string) {
		tag := reflect.StructTag(`env:"` + name + `"`)
		fields = append(fields, reflect.StructField{Name: "V" + strconv.Itoa(len(fields)), Type: reflect.TypeFor[string](), Tag: tag})
	}
	for _, b := range all {
		add(b.name)
		add(b.name + "_FILE")
	}
	add(tablesVariable)
	texts := reflect.New(reflect.StructOf(fields))
	r.reject("environment", envconfig.ProcessWith(context.Background(), &envconfig.Config{Target: texts.Interface(), Lookuper: variables}))
	text := func(field int) string { return texts.Elem().Field(field).String() }
	for i, b := range all {
		b.override(r, text(2*i), text(2*i+1))
		b.store()
	}
	return splitList(text(len(fields) - 1))
}

// override takes an empty variable for an unset one, as compose files and manifests leave them.
func (b binding) override(r report, text, file string) {
	word, at := strings.TrimSpace(text), origin{name: b.name}
	if b.kind == kindSecret && strings.TrimSpace(file) != "" {
		r.origins[b.path] = origin{name: b.name + "_FILE"}
		if word != "" {
			r.failf(b.path, "%s is set as well", b.name).Remedyf("keep one of them")
		}
		setSecretFile(b.value, file)
		return
	}
	if word == "" {
		return
	}
	r.origins[b.path] = at
	if b.kind != kindMap || !strings.HasPrefix(word, "{") {
		r.reject(b.path, b.set(b.value, text))
		return
	}
	object, err := parseYAML([]byte(text))
	if r.reject(b.path, err); err == nil {
		decoder{report: r, locate: func(int) origin { return at }}.mapping(b.value, object, b.path)
	}
}
