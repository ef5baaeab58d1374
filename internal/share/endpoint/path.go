package endpoint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// path is a JSONPath or an XPath that can be followed without looking back or ahead.
type path struct {
	steps     []step
	anywhere  bool   // an XPath that starts with //
	attribute string // an XPath that ends in /@name
}

type step struct {
	name  string // a member's or an element's name, or an index as digits
	index bool
	every bool // [*]
}

const xmlName = `(?:[\pL_][\pL\pN_.-]*:)?([\pL_][\pL\pN_.-]*)`

var (
	jsonStep = regexp.MustCompile(`^(?:\.([\pL\pN_@$:-]+)|\['([^'\\]+)'\]|\["([^"\\]+)"\]|\[(0|[1-9]\d*)\]|\[(\*)\])`)
	xmlStep  = regexp.MustCompile(`^(@?)` + xmlName + `$`)
)

func (s *splitter) parse(source string, items bool) (path, error) {
	parse, examples := parseJSONPath, "$.a.b or $.a[0].b"
	switch {
	case s.xml && items:
		parse, examples = parseXPath, "/a/b or //item"
	case s.xml:
		parse, examples = parseXPath, "/a/b, //b or /a/@b, since the items are XML"
	case items:
		examples = "$.a.b[*] for JSON, or /a/b or //item for XML"
	}
	p, ok := parse(strings.TrimSpace(source))
	unfit := slices.ContainsFunc(p.steps, func(s step) bool { return items && s.index || !items && s.every })
	if !ok || unfit || items && p.attribute != "" || len(p.steps) > maxDepth {
		return path{}, problem.Usagef("%.80q is not a plain path", source).Remedyf("write it as %s", examples)
	}
	return p, nil
}

func parseJSONPath(source string) (p path, ok bool) {
	rest, ok := strings.CutPrefix(source, "$")
	for ok && rest != "" {
		found := jsonStep.FindStringSubmatch(rest)
		if found == nil {
			return p, false
		}
		p.steps = append(p.steps, step{name: strings.Join(found[1:5], ""), index: found[4] != "", every: found[5] != ""})
		rest = rest[len(found[0]):]
	}
	return p, ok
}

// parseXPath drops prefixes, since a reply may bind other ones to the same namespaces.
func parseXPath(source string) (p path, ok bool) {
	rest, ok := strings.CutPrefix(source, "/")
	rest, p.anywhere = strings.CutPrefix(rest, "/")
	for part := range strings.SplitSeq(rest, "/") {
		switch found := xmlStep.FindStringSubmatch(part); {
		case found == nil || p.attribute != "":
			return p, false
		case found[1] == "@":
			p.attribute = found[2]
		default:
			p.steps = append(p.steps, step{name: found[2]})
		}
	}
	return p, ok && len(p.steps) > 0
}

// selects reports whether an XPath names the innermost of the open elements.
func (p path) selects(open []string) bool {
	if p.anywhere {
		open = open[max(len(open)-len(p.steps), 0):]
	}
	return slices.EqualFunc(p.steps, open, func(s step, name string) bool { return s.name == name })
}
