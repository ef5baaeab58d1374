package simulator

import (
	"fmt"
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
	agoCall    = regexp.MustCompile(`^(minutes|hours|days|months|quarters|years)Ago(Start|End|)(?:Local)?$`)
	periodCall = regexp.MustCompile(`^(beginning|end)Of(This|Current|Last|Next)(\d*)(Minute|Hour|Day|Week|Month|Quarter|Year)s?$`)
	dayNames   = strings.NewReplacer("Today", "ThisDay", "Yesterday", "LastDay", "Tomorrow", "NextDay")
	unquote    = strings.NewReplacer("'", "", `"`, "", " ", "")
)

func (c *call) runScript(script string) (string, bool) {
	match := scriptCall.FindStringSubmatch(script)
	if match == nil {
		return "", false
	}
	function, argument := match[1], unquote.Replace(match[2])
	switch function {
	case "getUserID", "userID", "user_id":
		return c.userID(), true
	case "getUserName":
		return c.user.Name, true
	case "nowDateTime", "nowNoTZ", "nowGlideDateTime":
		return Timestamp(c.now), true
	case "now":
		return c.now.In(c.zone()).Format(time.DateOnly), true
	case "getDurationDate":
		var days, hours, minutes, seconds int
		_, err := fmt.Sscanf(strings.Trim(match[2], `'" `), "%d %d:%d:%d", &days, &hours, &minutes, &seconds)
		return Timestamp(time.Date(1970, 1, 1+days, hours, minutes, seconds, 0, time.UTC)), err == nil
	case "dateGenerate":
		argument = strings.NewReplacer("start", "00:00:00", "end", "23:59:59").Replace(argument)
		t, err := time.ParseInLocation("2006-1-2,15:4:5", argument, c.zone())
		return Timestamp(t), err == nil
	case "yesterday":
		function, argument = "daysAgo", "1"
	case "lastWeek":
		function, argument = "daysAgo", "7"
	case "beginningOfOneYearAgo":
		function, argument = "daysAgoStart", "365"
	case "endOfOneYearAgo":
		function, argument = "daysAgoEnd", "365"
	}
	if period := periodCall.FindStringSubmatch(dayNames.Replace(function)); period != nil {
		return Timestamp(edgeOf(c.now.In(c.zone()), period[1] == "end", period[2], period[3], strings.ToLower(period[4])+"s")), true
	}
	n, err := strconv.Atoi(argument)
	if match = agoCall.FindStringSubmatch(function); match == nil || err != nil {
		return "", false
	}
	return Timestamp(ago(c.now.In(c.zone()), n, match[1], match[2])), true
}

// edgeOf returns the beginning or end of a period such as "Last" "7" "days". One with a count includes the present.
func edgeOf(now time.Time, end bool, which, count, unit string) time.Time {
	back := map[string]int{"Last": 1, "Next": -1}[which]
	first, last := back, back
	if n, err := strconv.Atoi(count); err == nil && which == "Last" {
		first, last = n, 0
	} else if err == nil {
		last = -n
	}
	if end {
		return ago(now, last, unit, "End")
	}
	return ago(now, first, unit, "Start")
}

// ago goes back n units, and then to that unit's Start or End if edge says so.
func ago(now time.Time, n int, unit, edge string) time.Time {
	year, month, day := now.Date()
	// A larger unit is a number of smaller ones, of which some have passed. Weeks begin on Monday.
	in := func(smaller string, size, passed int) time.Time {
		return ago(now, size*n+map[string]int{"Start": passed, "End": passed - size + 1}[edge], smaller, edge)
	}
	switch unit {
	case "years":
		return in("months", 12, int(month-1))
	case "quarters":
		return in("months", 3, int(month-1)%3)
	case "weeks":
		return in("days", 7, int(now.Weekday()+6)%7)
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
