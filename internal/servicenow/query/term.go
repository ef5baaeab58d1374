package query

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/nowstream/nowstream/internal/problem"
)

// Term is one condition of a parsed filter.
type Term struct {
	Field, Operator string
	// Other is the field that Field is compared with, if any.
	Other string
	// Values are the literals and scripts that Field is compared with.
	Values []string
}

// Equates reports whether the term asks if the field is, or is not, one of its values.
func (t Term) Equates() bool { return slices.Contains([]string{"=", "!=", "IN", "NOT IN"}, t.Operator) }

// Searches reports whether the term's value is a part of a text, and so need not fit the field's type.
func (t Term) Searches() bool { return operators[t.Operator] == aText }

// NeedsDate reports whether the operator is only for dates and times.
func (t Term) NeedsDate() bool {
	return slices.Contains([]operand{aPeriod, anAge, aDatePart, aGap}, operators[t.Operator])
}

// operand is the kind of text that follows an operator.
type operand int

const (
	nothing operand = iota + 1
	aValueOrNothing
	aValue
	aText
	aList
	aRange
	aPeriod
	anAge
	aDatePart
	aField
	aFieldAndUnit
	aGap
	aTable
	anID
	aHierarchy
)

var operators = map[string]operand{
	"ISEMPTY": nothing, "ISNOTEMPTY": nothing, "EMPTYSTRING": nothing, "ISEMPTYSTRING": nothing, "ANYTHING": nothing,
	"=": aValueOrNothing, "!=": aValueOrNothing, "<": aValue, "<=": aValue, ">": aValue, ">=": aValue,
	"LIKE": aText, "NOT LIKE": aText, "CONTAINS": aText, "STARTSWITH": aText, "ENDSWITH": aText,
	"IN": aList, "NOT IN": aList, "BETWEEN": aRange, "ON": aPeriod, "NOTON": aPeriod, "DATEPART": aDatePart,
	"RELATIVEGT": anAge, "RELATIVEGE": anAge, "RELATIVELT": anAge, "RELATIVELE": anAge, "RELATIVEEE": anAge,
	"GT_FIELD": aField, "LT_FIELD": aField, "GT_OR_EQUALS_FIELD": aField, "LT_OR_EQUALS_FIELD": aField,
	"SAMEAS": aFieldAndUnit, "NSAMEAS": aFieldAndUnit, "MORETHAN": aGap, "LESSTHAN": aGap,
	"INSTANCEOF": aTable, "DYNAMIC": anID, "IN_HIERARCHY": aHierarchy, "IN_HIERARCHY_DYNAMIC": aHierarchy,
}

// operatorNames has the longer names first, so that INSTANCEOF is not read as IN.
var operatorNames = slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(operators))), func(a, b string) int { return len(b) - len(a) })

// foreignOperators are those of other languages, with the instance's own for each.
var foreignOperators = []struct{ written, meant string }{
	{"<>", "!="}, {"DOES NOT CONTAIN", "NOT LIKE"}, {"DOESNOTCONTAIN", "NOT LIKE"}, {"EXCLUDING", "NOT IN"},
	{"ISNULL", "ISEMPTY"}, {"ISNOTNULL", "ISNOTEMPTY"}, {"NOTEQUALS", "!="}, {"EQUALS", "="},
}

const (
	namePattern  = `[a-z0-9_$]+`
	fieldPattern = namePattern + `(?:\.` + namePattern + `)*`
)

var (
	fieldName = regexp.MustCompile(`^` + fieldPattern)
	onChange  = regexp.MustCompile(`^(VALCHANGES|CHANGESFROM|CHANGESTO)`)
)

// A form is how an operand is written. Its pattern captures a second field as "other", and each value as "value".
type form struct {
	pattern *regexp.Regexp
	// needs completes "the operator needs", and example follows the operator.
	needs, example string
}

func newForm(pattern, needs, example string) form {
	return form{regexp.MustCompile(`^(?:` + pattern + `)$`), needs, example}
}

const (
	oneValue   = `(?P<value>[^@]*[^@\s][^@]*)`
	otherField = `(?P<other>` + fieldPattern + `)`
)

var forms = map[operand]form{
	nothing:         newForm(`\s*`, "nothing after it", ""),
	aValueOrNothing: newForm(`(?P<value>.*)`, "", ""),
	aValue:          newForm(`(?P<value>.*\S.*)`, "a value", "2"),
	aText:           newForm(`(?P<value>.+)`, "a text", "vpn"),
	aList:           newForm(`(?P<value>.*[^,\s].*)`, "values between commas", "1,2"),
	aRange:          newForm(oneValue+`@`+oneValue, "two values with @ between them", "1@3"),
	aPeriod: newForm(`[^@]*@`+oneValue+`@`+oneValue+`(?:@.*)?`, "a label, a start and an end, with @ between them",
		"Today@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()"),
	anAge: newForm(`@(?:minute|hour|dayofweek|month|quarter|year)@(?:ago|ahead)@\d+`,
		"a unit (minute, hour, dayofweek for days, month, quarter or year), ago or ahead, and a number", "@dayofweek@ago@7"),
	aDatePart: newForm(`[^@]*@(?P<value>javascript:.+)`, "a label and a call of gs.datePart",
		"Monday@javascript:gs.datePart('dayofweek','monday','EE')"),
	aField: newForm(otherField, "a lower-case field", "reopen_count"),
	aFieldAndUnit: newForm(otherField+`(?:@(?:hour|day|week|month|quarter|year))?`,
		"a lower-case field, and for dates perhaps a unit (hour, day, week, month, quarter or year)", "opened_at@day"),
	aGap: newForm(otherField+`@(?:hour|day|week|month|quarter|year)@(?:before|after|before.?or.?after)@\d+`,
		"a lower-case field, a unit (hour, day, week, month, quarter or year), before or after, and a number", "opened_at@day@after@3"),
	aTable:     newForm(`(?P<value>(?i:`+namePattern+`)|javascript:.+)`, "a table's name", "cmdb_ci_server"),
	anID:       newForm(idPattern, "the sys_id of a dynamic filter option", "90d1921e5f510100a9ad2572f2b477fe"),
	aHierarchy: newForm(`.*\S.*`, "a row and a hierarchy, as the condition builder writes them", "ROW@HIERARCHY"),
}

