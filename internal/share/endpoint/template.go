package endpoint

import (
	"encoding/json"
	"html"
	"net/url"
	"strings"

	"github.com/expr-lang/expr/types"

	"github.com/nowstream/nowstream/internal/problem"
)

// template is text with {{ expressions }}. A result is escaped for its place, and so stays a value.
type template struct {
	parts []part
	tail  string
}

type part struct {
	before string
	value  *expression
	escape func(any) string
}

// escaper chooses how to write a value, given the literal text that comes before it.
type escaper func(before string) func(any) string

func (c *compiler) template(key, source string, names types.Map, choose escaper) *template {
	t, literal := &template{tail: source}, ""
	for {
		before, rest, found := strings.Cut(t.tail, "{{")
		if !found {
			return t
		}
		inner, after, closed := strings.Cut(rest, "}}")
		if !closed {
			c.reject(key, problem.Usagef("a {{ is not closed").Remedyf("end the expression with }}"))
			return t
		}
		literal += before
		t.parts = append(t.parts, part{before: before, value: c.expression(key, inner, names), escape: choose(literal)})
		t.tail = after
	}
}

func (t *template) render(values scope) (string, error) {
	var out strings.Builder
	for _, p := range t.parts {
		value, err := p.value.evaluate(values)
		if err != nil {
			return "", err
		}
		out.WriteString(p.before + p.escape(value))
	}
	return out.String() + t.tail, nil
}

func asIs(string) func(any) string { return text }

func inForm(string) func(any) string {
	return func(value any) string { return url.QueryEscape(text(value)) }
}

func inXML(string) func(any) string {
	return func(value any) string { return html.EscapeString(text(value)) }
}

func inURL(before string) func(any) string {
	if strings.Contains(before, "?") {
		return inForm(before)
	}
	return func(value any) string { return url.PathEscape(text(value)) }
}

// inJSON writes a whole JSON value, or between quotes, part of a string.
func inJSON(before string) func(any) string {
	unescaped := strings.NewReplacer(`\\`, "", `\"`, "").Replace(before)
	if strings.Count(unescaped, `"`)%2 == 1 {
		return func(value any) string {
			quoted := quote(text(value))
			return string(quoted[1 : len(quoted)-1])
		}
	}
	return func(value any) string {
		if encoded, err := json.Marshal(value); err == nil {
			return string(encoded)
		}
		return string(quote(text(value)))
	}
}

func quote(s string) json.RawMessage { return appendQuoted(nil, s) }
