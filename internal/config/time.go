package config

import (
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // zone names must work in an image without a zone database

	"github.com/nowstream/nowstream/internal/problem"
)

// Time is a moment as users type it; zero if unset.
type Time struct{ time.Time }

// UnmarshalText reads what ParseTime does.
func (t *Time) UnmarshalText(text []byte) (err error) {
	t.Time, err = ParseTime(string(text))
	return err
}

// MarshalText writes RFC 3339, or nothing for an unset time.
func (t Time) MarshalText() ([]byte, error) {
	if t.IsZero() {
		return nil, nil
	}
	return t.Time.MarshalText()
}

var (
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2006-Jan-2", "2006-January-2",
		"2-Jan-2006", "2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006",
	}
	clockLayouts  = []string{"", " 15:04:05", " 15:04", "T15:04:05", "T15:04", " 3:04:05 PM", " 3:04 PM"}
	offsetLayouts = []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700", "Z07"}
	dayOrMonth    = regexp.MustCompile(`^\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b`)
)

// ParseTime reads a date with an optional time of day, in UTC unless an offset or a zone's name follows.
func ParseTime(text string) (time.Time, error) {
	words, zone := strings.Fields(text), time.UTC
	if len(words) > 1 {
		if named, ok := loadZone(words[len(words)-1]); ok {
			words, zone = words[:len(words)-1], named
		}
	}
	moment := strings.ToUpper(strings.Join(words, " "))
	for _, date := range dateLayouts {
		for _, clock := range clockLayouts {
			for _, offset := range offsetLayouts {
				if t, err := time.ParseInLocation(date+clock+offset, moment, zone); err == nil {
					return t.UTC(), nil
				}
			}
		}
	}
	if dayOrMonth.MatchString(moment) {
		return time.Time{}, problem.Usagef("%s is ambiguous, since either the day or the month may come first", problem.Quote(text)).
			Remedyf("write the year first, as in 2020-02-01")
	}
	return time.Time{}, problem.Usagef("%s is not a date or a time", problem.Quote(text)).
		Remedyf("write it as 2020-02-01, 2020-02-01 17:00:00 (UTC) or 2020-02-01T17:00:00+01:00")
}

// loadZone knows UTC and names such as Europe/Berlin. It refuses abbreviations, which leave summer time open.
func loadZone(name string) (*time.Location, bool) {
	if strings.EqualFold(name, "UTC") || strings.EqualFold(name, "GMT") {
		return time.UTC, true
	}
	if !strings.Contains(name, "/") {
		return nil, false
	}
	zone, err := time.LoadLocation(name)
	return zone, err == nil
}
