package simulator

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultLimit   = 10000
	maxRequestBody = 16 << 20
	// maxLinkedURL is the longest request that the Link header can repeat.
	maxLinkedURL = 4096
)

func (c *call) serveTable() *reply {
	single, method := len(c.rest) == 2, c.request.Method
	switch {
	case method == http.MethodGet && single:
		return c.reading(func(t *table) *reply { return c.single(t, 200, c.visible(t, c.rest[1])) })
	case method == http.MethodGet:
		return c.reading(func(t *table) *reply { return c.list(t, defaultLimit, c.newRenderer(t), nil) })
	case method == http.MethodDelete && single:
		return c.writing(c.delete)
	case method == http.MethodPost && !single, (method == http.MethodPatch || method == http.MethodPut) && single:
		values, err := readValues(c.request.Body)
		if err != nil {
			return failure(400, "Exception while reading request", "The payload is not a valid JSON object: "+err.Error())
		}
		if single {
			return c.writing(func(t *table) *reply { return c.update(t, values) })
		}
		return c.writing(func(t *table) *reply { return c.insert(t, values) })
	}
	return badMethod(method)
}

// number reads a parameter that must be a whole number and not negative.
func (c *call) number(name string, otherwise int) (int, bool) {
	if c.params.Get(name) == "" {
		return otherwise, true
	}
	n, err := strconv.ParseInt(c.params.Get(name), 10, 32)
	return int(n), err == nil && n >= 0
}

// list serves a page. If finish is set, it may add to each rendered row.
func (c *call) list(t *table, limitByDefault int, w *renderer, finish func([]byte, *record) []byte) *reply {
	limit, limitOK := c.number("sysparm_limit", limitByDefault)
	offset, offsetOK := c.number("sysparm_offset", 0)
	if !limitOK || !offsetOK {
		return failure(400, "Invalid sysparm_limit or sysparm_offset", "Both must be whole numbers, and not negative")
	}
	linked := !c.flag("sysparm_suppress_pagination_header")
	if linked && len(c.log.URL) > maxLinkedURL {
		return failure(400, "Pagination not supported",
			"The requested query is too long to build the response pagination header URLs. Shorten sysparm_query, or set sysparm_suppress_pagination_header.")
	}
	s, refusal := c.selectFrom(t)
	if refusal != nil {
		return refusal
	}
	if !s.usesIndex() && c.strike(ScanCancelled).Kind != "" {
		return c.cancelled()
	}
	counted := !c.flag("sysparm_no_count")
	if counted {
		if refusal := c.chargeCount(s); refusal != nil {
			return refusal
		}
	}
	rows := s.first(offset + limit)
	rows = rows[min(offset, len(rows)):]

	answer := pooledReply()
	total := len(rows)
	if counted {
		total = s.count()
	}
	if counted || !c.behavior.OmitUncountedTotal {
		answer.header.Set("X-Total-Count", strconv.Itoa(total))
	}
	if linked && limit > 0 && (offset > 0 || counted && total > limit) {
		answer.header.Set("Link", c.links(offset, limit, total, counted))
	}
	c.log.Examined = s.examined
	answer.delay = c.missingIndexDelay(s)

	rows = slices.DeleteFunc(rows, c.access.hidesRow)
	if len(rows) == 0 && c.version == "/v1" && c.log.API == TableAPI {
		return failure(404, "No Record found", "Records matching query not found. Check query parameter or offset parameter")
	}
	c.writeRows(answer, rows, w, finish)
	return answer
}

const listOpening = `{"result":[`

func (c *call) writeRows(answer *reply, rows []*record, w *renderer, finish func([]byte, *record) []byte) {
	defer w.account()
	spoil := c.rowFaults(w)
	out := append(answer.body, listOpening...)
	for i, r := range rows {
		if i > 0 {
			out = append(out, ',')
		}
		start := len(out)
		if out = w.appendRow(out, r); finish != nil {
			out = finish(out, r)
		}
		var ok bool
		if out, ok = spoil(out, start, r); !ok {
			answer.body = appendCancellation(out[:start], poisonMessage)
			return
		}
		answer.rowEnds = append(answer.rowEnds, len(out))
		c.log.Rows++
	}
	answer.body = append(out, "]}"...)
}

