package query

import (
	"net/url"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// maxFilterBytes leaves room in a URL for the filter twice over, beside a cursor and the fields.
const maxFilterBytes = 3000

// Parse reads a filter as users copy it from a list's breadcrumb or its address. It drops sorting, grouping and ^EQ,
// and refuses any term that the instance would drop or misread in silence. Its error is a usage problem.
func Parse(text string) (Query, error) {
	if len(text) > 3*maxFilterBytes {
		return Query{}, tooLong()
	}
	parts, err := unwrap(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
	if err != nil {
		return Query{}, err
	}
	var all Query
	var terms []Term
	for _, part := range parts {
		q, err := parseEncoded(part)
		if err != nil {
			return Query{}, err
		}
		all, terms = And(all, q), append(terms, q.terms...)
		if len(url.QueryEscape(all.String())) > maxFilterBytes {
			return Query{}, tooLong()
		}
	}
	all.terms = terms
	return all, nil
}

func tooLong() error {
	return problem.Usagef("the filter is longer than %d bytes once encoded for a URL", maxFilterBytes).
		Remedyf("shorten it; a share takes a long list of ids as ids")
}

func parseEncoded(text string) (Query, error) {
	var q Query
	var branch []string
	closeBranch := func() {
		if len(branch) > 0 {
			q.branches = append(q.branches, strings.Join(branch, "^"))
		}
		branch = nil
	}
	for _, written := range splitTerms(text) {
		if rest, ok := strings.CutPrefix(written, "NQ"); ok {
			closeBranch()
			written = rest
		}
		if written == "" || written == "EQ" || strings.HasPrefix(written, "ORDERBY") || strings.HasPrefix(written, "GROUPBY") {
			continue
		}
		written = strings.TrimPrefix(written, "GOTO")
		condition, alternative := strings.CutPrefix(written, "OR")
		if alternative && len(branch) == 0 {
			return Query{}, problem.Usagef("%s has no condition before its OR", problem.Quote(written)).Remedyf("remove the OR")
		}
		term, err := parseTerm(condition)
		if err != nil {
			return Query{}, err
		}
		q.terms, branch = append(q.terms, term), append(branch, written)
	}
	closeBranch()
	return q, nil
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
