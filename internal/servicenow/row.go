package servicenow

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// Row is a view into its Page, valid until the page is released. Fields go by their Selection.Index,
// and every value is valid UTF-8.
type Row struct {
	buffer *buffer
	base   int
	id     string
}

// buffer stores one reply's values back to back, so that a row costs no allocation but its id.
type buffer struct {
	selection *Selection
	text      []byte
	// cells holds each row's values in the selection's order. displays runs beside it, or is empty.
	cells, displays []cell
	// withheld is by id, as Supply was told.
	withheld map[string][]string
	// currencies holds, by the place of its value, what the instance adds to the display value of money.
	currencies map[int]cell

	account *transport.Account
	charged int
}

// buffers holds only large ones, or each small one would in time be grown by a full page.
var buffers = sync.Pool{New: func() any { return new(buffer) }}

func (s *buffer) large() bool { return cap(s.text) >= 32<<10 }

func (s *buffer) recycle() {
	*s = buffer{text: s.text[:0], cells: s.cells[:0], displays: s.displays[:0]}
	if s.large() {
		buffers.Put(s)
	}
}

// trim moves a few rows out of a buffer that a full page has grown, so that a hundred polls do not hold a hundred of those.
func (s *buffer) trim() {
	if s.large() && len(s.text) < cap(s.text)/8 {
		spare := *s
		s.text, s.cells, s.displays = slices.Clone(s.text), slices.Clone(s.cells), slices.Clone(s.displays)
		spare.recycle()
	}
}

// cell locates one value in buffer.text. The zero cell is a field that the reply left out.
type cell struct {
	start uint32
	size  uint32
}

const (
	cellPresent = 1 << 31
	cellEscaped = 1 << 30 // holds a character that JSON must escape
	cellSize    = cellEscaped - 1
)

func (s *buffer) value(c cell) []byte {
	return s.text[c.start : c.start+c.size&cellSize]
}

// ID returns the sys_id, or for a view the members' ids joined by colons.
func (r Row) ID() string { return r.id }

// Has reports whether the reply held the field; an ACL can leave it out of single rows.
func (r Row) Has(field int) bool { return r.buffer.cells[r.base+field].size != 0 }

// Value returns the raw value, empty if the field is empty or absent.
func (r Row) Value(field int) []byte { return r.buffer.value(r.buffer.cells[r.base+field]) }

// PlainValue returns the raw value, and whether it holds no character that JSON must escape.
func (r Row) PlainValue(field int) (text []byte, plain bool) {
	c := r.buffer.cells[r.base+field]
	return r.buffer.value(c), c.size&cellEscaped == 0
}

// Display returns the display value, empty unless the selection asked for them.
func (r Row) Display(field int) []byte {
	if len(r.buffer.displays) == 0 {
		return nil
	}
	return r.buffer.value(r.buffer.displays[r.base+field])
}

// Blank empties a field's raw and display value, for every holder of the row.
func (r Row) Blank(field int) {
	r.buffer.cells[r.base+field] = cell{size: cellPresent}
	delete(r.buffer.currencies, r.base+field)
	if len(r.buffer.displays) > 0 {
		r.buffer.displays[r.base+field] = cell{size: cellPresent}
	}
}

// Get returns the raw value of a field by name, for code off the hot path.
func (r Row) Get(field string) string {
	if i := r.buffer.selection.Index(field); i >= 0 {
		return string(r.Value(i))
	}
	return ""
}

// Time returns the version's timestamp, zero if it is empty, hidden or malformed.
func (r Row) Time() time.Time { return r.timeAt(r.buffer.selection.time) }

// TimeHidden reports whether the table has a timestamp that this row does not show.
func (r Row) TimeHidden() bool {
	return r.buffer.selection.time >= 0 && !r.Has(r.buffer.selection.time)
}

// Created returns when the row was created, zero if that is unknown.
func (r Row) Created() time.Time { return r.timeAt(r.buffer.selection.created) }

// ModCount returns how often the row was edited, or -1 if that is unknown.
func (r Row) ModCount() int {
	if r.buffer.selection.count < 0 {
		return -1
	}
	count, err := strconv.Atoi(string(r.Value(r.buffer.selection.count)))
	if err != nil || count < 0 {
		return -1
	}
	return count
}

func (r Row) timeAt(field int) time.Time {
	if field < 0 {
		return time.Time{}
	}
	return parseTime(r.Value(field))
}

// parseTime takes the way through RFC 3339 where it can, for which package time has a parser that is several times as fast.
func parseTime(text []byte) (t time.Time) {
	if len(text) == len(time.DateTime) && text[len(time.DateOnly)] == ' ' {
		iso := append(append(make([]byte, 0, 32), text...), 'Z')
		iso[len(time.DateOnly)] = 'T'
		if t.UnmarshalText(iso) == nil {
			return t
		}
	}
	t, _ = time.Parse(time.DateTime, string(text)) // zero if it is malformed
	return t
}

// identify returns the row's id, or "" for a row that hides it.
func (r Row) identify() string {
	ids := r.buffer.selection.ids
	if len(ids) == 1 {
		return string(r.Value(ids[0]))
	}
	members := make([]string, len(ids))
	for i, field := range ids {
		if !r.Has(field) {
			return ""
		}
		members[i] = string(r.Value(field))
	}
	return joinID(members)
}

func joinID(members []string) string {
	if len(members) == 1 {
		return members[0]
	}
	escaped := make([]string, len(members))
	for i, member := range members {
		escaped[i] = url.QueryEscape(member)
	}
	return strings.Join(escaped, ":")
}

// splitID undoes joinID. An id that joinID cannot have made gives nil.
func splitID(id string, count int) []string {
	if count == 1 {
		return []string{id}
	}
	members := strings.Split(id, ":")
	if len(members) != count {
		return nil
	}
	for i, member := range members {
		var err error
		members[i], err = url.QueryUnescape(member)
		if err != nil {
			return nil
		}
	}
	return members
}
