package simulator

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/simulator/encoded"
)

var (
	relative = regexp.MustCompile(`^(GT|GE|LT|LE|EE)@(\w+)@(ago|ahead)@(\d+)$`)
	datePart = regexp.MustCompile(`^[^@]*@javascript:gs\.datePart\((\w+),(\w+),(GT|GE|LT|LE|EE)\)$`)
	gap      = regexp.MustCompile(`^(hour|day|week|month|quarter|year)@(before|after)@(\d+)$`)

	// relativeUnits lacks day and week, with which RELATIVE matches no row.
	relativeUnits = map[string]string{
		"minute": "minutes", "hour": "hours", "dayofweek": "days", "month": "months", "quarter": "quarters", "year": "years",
	}
	// partNames are the days of the week from 0, and the months from 1.
	partNames = map[string][]string{
		"dayofweek": strings.Fields("sun mon tue wed thu fri sat"),
		"month":     strings.Fields("- jan feb mar apr may jun jul aug sep oct nov dec"),
	}
)

// holds tells whether the result of a comparison is GT, GE, LT, LE or EE.
func holds(relation string, order int) bool {
	return order > 0 && relation[0] == 'G' || order < 0 && relation[0] == 'L' || order == 0 && relation[1] == 'E'
}

// moment reads a stored date or date-time, and gives it in the user's zone.
func (c *call) moment(value string) (time.Time, bool) {
	if t, err := time.Parse(time.DateTime, value); err == nil {
		return t.In(c.zone()), true
	}
	t, err := time.ParseInLocation(time.DateOnly, value, c.zone())
	return t, err == nil
}

// timeTest binds a RELATIVE or DATEPART term. It reports false for one that the instance drops.
func (c *call) timeTest(term encoded.Term) (func(value string) bool, bool) {
	var relation string
	var order func(time.Time) int
	if match := relative.FindStringSubmatch(term.Value); match != nil && term.Operator == encoded.Relative {
		unit, known := relativeUnits[match[2]]
		if !known {
			return func(string) bool { return false }, true
		}
		n, _ := strconv.Atoi(match[4])
		if match[3] == "ahead" {
			n = -n
		}
		relation = match[1]
		from := ago(c.now.In(c.zone()), n, unit, "")
		order = func(t time.Time) int { return t.Compare(from) }
		if relation == "EE" {
			order = func(t time.Time) int { return ago(t, 0, unit, "Start").Compare(ago(from, 0, unit, "Start")) }
		}
	} else if match := datePart.FindStringSubmatch(unquote.Replace(term.Value)); match != nil && term.Operator == encoded.DatePart {
		wanted, err := strconv.Atoi(match[2])
		if err != nil {
			wanted = slices.IndexFunc(partNames[match[1]], func(name string) bool { return strings.HasPrefix(match[2], name) })
		}
		relation = match[3]
		order = func(t time.Time) int { return cmp.Compare(partOf(t, match[1]), wanted) }
	}
	return func(value string) bool {
		t, ok := c.moment(value)
		return ok && holds(relation, order(t))
	}, order != nil
}

func partOf(t time.Time, part string) int {
	switch part {
	case "hour":
		return t.Hour()
	case "dayofweek":
		return int(t.Weekday())
	case "week":
		_, week := t.ISOWeek()
		return week
	case "month":
		return int(t.Month())
	case "quarter":
		return int(t.Month()+2) / 3
	}
	return t.Year()
}

// fieldTest compares a column with another. rest is what follows the other's name and its @.
func (c *call) fieldTest(own *column, operator encoded.Operator, rest string) func(value, other string) bool {
	switch operator {
	case encoded.SameAs, encoded.NotSameAs:
		byUnit := slices.Contains([]string{"hour", "day", "week", "month", "quarter", "year"}, rest)
		cut := func(value string) string {
			if !byUnit {
				return value
			}
			if t, ok := c.moment(value); ok {
				return Timestamp(ago(t, 0, rest+"s", "Start"))
			}
			return value
		}
		return func(value, other string) bool {
			return (own.compare(cut(value), cut(other)) == 0) == (operator == encoded.SameAs)
		}
	case encoded.MoreThan, encoded.LessThan:
		match := gap.FindStringSubmatch(rest)
		return func(value, other string) bool {
			later, isDate := c.moment(value)
			earlier, otherIsDate := c.moment(other)
			if match == nil || !isDate || !otherIsDate {
				return false
			}
			if match[2] == "before" {
				later, earlier = earlier, later
			}
			n, _ := strconv.Atoi(match[3])
			limit := ago(later, n, match[1]+"s", "")
			if operator == encoded.MoreThan {
				return earlier.Before(limit)
			}
			return earlier.After(limit) && !earlier.After(later)
		}
	}
	relation := map[encoded.Operator]string{
		encoded.GreaterThanField: "GT", encoded.LessThanField: "LT", encoded.GreaterOrEqualField: "GE", encoded.LessOrEqualField: "LE",
	}[operator]
	return func(value, other string) bool {
		return value != "" && other != "" && holds(relation, own.compare(value, other))
	}
}
