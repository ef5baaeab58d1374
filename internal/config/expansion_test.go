package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/problem"
)

func TestSmallFilesThatExpandAreRefused(t *testing.T) {
	names := strings.Repeat("a,", 5000)
	doubling := "streams:\n- &n0 {table: a}\n"
	for i := range 70 {
		doubling += fmt.Sprintf("- &n%d {<<: [*n%d, *n%[2]d]}\n", i+1, i)
	}
	for text, want := range map[string]string{
		doubling: "more than 1000000 values",
		"streams:\n- &s {table: a, fields: '" + names + "'}\n" + strings.Repeat("- *s\n", 300):                       "more than 1000000 values",
		"streams:\n- &s {table: a, skip_if: " + strings.Repeat("x", 100_000) + "}\n" + strings.Repeat("- *s\n", 400): "more than 32 MB",
		"streams: [&t '" + names + "', *t, *t, *t, *t]":                                                              "more than 20000 streams",
		"defaults: {fields: '" + names + "'}\nstreams: '" + names + "'":                                              "copied into each stream",
		"streams: [" + strings.Repeat("a,", maxValues) + "]":                                                         "more than 1000000 values",
		"streams: &self [*self]": "more than 1000000 values",
	} {
		_, err := Parse([]byte(text), nil)
		wantProblems(t, err, want)
	}
	c := mustParse(t, "streams:\n- &s {table: a, fields: [x, y]}\n- {<<: *s, table: b}", nil)
	equal(t, "the merged fields", c.Streams[1].Fields, []string{"x", "y"})
}

func TestAPastedCodeFenceIsNamed(t *testing.T) {
	_, err := Parse([]byte("```yaml\nstreams: [incident]\n```\n"), nil)
	wantProblems(t, err, "code fence")
}

// Every setting gets a long value in each shape, and a long key below it.
func TestProblemsQuoteAtMostALine(t *testing.T) {
	var files []string
	var walk func(block reflect.Type, open, closed string)
	walk = func(block reflect.Type, open, closed string) {
		for _, d := range declarations(block) {
			switch at := open + "{" + d.key + ": "; {
			case d.kind == kindBlock:
				walk(d.typ, at, "}"+closed)
			case d.kind == kindList && d.holds(kindBlock) && d.key != "streams": // defaults has the same settings
				walk(d.typ.Elem(), at+"[", "]}"+closed)
			case d.kind == kindMap:
				files = append(files, at+`{? "~": "~", ? "~.": [1], ? "A~": hash, ? "a~": hash}}`+closed)
			default:
				files = append(files, at+`"~"}`+closed)
			}
		}
	}
	walk(reflect.TypeFor[Config](), "", "")
	for _, file := range append(files, `{? "~": 1}`) {
		for _, long := range []string{"0." + strings.Repeat("0", 3000) + "1", strings.Repeat(`a b\n`, 600)} {
			_, err := Parse([]byte(strings.ReplaceAll(file, "~", long)), nil)
			for _, p := range problem.List(err) {
				if text := p.Error(); len(text) > 1500 || strings.Contains(text, "\n") {
					t.Errorf("%s: %d bytes: %.200s", file, len(text), text)
				}
			}
		}
	}
}
