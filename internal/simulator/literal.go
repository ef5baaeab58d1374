package simulator

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	scriptPrefix = "javascript:"
	// dynamicMe is the id of the stock dynamic filter "Me".
	dynamicMe = "90d1921e5f510100a9ad2572f2b477fe"
)

// evaluate turns a query's literal into a stored value. It reports false for a script that it cannot run.
func (c *call) evaluate(target *column, literal string) (string, bool) {
	if script, ok := strings.CutPrefix(literal, scriptPrefix); ok {
		value, ok := c.runScript(script)
		if target.Type == "glide_date" {
			value, _, _ = strings.Cut(value, " ")
		}
		return value, ok
	}
	if literal == "NULL" {
		return "", true
	}
	if !target.isDateTime() {
		return literal, true
	}
	zone := time.UTC
	if c.behavior.LiteralsInUserZone {
		zone = c.zone()
	}
	for _, layout := range []string{time.DateTime, time.DateOnly} {
		if t, err := time.ParseInLocation(layout, literal, zone); err == nil {
			if _, offset := t.Zone(); offset != 0 {
				c.log.ZonedLiteral = true
			}
			return t.UTC().Format(time.DateTime), true
		}
	}
	return literal, true
}

var (
	scriptCall = regexp.MustCompile(`^\s*gs\.(\w+)\((.*)\);?\s*$`)
	agoCall    = regexp.MustCompile(`^(minutes|hours|days|months|quarters)Ago(Start|End|)$`)
	unquote    = strings.NewReplacer("'", "", `"`, "", " ", "")
)

func (c *call) runScript(script string) (string, bool) {
	match := scriptCall.FindStringSubmatch(script)
	if match == nil {
		return "", false
	}
	function, argument := match[1], unquote.Replace(match[2])
	switch function {
	case "getUserID":
		return c.userID(), true
	case "getUserName":
		return c.user.Name, true
	case "nowDateTime", "nowNoTZ":
		return Timestamp(c.now), true
	case "dateGenerate":
		argument = strings.NewReplacer("start", "00:00:00", "end", "23:59:59").Replace(argument)
		t, err := time.ParseInLocation("2006-01-02,15:04:05", argument, c.zone())
		return Timestamp(t), err == nil
	case "beginningOfToday":
		function, argument = "daysAgoStart", "0"
	case "endOfToday":
		function, argument = "daysAgoEnd", "0"
	case "beginningOfYesterday":
		function, argument = "daysAgoStart", "1"
	case "beginningOfThisMonth":
		function, argument = "monthsAgoStart", "0"
	case "beginningOfThisQuarter":
		function, argument = "quartersAgoStart", "0"
	case "endOfThisQuarter":
		function, argument = "quartersAgoEnd", "0"
	case "beginningOfLastQuarter":
		function, argument = "quartersAgoStart", "1"
	case "endOfLastQuarter":
		function, argument = "quartersAgoEnd", "1"
	}
	n, err := strconv.Atoi(argument)
	if match = agoCall.FindStringSubmatch(function); match == nil || err != nil {
		return "", false
	}
	return Timestamp(ago(c.now.In(c.zone()), n, match[1], match[2])), true
}

// ago goes back n units, and then to that unit's Start or End if edge says so.
func ago(now time.Time, n int, unit, edge string) time.Time {
	year, month, day := now.Date()
	if unit == "quarters" {
		intoQuarter := int(month-1) % 3
		return ago(now, 3*n+map[string]int{"Start": intoQuarter, "End": intoQuarter - 2}[edge], "months", edge)
	}
	parts := []int{int(month), day, now.Hour(), now.Minute(), now.Second()}
	changed := map[string]int{"months": 0, "days": 1, "hours": 2, "minutes": 3}[unit]
	parts[changed] -= n
	if edge != "" {
		copy(parts[changed+1:], []int{1, 1, 0, 0, 0}[changed+1:])
	}
	if edge == "End" {
		parts[changed]++
		parts[4]--
	}
	return time.Date(year, time.Month(parts[0]), parts[1], parts[2], parts[3], parts[4], 0, now.Location())
}

// userID is the id of the caller's sys_user row, or the login name if there is no such row.
func (c *call) userID() string {
	if rows := c.in.find("sys_user", "user_name", c.user.Name); len(rows) > 0 {
		return rows[0].id()
	}
	return c.user.Name
}
