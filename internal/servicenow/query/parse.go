package query

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxFilterBytes leaves room in a URL for the filter twice over, beside a cursor and the fields.
const maxFilterBytes = 3000

var (
	fieldName = regexp.MustCompile(`^[a-z0-9_$]+(\.[a-z0-9_$]+)*`)
	// Longer operators come first, so that INSTANCEOF is not read as IN.
	operator = regexp.MustCompile(`^(!=|<=|>=|=|<|>|INSTANCEOF|IN|NOT IN|NOT ?LIKE|LIKE|STARTSWITH|ENDSWITH|ISEMPTY|ISNOTEMPTY|` +
		`EMPTYSTRING|ANYTHING|BETWEEN|N?SAMEAS|(GT|LT)(_OR_EQUALS)?_FIELD|DYNAMIC|NOTON|ON|RELATIVE(GT|GE|LT|LE|EE)|DATEPART|MORETHAN|LESSTHAN)`)
	percentEncoded = regexp.MustCompile(`(?i)%(3D|5E|3C|3E|2C)`)
	// An address reaches its parameters before anything that could be an operator.
	address = regexp.MustCompile(`^([a-z0-9_$./:-]*(\?|%3[Ff])|sysparm_)`)
)

// Parse reads a filter as users copy it from a list's breadcrumb or its address. It drops sorting,
// grouping and ^EQ, and refuses any term that the instance might drop in silence.
func Parse(text string) (Query, error) {
	if len(text) > 3*maxFilterBytes {
		return Query{}, errTooLong
	}
	text, err := unwrap(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
	if err != nil {
		return Query{}, err
	}
	var q Query
	var branch []string
	closeBranch := func() {
		if len(branch) > 0 {
			q.branches = append(q.branches, strings.Join(branch, "^"))
		}
		branch = nil
	}
	for _, term := range splitTerms(text) {
		if rest, ok := strings.CutPrefix(term, "NQ"); ok {
			closeBranch()
			term = rest
		}
		if term == "" || term == "EQ" || strings.HasPrefix(term, "ORDERBY") || strings.HasPrefix(term, "GROUPBY") {
			continue
		}
		term = strings.TrimPrefix(term, "GOTO")
		condition, alternative := strings.CutPrefix(term, "OR")
		if alternative && len(branch) == 0 {
			return Query{}, fmt.Errorf("%q has no condition before its OR", term)
		}
		fields, err := fieldsOf(condition)
		if err != nil {
			return Query{}, err
		}
		q.fields, q.operands = append(q.fields, fields...), append(q.operands, operandsOf(fields[0], condition)...)
		branch = append(branch, term)
	}
	closeBranch()
	if len(url.QueryEscape(q.String())) > maxFilterBytes {
		return Query{}, errTooLong
	}
	slices.Sort(q.fields)
	q.fields = slices.Compact(q.fields)
	return q, nil
}

var errTooLong = fmt.Errorf("the filter is longer than %d bytes once encoded for a URL", maxFilterBytes)

// unwrap takes the query out of a pasted address, and undoes percent-encoding.
// Text with a bare = or ^ was not encoded, so a % in it is part of a value.
func unwrap(text string) (string, error) {
	if parameter, ok := queryParameter(text); ok {
		text = parameter
	} else if strings.ContainsAny(text, "=^<>") || !percentEncoded.MatchString(text) {
		return text, nil
	}
	decoded, err := url.QueryUnescape(text)
	if err != nil {
		return "", fmt.Errorf("the filter looks percent-encoded, but: %w", err)
	}
	if !strings.ContainsAny(decoded, "=^<>") && percentEncoded.MatchString(decoded) {
		return "", errors.New("the filter is percent-encoded twice; use Copy query on the list's breadcrumb")
	}
	return strings.TrimSpace(decoded), nil
}

// queryParameter returns an address's sysparm_query, still encoded.
func queryParameter(text string) (string, bool) {
	if !address.MatchString(text) {
		return "", false
	}
	// The navigation frame holds the list's address, encoded once more.
	if inner, err := url.PathUnescape(text); err == nil && !strings.Contains(text, "sysparm_query=") {
		text = inner
	}
	_, parameters, ok := strings.Cut(text, "sysparm_query=")
	parameter, _, _ := strings.Cut(parameters, "&")
	return parameter, ok
}

// splitTerms cuts at each caret that is not doubled. Terms keep their doubled carets.
func splitTerms(text string) []string {
	var terms []string
	start := 0
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] != '^':
		case i+1 < len(text) && text[i+1] == '^':
			i++
		default:
			terms = append(terms, text[start:i])
			start = i + 1
		}
	}
	return append(terms, text[start:])
}

func fieldsOf(condition string) ([]string, error) {
	switch {
	case strings.HasPrefix(condition, "RLQUERY"):
		return nil, errors.New("a related-list condition (RLQUERY) can change without the row changing, so a poller cannot follow it")
	case strings.HasPrefix(condition, "123TEXT"):
		return nil, errors.New("a keyword search depends on the text index, which a poller cannot follow; use LIKE on a field")
	case strings.ContainsFunc(condition, unicode.IsControl):
		return nil, fmt.Errorf("%q holds a line break or control character; write the filter on one line", condition)
	}
	field := fieldName.FindString(condition)
	op := operator.FindString(condition[len(field):])
	if field == "" || op == "" {
		return nil, fmt.Errorf("%q is not a lower-case field followed by an operator, with no space between, as in active=true or priorityIN1,2", condition)
	}
	if strings.HasSuffix(op, "SAMEAS") || strings.HasSuffix(op, "_FIELD") {
		other := fieldName.FindString(condition[len(field)+len(op):])
		if other == "" {
			return nil, fmt.Errorf("%q needs a lower-case field after %s", condition, op)
		}
		return []string{field, other}, nil
	}
	return []string{field}, nil
}

func operandsOf(field, condition string) (operands []Operand) {
	op := operator.FindString(condition[len(field):])
	text := condition[len(field)+len(op):]
	var values []string
	switch op {
	case "=", "!=", "<", "<=", ">", ">=":
		values = []string{text}
	case "IN", "NOT IN":
		values = strings.Split(text, ",")
	case "BETWEEN":
		values = strings.Split(text, "@")
	}
	for _, value := range values {
		value = strings.TrimSpace(value)
		if value != "" && value != "NULL" && !strings.Contains(text, "javascript:") {
			operands = append(operands, Operand{field, value})
		}
	}
	return operands
}
