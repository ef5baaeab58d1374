package simulator

import (
	"cmp"
	"hash/crc32"
	"strconv"
	"strings"
)

// Column defines a column. Only Name is required.
type Column struct {
	Name      string
	Type      string // the dictionary's internal_type; default string, or reference when Reference is set
	Label     string
	Reference string // the table that a reference or glide_list points to
	Choices   []Choice
	MaxLength int // reported in the dictionary, not enforced
	Default   string
	Display   bool // this column is the display value of the table's rows
	Indexed   bool // conditions on it are answered without a scan
	Unlisted  bool // served in rows but missing from the dictionary, as sys_tags is
	Unserved  bool // in the dictionary but missing from rows, as sys_user.accumulated_roles is

	referenceKey string // the target's column that holds the value, when that is not sys_id
}

// Choice is one entry of a choice list.
type Choice struct{ Value, Label string }

// A column never changes once made, so replies and history can keep it.
type column struct {
	Column
	slot     int
	ordering ordering
	keyRank  uint32 // its arbitrary place among a row's keys

	// A view's column reads base from one member of the join.
	base   *column
	member int
}

type ordering uint8

const (
	ignoringCase ordering = iota
	byByte
	byNumber
)

func (in *Instance) newColumn(spec Column, slot int) *column {
	if spec.Type == "" && spec.Reference != "" {
		spec.Type = "reference"
	}
	spec.Type = cmp.Or(spec.Type, "string")
	spec.Label = cmp.Or(spec.Label, labelFor(spec.Name))
	spec.MaxLength = cmp.Or(spec.MaxLength, 40)
	c := &column{Column: spec, slot: slot, keyRank: crc32.ChecksumIEEE([]byte(spec.Name))}
	switch spec.Type {
	case "boolean":
		c.Default = cmp.Or(c.Default, "false")
	case "integer", "longint", "decimal", "float", "percent_complete", "currency", "price":
		c.ordering = byNumber
	case "glide_date_time", "due_date":
		c.ordering = byByte
	case "GUID", "reference", "document_id", "domain_id":
		if in.options.ByteOrderIDs {
			c.ordering = byByte
		}
	}
	return c
}

func labelFor(name string) string {
	words := strings.ReplaceAll(strings.TrimPrefix(name, "u_"), "_", " ")
	if words == "" || words[0] < 'a' || words[0] > 'z' {
		return words
	}
	return strings.ToUpper(words[:1]) + words[1:]
}

func (c *column) isReference() bool {
	return c.Reference != "" && (c.Type == "reference" || c.Type == "domain_id")
}

func (c *column) isJournal() bool { return strings.HasPrefix(c.Type, "journal") }

func (c *column) isDateTime() bool {
	return c.Type == "glide_date_time" || c.Type == "due_date" || c.Type == "datetime" || c.Type == "calendar_date_time"
}

// of returns the column's value in a row, which may be nil.
func (c *column) of(r *record) string {
	switch {
	case r == nil:
		return ""
	case c.base != nil:
		return c.base.of(r.members[c.member])
	case c.slot == classSlot:
		return cmp.Or(r.class.archives, r.class.Name)
	case c.slot < ownSlots:
		return r.own[c.slot]
	case c.slot-ownSlots < len(r.shared):
		return r.shared[c.slot-ownSlots]
	}
	return ""
}

// compare orders two values as the database would, with empty ones first.
func (c *column) compare(a, b string) int {
	switch {
	case c.ordering == byByte || a == "" || b == "":
		return strings.Compare(a, b)
	case c.ordering == byNumber:
		return compareNumbers(a, b)
	}
	return compareIgnoringCase(a, b)
}

// compareNumbers puts what is no number after all numbers.
func compareNumbers(a, b string) int {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	switch {
	case errX == nil && errY == nil:
		return cmp.Compare(x, y)
	case errX == nil:
		return -1
	case errY == nil:
		return 1
	}
	return strings.Compare(a, b)
}

func compareIgnoringCase(a, b string) int {
	for i := range min(len(a), len(b)) {
		if x, y := lower(a[i]), lower(b[i]); x != y {
			return cmp.Compare(x, y)
		}
	}
	return cmp.Compare(len(a), len(b))
}

func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}