func (c *call) links(offset, limit, total int, counted bool) string {
	var links []string
	params := maps.Clone(c.params)
	add := func(relation string, offset int) {
		params.Set("sysparm_offset", strconv.Itoa(offset))
		query := strings.ReplaceAll(params.Encode(), "%2C", ",") // real links hold raw commas
		links = append(links, fmt.Sprintf("<%s%s?%s>;rel=%q", c.origin(), c.request.URL.EscapedPath(), query, relation))
	}
	add("first", 0)
	if offset > 0 {
		add("prev", max(offset-limit, 0))
	}
	if counted && offset+limit < total {
		add("next", offset+limit)
	}
	if counted {
		add("last", max(total-1, 0)/limit*limit)
	}
	return strings.Join(links, ",")
}

// visible returns a row if the caller may read it.
func (c *call) visible(t *table, id string) *record {
	r, inScope := c.rowsOf(t).get(id), c.scope(t)
	c.log.Examined++
	if r == nil || c.access.hidesRow(r) || inScope != nil && !inScope(r) {
		return nil
	}
	return r
}

func (c *call) single(t *table, status int, r *record) *reply {
	if r == nil {
		return noRecord()
	}
	w := c.newRenderer(t)
	defer w.account()
	const opening = `{"result":`
	body, ok := c.rowFaults(w)(w.appendRow([]byte(opening), r), len(opening), r)
	if !ok {
		return failure(500, poisonMessage, "")
	}
	c.log.Rows++
	return newReply(status, jsonType, append(body, '}'))
}

func (c *call) writing(serve func(*table) *reply) *reply {
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	return c.onTable(func(t *table) *reply {
		if t.view != nil || c.user.ReadOnly {
			return failure(403, "Operation Failed", "ACL Exception: the write failed due to security constraints")
		}
		return serve(t)
	})
}

// readValues takes numbers and booleans as their text, as an instance does.
func readValues(body io.Reader) (Row, error) {
	var members map[string]json.RawMessage
	if err := json.NewDecoder(io.LimitReader(body, maxRequestBody)).Decode(&members); err != nil {
		return nil, err
	}
	values := Row{}
	for name, member := range members {
		var text string
		if json.Unmarshal(member, &text) != nil {
			text = string(member)
		}
		values[name] = text
	}
	return values, nil
}

// writeOptions also drops the values that this write may not set.
func (c *call) writeOptions(t *table, values Row) []WriteOption {
	options := []WriteOption{WithUser(c.user.Name)}
	maps.DeleteFunc(values, func(name, _ string) bool { return t.byName[name] == nil })
	if c.flag("sysparm_suppress_auto_sys_field") {
		return append(options, WithoutSystemFields())
	}
	for _, name := range []string{"sys_created_on", "sys_created_by", "sys_updated_on", "sys_updated_by", "sys_mod_count"} {
		delete(values, name)
	}
	return options
}

func (c *call) insert(t *table, values Row) *reply {
	inserted := c.in.inserting(t, values, c.writeOptions(t, values))
	if c.in.latest(t.root(), inserted.next.id()) != nil {
		return failure(403, "Operation Failed", "Error during insert of "+t.Name+": the sys_id is taken")
	}
	c.in.write(inserted)
	answer := c.single(t, 201, inserted.next)
	answer.header.Set("Location", c.origin()+"/api/now"+c.version+"/table/"+t.Name+"/"+inserted.next.id())
	return answer
}

func (c *call) toWrite(t *table) *record {
	c.in.latest(t, c.rest[1])
	return c.visible(t, c.rest[1])
}

func (c *call) update(t *table, values Row) *reply {
	old := c.toWrite(t)
	if old == nil {
		return noRecord()
	}
	options := c.writeOptions(t, values)
	maps.DeleteFunc(values, func(name, value string) bool { return old.get(name) == value })
	if len(values) > 0 {
		c.in.write(c.in.updating(old, values, options))
	}
	return c.single(t, 200, t.rows.get(old.id()))
}

func (c *call) delete(t *table) *reply {
	old := c.toWrite(t)
	if old == nil {
		return noRecord()
	}
	c.in.write(c.in.deleting(old, []WriteOption{WithUser(c.user.Name)}))
	return &reply{status: 204}
}
