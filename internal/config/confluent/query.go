package confluent

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

var (
	// cursorTerm is how a custom query pages.
	cursorTerm = regexp.MustCompile(`^([a-z0-9_.]+)>=?\$\{offset\}$`)
	// systemTime is a row's own timestamp, in a table or a view.
	systemTime = regexp.MustCompile(`^([a-z0-9_]+_)?sys_(updated|created)_on$`)

	// pagingParameters change neither the rows nor the columns that a query selects.
	pagingParameters = []string{
		"sysparm_offset", "sysparm_limit", "sysparm_no_count", "sysparm_suppress_pagination_header", "sysparm_exclude_reference_link",
	}
)

// importQuery gives the stream the rows and columns that a custom query selected, or else holds it back.
func (im *importer) importQuery(s *stream, prefix string) {
	key := prefix + "pagination.query"
	text := im.options[key]
	im.drop(key)
	if systemTime.MatchString(im.options[key+".field"]) {
		s.TimestampField = im.take(key + ".field")
	}
	if text == "" {
		// A poll by a column never saw the rows in which it is empty, and a backfill would.
		if s.TimestampField != "" && !systemTime.MatchString(s.TimestampField) {
			s.Filter = query.Where(s.TimestampField, "ISNOTEMPTY", "").String()
		}
		return
	}
	if err := s.selectAs(text, cmp.Or(im.options[prefix+"request.parameters.separator"], "&")); err != nil {
		s.Active = new(false)
		cause, _ := problem.Split(err)
		im.todof("%s was not imported, since %s; write the stream's filter and fields, then remove its active: false", key, cause)
		return
	}
	im.todof("%s became the filter %s, without its paging and order; check it", key, problem.Quote(s.Filter))
}

// selectAs takes an encoded query, or the parameters of a request.
func (s *stream) selectAs(text, separator string) error {
	parameters := []string{"sysparm_query=" + text}
	if strings.Contains(text, "sysparm_") {
		parameters = strings.Split(strings.TrimPrefix(text, "?"), separator)
	}
	for i, parameter := range parameters {
		var err error
		switch name, value, _ := strings.Cut(parameter, "="); {
		case parameter == "", slices.Contains(pagingParameters, name):
		case name == "sysparm_query" && s.Filter == "":
			err = s.filterAs(value)
		case name == "sysparm_fields" && !strings.ContainsAny(value, "%$"):
			s.keepOnly(strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' }))
		case i == 0 && !strings.Contains(parameter, "sysparm_"):
			err = s.filterAs(parameter)
		default:
			err = fmt.Errorf("its parameter %s has no equivalent", problem.Quote(name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// filterAs keeps a query's conditions, and what its cursor implied: that the cursor's column is not empty.
func (s *stream) filterAs(text string) error {
	terms := strings.Split(text, "^")
	isAlternative := func(i int) bool {
		return i < len(terms) && strings.HasPrefix(terms[i], "OR") && !strings.HasPrefix(terms[i], "ORDERBY")
	}
	var kept []string
	for i, term := range terms {
		switch cursor := cursorTerm.FindStringSubmatch(term); {
		case !strings.Contains(term, "${"):
			kept = append(kept, term)
		case cursor == nil, isAlternative(i + 1), strings.Contains(text, "^NQ"):
			return errors.New("its variables cannot be parted from its conditions")
		case cursor[1] == "sys_id":
		case systemTime.MatchString(cursor[1]):
			s.TimestampField = cursor[1]
		case s.Start != "":
			return fmt.Errorf("it pages by %s, and start goes by when a row last changed", problem.Quote(cursor[1]))
		default:
			kept = append(kept, query.Where(cursor[1], "ISNOTEMPTY", "").String())
		}
	}
	filter, err := query.Parse(strings.Join(kept, "^"))
	s.Filter = filter.String()
	return err
}
