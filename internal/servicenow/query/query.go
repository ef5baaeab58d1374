// Package query builds and checks ServiceNow's encoded queries.
//
// The grammar has no parentheses: ^OR binds tighter than ^ (and), and ^NQ is the loosest "or".
// A Query is therefore kept as its ^NQ branches, and And repeats each condition in every branch.
package query

import (
	"slices"
	"strings"
	"time"
)

// TimeLayout is the form of raw date-times and of literals, both in UTC.
const TimeLayout = time.DateTime

// Query is a condition on rows. The zero Query matches every row.
type Query struct {
	branches []string
	terms    []Term
}

// String returns the encoded query.
func (q Query) String() string { return strings.Join(q.branches, "^NQ") }

// IsZero reports whether q has no condition.
func (q Query) IsZero() bool { return len(q.branches) == 0 }

// Terms lists the conditions of a parsed filter.
func (q Query) Terms() []Term { return q.terms }

// Fields lists, sorted, the fields that a parsed filter names, since the instance ignores the ones it does not know.
func (q Query) Fields() []string {
	var fields []string
	for _, term := range q.terms {
		fields = append(fields, term.Field)
		if term.Other != "" {
			fields = append(fields, term.Other)
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// Where compares a field with a value, which must be a Literal. The operator is one of = != < <= > >=,
// or a word such as STARTSWITH.
func Where(field, operator, value string) Query {
	return Query{branches: []string{field + operator + escape(value)}}
}

// Equal is Where with "=", except that it can match an empty field.
func Equal(field, value string) Query {
	if value == "" {
		return Where(field, "ISEMPTY", "")
	}
	return Where(field, "=", value)
}

// In matches any of the values, of which there must be at least one.
func In(field string, values ...string) Query {
	var listed, terms []string
	for _, value := range values {
		// A list has no escape for a comma.
		if strings.Contains(value, ",") {
			terms = append(terms, field+"="+escape(value))
		} else {
			listed = append(listed, escape(value))
		}
	}
	if len(listed) > 0 || len(terms) == 0 {
		terms = append(terms, field+"IN"+strings.Join(listed, ","))
	}
	return Query{branches: []string{strings.Join(terms, "^OR")}}
}

// And matches the rows that every part matches.
func And(parts ...Query) Query {
	var all Query
	for _, part := range parts {
		switch {
		case part.IsZero():
		case all.IsZero():
			all.branches = part.branches
		default:
			var product []string
			for _, left := range all.branches {
				for _, right := range part.branches {
					product = append(product, left+"^"+right)
				}
			}
			all.branches = product
		}
	}
	return all
}

// Or matches the rows that any part matches.
func Or(parts ...Query) Query {
	var union Query
	if slices.ContainsFunc(parts, Query.IsZero) {
		return union
	}
	for _, part := range parts {
		union.branches = append(union.branches, part.branches...)
	}
	return union
}

// Time writes a bare literal. gs.dateGenerate is no alternative: it is read in the user's zone.
func Time(t time.Time) string { return t.UTC().Format(TimeLayout) }

func escape(value string) string { return strings.ReplaceAll(value, "^", "^^") }

func unescape(value string) string { return strings.ReplaceAll(value, "^^", "^") }
