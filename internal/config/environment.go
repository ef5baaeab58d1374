package config

import (
	"cmp"
	"context"
	"reflect"
	"regexp"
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

// environment overrides settings with variables. They go through the file's parsers and not through
// envconfig.Process, which stops at the first bad one and may quote a secret.
type environment struct {
	report
	envconfig.Lookuper
}

// get takes an empty variable for an unset one, as compose files and manifests leave them.
func (e environment) get(name string) (string, bool) {
	text, _ := e.Lookup(name)
	return text, strings.TrimSpace(text) != ""
}

func (e environment) override(block reflect.Value, prefix, path string) {
	for _, d := range declarations(block.Type()) {
		name, v, key := d.variable(prefix), d.in(block), path+d.key
		switch {
		case name == "":
		case d.kind == kindBlock:
			e.override(v, name, key+".")
		case d.holds(kindBlock):
			for _, label := range v.MapKeys() {
				named := reflect.New(d.typ.Elem()).Elem()
				named.Set(v.MapIndex(label))
				e.override(named, name+variablePart(label.String())+"_", key+"."+label.String()+".")
				v.SetMapIndex(label, named)
			}
		default:
			e.overrideSetting(d, v, name, key)
		}
	}
}

func (e environment) overrideSetting(d declaration, v reflect.Value, name, key string) {
	text, given := e.get(name)
	if file, inFile := e.get(name + "_FILE"); inFile && d.kind == kindSecret {
		e.origins[key] = origin{name: name + "_FILE"}
		if given {
			e.failf(key, "%s is set as well", name).Remedyf("keep one of them")
		}
		setSecretFile(v, file)
		return
	}
	if !given {
		return
	}
	at := origin{name: name}
	e.origins[key] = at
	if d.kind != kindMap || !strings.HasPrefix(strings.TrimSpace(text), "{") {
		e.reject(key, d.set(v, text))
		return
	}
	object, err := parseYAML([]byte(text))
	if e.reject(key, err); err == nil {
		decoder{report: e.report, locate: func(int) origin { return at }, budget: new(maxValues)}.mapping(v, object, key)
	}
}

// tables returns the list that stands in for the file's streams.
func (e environment) tables() []string {
	var shorthand struct {
		Tables []string `env:"NOWSTREAM_TABLES"`
	}
	e.reject("streams", envconfig.ProcessWith(context.Background(), &envconfig.Config{Target: &shorthand, Lookuper: e.Lookuper}))
	return splitList(strings.Join(shorthand.Tables, ","))
}
