// Package encoded parses ServiceNow's encoded queries. It knows the grammar and nothing of tables.
package encoded

import "strings"

// Query is a union of branches (^NQ) with one sort order.
type Query struct {
	Branches []Branch
	Order    []Sort
}

// Branch matches a row when all its groups and related-list conditions do.
type Branch struct {
	Groups  []Group
	Related []Related
}

// Group matches a row when any of its terms does (^OR).
type Group []Term

// Term is one condition. Text that holds no operator becomes a term with only a Field.
type Term struct {
	Field    string
	Operator Operator
	Value    string
}

// Related is an RLQUERY block. Count compares, under the field "table.column", how many rows point here and match Groups.
type Related struct {
	Count  Term
	Groups []Group
}

// Sort is one ORDERBY or ORDERBYDESC.
type Sort struct {
	Field      string
	Descending bool
}

// Operator is spelt as in a query.
type Operator string

// The operators of the grammar.
const (
	Equal          Operator = "="
	NotEqual       Operator = "!="
	Less           Operator = "<"
	LessOrEqual    Operator = "<="
	Greater        Operator = ">"
	GreaterOrEqual Operator = ">="
	In             Operator = "IN"
	NotIn          Operator = "NOT IN"
	Like           Operator = "LIKE"
	NotLike        Operator = "NOT LIKE"
	StartsWith     Operator = "STARTSWITH"
	EndsWith       Operator = "ENDSWITH"
	IsEmpty        Operator = "ISEMPTY"
	IsNotEmpty     Operator = "ISNOTEMPTY"
	EmptyString    Operator = "EMPTYSTRING"
	Anything       Operator = "ANYTHING"
	Between        Operator = "BETWEEN"
	SameAs         Operator = "SAMEAS"
	NotSameAs      Operator = "NSAMEAS"
	Dynamic        Operator = "DYNAMIC"
	InstanceOf     Operator = "INSTANCEOF"
	Contains       Operator = "CONTAINS"
	On             Operator = "ON"
	NotOn          Operator = "NOTON"
	DatePart       Operator = "DATEPART"
	MoreThan       Operator = "MORETHAN"
	LessThan       Operator = "LESSTHAN"
	// Relative is followed by GT, GE, LT, LE or EE, which Parse leaves in the value.
	Relative Operator = "RELATIVE"

	GreaterThanField    Operator = "GT_FIELD"
	LessThanField       Operator = "LT_FIELD"
	GreaterOrEqualField Operator = "GT_OR_EQUALS_FIELD"
	LessOrEqualField    Operator = "LT_OR_EQUALS_FIELD"
)

// An operator comes before any other that is its prefix.
var operators = []Operator{
	NotEqual, LessOrEqual, GreaterOrEqual, Equal, Less, Greater, InstanceOf, In, NotIn, NotLike, Like,
	StartsWith, EndsWith, IsEmpty, IsNotEmpty, EmptyString, Anything, Between, SameAs, NotSameAs, Dynamic,
	Contains, On, NotOn, DatePart, MoreThan, LessThan, Relative, GreaterThanField, LessThanField, GreaterOrEqualField, LessOrEqualField,
}

// IsRange reports whether the operator falls under the query_range ACL.
func (o Operator) IsRange() bool {
	switch o {
	case Less, LessOrEqual, Greater, GreaterOrEqual, Between, Like, NotLike, StartsWith, EndsWith, Contains, On, NotOn, Relative:
		return true
	}
	return false
}

// Parse never fails, as an instance never reports a syntax error. The result has at least one branch.
func Parse(text string) Query {
	var query Query
	var branch Branch
	groups := &branch.Groups
	endBranch := func() {
		if len(branch.Groups)+len(branch.Related) > 0 {
			query.Branches = append(query.Branches, branch)
		}
		branch, groups = Branch{}, &branch.Groups
	}
	for _, part := range split(text) {
		if rest, ok := strings.CutPrefix(part, "NQ"); ok {
			endBranch()
			part = rest
		}
		switch {
		case part == "" || part == "EQ":
		case strings.HasPrefix(part, "ORDERBY"):
			field, descending := strings.CutPrefix(part[len("ORDERBY"):], "DESC")
			query.Order = append(query.Order, Sort{field, descending})
		case strings.HasPrefix(part, "RLQUERY"):
			count := parseTerm(part[len("RLQUERY"):])
			count.Field = strings.TrimSuffix(count.Field, ",")
			branch.Related = append(branch.Related, Related{Count: count})
			groups = &branch.Related[len(branch.Related)-1].Groups
		case part == "ENDRLQUERY":
			groups = &branch.Groups
		case strings.HasPrefix(part, "OR") && len(*groups) > 0:
			last := &(*groups)[len(*groups)-1]
			*last = append(*last, parseTerm(part[len("OR"):]))
		default:
			*groups = append(*groups, Group{parseTerm(strings.TrimPrefix(part, "OR"))})
		}
	}
	endBranch()
	if len(query.Branches) == 0 {
		query.Branches = []Branch{{}}
	}
	return query
}

// split cuts at each caret, reading two in a row as a literal one.
func split(text string) []string {
	var parts []string
	var part []byte
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] != '^':
			part = append(part, text[i])
		case strings.HasPrefix(text[i:], "^^"):
			part = append(part, '^')
			i++
		default:
			parts, part = append(parts, string(part)), part[:0]
		}
	}
	return append(parts, string(part))
}

func parseTerm(text string) Term {
	for i := range len(text) {
		for _, operator := range operators {
			if value, ok := strings.CutPrefix(text[i:], string(operator)); ok {
				return Term{text[:i], operator, value}
			}
		}
	}
	return Term{Field: text}
}
