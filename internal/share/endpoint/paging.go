package endpoint

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

const (
	sizeVariable  = "size"
	tokenVariable = "token"
	linkVariable  = "link"
	// maxVariableBytes keeps the cursor, which is stored with every batch, small.
	maxVariableBytes = 32 << 10
)

var presetVariable = map[string]string{
	config.PagingOffset: "offset",
	config.PagingPage:   "number",
	config.PagingToken:  tokenVariable,
	config.PagingLink:   linkVariable,
}

// paging leads from one page's variables to the next's. A variable that the user declares takes
// the place of the preset's, and next_page_if that of the preset's condition.
type paging struct {
	config.EndpointPaging
	nextField int // of Next, if that is set
	variables []variable
	fields    map[string]int
	more      *expression
}

type variable struct {
	name        string
	first, next *expression
}

func (c *compiler) paging(e config.Endpoint) *paging {
	p := &paging{EndpointPaging: e.Paging, fields: map[string]int{}}
	if p.Next != "" {
		p.nextField = c.field("paging.next", p.Next)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Reply)) {
		p.fields[name] = c.field("reply."+name, e.Reply[name])
	}
	for _, name := range slices.Sorted(maps.Keys(e.Variables)) {
		declared, key := e.Variables[name], "variables."+name
		p.variables = append(p.variables, variable{
			name:  name,
			first: c.expression(key+".first", cmp.Or(declared.First, "nil"), c.beforePaging),
			next:  c.expression(key+".next", cmp.Or(declared.Next, "page."+name), c.afterPage),
		})
	}
	if e.NextPageIf != "" {
		p.more = c.expression("next_page_if", e.NextPageIf, c.afterPage)
	}
	return p
}

func (c *compiler) field(key, path string) int {
	index, err := c.splitter.addField(path)
	c.reject(key, err)
	return index
}

func counted(p config.EndpointPaging) bool {
	return p.Preset == config.PagingOffset || p.Preset == config.PagingPage
}

// presetQuery returns the query parameters by which the preset pages.
func presetQuery(e config.Endpoint) map[string]string {
	p, query := e.Paging, map[string]string{}
	if e.Body == "" && p.Preset != config.PagingLink {
		p.Param = cmp.Or(p.Param, p.Preset)
	}
	if e.Body == "" && counted(p) {
		p.SizeParam = cmp.Or(p.SizeParam, "limit")
	}
	for param, name := range map[string]string{p.Param: presetVariable[p.Preset], p.SizeParam: sizeVariable} {
		if param != "" {
			query[param] = "{{ page." + name + " }}"
		}
	}
	return query
}

func (at Cursor) scope() scope {
	page := scope{}
	for name, encoded := range at.Variables {
		page[name] = decode(encoded)
	}
	return scope{"inputs": at.Inputs, "page": page}
}

func number(n int) json.RawMessage { return json.RawMessage(strconv.Itoa(n)) }

func (p *paging) first(at Cursor) (map[string]json.RawMessage, error) {
	variables, name := map[string]json.RawMessage{}, presetVariable[p.Preset]
	switch {
	case p.First != nil:
		variables[name] = number(*p.First)
	case p.Preset == config.PagingOffset:
		variables[name] = number(0)
	case p.Preset == config.PagingPage:
		variables[name] = number(1)
	}
	if p.Preset != "" {
		variables[sizeVariable] = number(p.Size)
	}
	for _, v := range p.variables {
		var err error
		variables[v.name], err = v.first.encoded(at.scope())
		if err != nil {
			return nil, err
		}
	}
	return variables, nil
}

// advance returns the variables of the page after r, or nil if r was the last.
func (p *paging) advance(at Cursor, r *reading, resolve func(link string) (string, error)) (map[string]json.RawMessage, error) {
	values, reply := at.scope(), scope{}
	for name, index := range p.fields {
		reply[name] = decode(r.fields[index])
	}
	maps.Copy(values, scope{
		"reply": reply, "status": r.status, "header": r.header.Get, "count": r.count, "total": r.before + r.count, "last": decode(r.lastItem),
	})
	step, more := p.step(at, r)
	var err error
	if p.more != nil {
		more, err = p.more.holds(values)
	}
	if err != nil {
		return nil, err
	}
	// A page that failed says nothing about later ones, so it must not be taken for the last.
	if !more && r.skipped != "" && r.status >= 300 && (p.Preset != "" || p.more != nil) {
		return nil, problem.Stopf("the page was skipped (%s), and its reply does not lead to the next", r.skipped).
			Remedyf("let that condition retry, or end if it marks the last page")
	}
	if !more {
		return nil, nil
	}

	next := map[string]json.RawMessage{}
	maps.Copy(next, at.Variables)
	if p.Preset != "" {
		next[presetVariable[p.Preset]] = step
	}
	for _, v := range p.variables {
		next[v.name], err = v.next.encoded(values)
		if err != nil {
			return nil, err
		}
	}
	if p.Preset == config.PagingLink {
		target, err := resolve(text(decode(next[linkVariable])))
		if err != nil {
			return nil, err
		}
		next[linkVariable] = quote(target)
	}
	for name, value := range next {
		if len(value) > maxVariableBytes {
			return nil, problem.Stopf("page.%s would have %d bytes, and the most is %d", name, len(value), maxVariableBytes).
				Remedyf("keep only what the next request needs in it")
		}
	}
	return next, nil
}

// step returns the preset's next value, and whether it sees another page. Counted pages end with an
// empty one and not a short one, since many APIs send fewer items than they are asked for.
func (p *paging) step(at Cursor, r *reading) (json.RawMessage, bool) {
	if counted(p.EndpointPaging) {
		position, _ := decode(at.Variables[presetVariable[p.Preset]]).(int)
		switch {
		case p.Preset == config.PagingPage:
			position++
		case r.skipped != "":
			position += cmp.Or(r.count, p.Size)
		default:
			position += r.count
		}
		return number(position), r.count > 0 || r.skipped != ""
	}
	next := json.RawMessage("null")
	if p.Next != "" && r.fields[p.nextField] != nil {
		next = r.fields[p.nextField]
	} else if p.Next == "" && p.Preset == config.PagingLink {
		next = quote(nextLink(r.header))
	}
	value := decode(next)
	return next, text(value) != "" && value != false
}

var (
	// A link's URL may hold commas, so the header cannot be split at them.
	linkEntry    = regexp.MustCompile(`<([^>]*)>((?:"[^"]*"|[^<"])*)`)
	linkRelation = regexp.MustCompile(`(?i);\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]+))`)
)

func nextLink(header http.Header) string {
	for _, entry := range linkEntry.FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		if rel := linkRelation.FindStringSubmatch(entry[2]); rel != nil && slices.Contains(strings.Fields(strings.ToLower(rel[1]+rel[2])), "next") {
			return entry[1]
		}
	}
	return ""
}
