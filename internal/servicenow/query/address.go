package query

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

const copyQuery = "right-click the end of the list's breadcrumb, choose Copy query, and paste that"

var (
	percentEncoded = regexp.MustCompile(`(?i)%(3D|5E|3C|3E|2C)`)
	// An address reaches its parameters before anything that could be an operator.
	address = regexp.MustCompile(`^([a-z0-9_$./:-]*(\?|%3[Ff])|sysparm_|(?i:https?)://)`)

	// queryParameters hold a list's conditions. Its breadcrumb cannot remove those of the first.
	queryParameters = []string{"sysparm_fixed_query", "sysparm_query"}
	// otherSelections narrow a list by something that its address does not spell out as conditions.
	otherSelections = []string{"sysparm_tiny", "sysparm_collectionID", "sysparm_additional_qual", "sysparm_search"}
)

// unwrap returns the encoded queries in a pasted text, all of which must hold. It undoes percent-encoding.
// Text with a bare = or ^ was not encoded, so a % in it is part of a value.
func unwrap(text string) ([]string, error) {
	switch {
	case address.MatchString(text):
		return queriesOf(text)
	case looksEncoded(text):
		decoded, err := decode(text)
		return []string{decoded}, err
	}
	return []string{text}, nil
}

func looksEncoded(text string) bool {
	return !strings.ContainsAny(text, "=^<>") && percentEncoded.MatchString(text)
}

func decode(text string) (string, error) {
	decoded, err := url.QueryUnescape(text)
	if err != nil {
		return "", problem.Usagef("the filter looks percent-encoded, but: %w", err).Remedyf(copyQuery)
	}
	if looksEncoded(decoded) {
		return "", problem.Usagef("the filter is percent-encoded twice").Remedyf(copyQuery)
	}
	return strings.TrimSpace(decoded), nil
}

// queriesOf reads the address of a list.
func queriesOf(text string) ([]string, error) {
	// The navigation frame holds the list's address, encoded once more.
	bare := slices.ContainsFunc(queryParameters, func(name string) bool { return strings.Contains(text, name+"=") })
	if inner, err := url.PathUnescape(text); err == nil && !bare {
		text = inner
	}
	for _, name := range otherSelections {
		if strings.Join(valuesOf(text, name), "") != "" {
			return nil, problem.Usagef("the address selects rows by %s, which is not a filter", name).Remedyf(copyQuery)
		}
	}
	var queries []string
	for _, name := range queryParameters {
		values := slices.Compact(valuesOf(text, name))
		if len(values) > 1 {
			return nil, problem.Usagef("the address has %s more than once", name).Remedyf(copyQuery)
		}
		for _, value := range values {
			decoded, err := decode(value)
			if err != nil {
				return nil, err
			}
			queries = append(queries, decoded)
		}
	}
	if len(queries) == 0 {
		return nil, problem.Usagef("the address has no sysparm_query, so it does not say which rows the list showed").Remedyf(copyQuery)
	}
	return queries, nil
}

// valuesOf returns the values of a parameter, still encoded. url.ParseQuery would refuse the semicolons in scripts,
// and miss a list's first parameter inside a frame's address.
func valuesOf(address, name string) []string {
	var values []string
	for parameter := range strings.SplitSeq(address, "&") {
		if before, value, found := strings.Cut(parameter, name+"="); found && !strings.Contains(before, "query=") {
			values = append(values, value)
		}
	}
	return values
}