func parseTerm(text string) (Term, error) {
	field := fieldName.FindString(text)
	if err := refuseUnfollowable(text, field); err != nil {
		return Term{}, err
	}
	rest := text[len(field):]
	i := slices.IndexFunc(operatorNames, func(name string) bool { return strings.HasPrefix(rest, name) })
	if field == "" || i < 0 || strings.HasPrefix(rest, "<>") {
		return Term{}, unknownOperator(text, field)
	}
	term := Term{Field: field, Operator: operatorNames[i]}
	kind := operators[term.Operator]
	form := forms[kind]
	match := form.pattern.FindStringSubmatch(rest[len(term.Operator):])
	if match == nil {
		return Term{}, problem.Usagef("in %s, %s needs %s", problem.Quote(text), term.Operator, form.needs).
			Remedyf("write it as in %.80s%s%s", field, term.Operator, form.example)
	}
	for i, name := range form.pattern.SubexpNames() {
		switch {
		case name == "other":
			term.Other = match[i]
		case name == "value" && kind == aList && Literal(match[i]):
			term.Values = strings.Split(unescape(match[i]), ",")
		case name == "value":
			term.Values = append(term.Values, unescape(match[i]))
		}
	}
	for _, value := range term.Values {
		if err := checkScript(value); err != nil {
			return Term{}, err
		}
	}
	return term, nil
}

// refuseUnfollowable refuses the conditions that a list takes and a stream cannot.
func refuseUnfollowable(text, field string) error {
	switch {
	case strings.HasPrefix(text, "RLQUERY"):
		return problem.Usagef("a related-list condition (RLQUERY) can change without the row changing, so a poller cannot follow it").
			Remedyf("remove it, and stream the related table too")
	case strings.HasPrefix(text, "123TEXT"):
		return problem.Usagef("a keyword search depends on the text index, which a poller cannot follow").Remedyf("use LIKE on a field")
	case strings.ContainsFunc(text, unicode.IsControl):
		return problem.Usagef("%s holds a line break or control character", problem.Quote(text)).Remedyf("write the filter on one line")
	case slices.Contains(strings.Split(field, "."), TagsField):
		return RefuseTags()
	case strings.HasPrefix(field, "variables."):
		return problem.Usagef("%s asks about a catalog variable, whose answers lie in other tables", problem.Quote(text)).
			Remedyf("remove it, and set variables: true, so that consumers can choose by the answers")
	case onChange.MatchString(text[len(field):]):
		return problem.Usagef("%s asks about one save, which only a business rule or a flow can see", problem.Quote(text)).
			Remedyf("filter by the value; with previous: true, skip_if can ask what changed")
	}
	return nil
}

// TagsField is what lists and replies call a row's tags. It is no column.
const TagsField = "sys_tags"

// RefuseTags says why tags can neither be published nor select rows.
func RefuseTags() error {
	return problem.Usagef("%s is no column: tags lie in another table, label_entry, and tagging a row does not change it", TagsField).
		Remedyf("remove it, and stream label_entry, whose table_key is the tagged row's sys_id and whose label is the tag")
}

func unknownOperator(text, field string) error {
	unknown := problem.Usagef("%s is not a lower-case field followed by an operator, with no space between", problem.Quote(text))
	if meant, value, ok := nearestOperator(text[len(field):]); ok && field != "" {
		return unknown.Remedyf("did you mean %s?", problem.Quote(field+meant+value))
	}
	return unknown.Remedyf("write it as in active=true or priorityIN1,2")
}

// nearestOperator returns the operator that text most likely begins with, and what follows it.
func nearestOperator(text string) (operator, value string, ok bool) {
	text = strings.TrimLeft(text, " ")
	for _, foreign := range foreignOperators {
		if value, ok := strings.CutPrefix(text, foreign.written); ok {
			return foreign.meant, strings.TrimSpace(value), true
		}
	}
	// The most letters that agree win, so NOTLIKE means NOT LIKE and not NOTON.
	best := 0
	for _, name := range operatorNames {
		if text == "" || !strings.EqualFold(text[:1], name[:1]) {
			continue
		}
		for n := max(1, len(name)-2); n <= min(len(text), len(name)+2); n++ {
			edits := levenshtein.ComputeDistance(strings.ToUpper(text[:n]), name)
			if score := len(name) - 2*edits; edits <= len(name)/4 && score > best {
				best, operator, value = score, name, strings.TrimSpace(text[n:])
			}
		}
	}
	return operator, value, best > 0
}

const idPattern = `[0-9a-fA-F]{32}`

var usualID = regexp.MustCompile(`^` + idPattern + `$`)

// IsUsualID reports whether a value has the 32 hexadecimal digits of nearly every sys_id.
func IsUsualID(value string) bool { return usualID.MatchString(value) }
