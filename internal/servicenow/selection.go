package servicenow

import (
	"net/url"
	"slices"
	"strings"
)

// Source names a table or view and the columns that identify and date its rows.
type Source struct {
	Table string
	// IDFields is nil for a table, whose id is sys_id. For a view it lists the members' id columns,
	// beginning with one that is never empty: a view's own sys_id is synthetic and cannot be paged by.
	IDFields []string
	// TimeField dates a row's version, CountField counts its edits and CreatedField dates the row.
	// Each is empty where the table has none.
	TimeField, CountField, CreatedField string
	// Supplied, if set, names a field that is no column. It is never asked for, and gets its value from Row.Supply.
	Supplied string
}

func (s Source) idFields() []string {
	if len(s.IDFields) == 0 {
		return []string{"sys_id"}
	}
	return s.IDFields
}

// Selection is the allow-list of columns to read: the parser keeps no value of any other.
// Set its options before first use.
type Selection struct {
	Source
	Fields []string
	// Display asks for display values too, which cost the instance dearly.
	Display bool
	// Everything sends no list of fields, so that Page.Unlisted reveals new columns.
	// It is ignored when a field is a dot-walk.
	Everything bool
	// TextReferences are the indexes of fields in which an archive holds a display value in place of the id.
	// Rows give that text as the display value, beside an empty value.
	TextReferences []int

	index                   map[string]int
	ids                     []int
	time, count, created    int
	parameter               string
	dotWalks, tooManyToList bool
}

// maxFieldListBytes leaves half of a URL to the query.
const maxFieldListBytes = 4000

// Select reads fields from source, and the source's own id, time and count columns as well.
func Select(source Source, fields ...string) *Selection {
	s := &Selection{Source: source, index: make(map[string]int, len(fields)+4)}
	for _, field := range source.idFields() {
		s.ids = append(s.ids, s.add(field))
	}
	for _, field := range fields {
		s.add(field)
	}
	s.time, s.count, s.created = s.add(source.TimeField), s.add(source.CountField), s.add(source.CreatedField)
	s.parameter = strings.Join(slices.DeleteFunc(slices.Clone(s.Fields), func(field string) bool { return field == source.Supplied }), ",")
	s.dotWalks = strings.Contains(s.parameter, ".")
	s.tooManyToList = len(url.QueryEscape(s.parameter)) > maxFieldListBytes
	return s
}

func (s *Selection) add(field string) int {
	if field == "" {
		return -1
	}
	if _, ok := s.index[field]; !ok {
		s.index[field] = len(s.Fields)
		s.Fields = append(s.Fields, field)
	}
	return s.index[field]
}

// Index returns the number by which a Row gives the field, or -1 if it is not selected.
func (s *Selection) Index(field string) int {
	if i, ok := s.index[field]; ok {
		return i
	}
	return -1
}

// Versions selects only what identifies a row and its version, plus any extra fields.
func (s *Selection) Versions(extra ...string) *Selection {
	source := s.Source
	source.CreatedField = ""
	return Select(source, extra...)
}

// versionsOnly reports whether s is as cheap as a listing.
func (s *Selection) versionsOnly() bool {
	return !s.Display && !slices.ContainsFunc(s.Fields, func(field string) bool {
		return field != s.TimeField && field != s.CountField && !slices.Contains(s.idFields(), field)
	})
}

// fieldList is the value of sysparm_fields; empty asks for every column.
func (s *Selection) fieldList() string {
	if (s.Everything || s.tooManyToList) && !s.dotWalks {
		return ""
	}
	return s.parameter
}
