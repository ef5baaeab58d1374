package schema

import "time"

const (
	dateLength     = len(time.DateOnly)
	clockLength    = len(time.TimeOnly)
	dateTimeLength = len(time.DateTime)
	secondsPerDay  = 24 * 60 * 60
)

// parseSeconds reads a Date or DateTime as Unix time, and a Time as seconds since midnight.
// The shapes are checked by hand because time.Parse would be most of a row's cost.
func (k Kind) parseSeconds(text []byte) (int64, bool) {
	switch {
	case k == Date:
		return parseDate(text)
	case k == Time && len(text) == clockLength:
		return parseClock(text)
	case len(text) != dateTimeLength || text[dateLength] != ' ':
		return 0, false
	}
	midnight, dateOK := parseDate(text[:dateLength])
	clock, clockOK := parseClock(text[dateLength+1:])
	if k == Time {
		// The instance stores a time of day on a day near 1970-01-01, which means nothing.
		midnight = 0
	}
	return midnight + clock, dateOK && clockOK
}

// parseLong gives an integer as it is, a date in days, and a moment or time of day in milliseconds, as Avro and Kafka Connect do.
func (k Kind) parseLong(text []byte) (int64, bool) {
	if k == Integer {
		return parseInteger(text)
	}
	seconds, ok := k.parseSeconds(text)
	if k == Date {
		return seconds / secondsPerDay, ok
	}
	return seconds * 1000, ok
}

// timeOfLong undoes parseLong for a Date, DateTime or Time.
func (k Kind) timeOfLong(n int64) time.Time {
	if k == Date {
		return time.Unix(n*secondsPerDay, 0)
	}
	return time.UnixMilli(n)
}

var jsonLayouts = map[Kind]string{Date: `"2006-01-02"`, DateTime: `"2006-01-02T15:04:05.000Z"`, Time: `"15:04:05Z"`}

// appendTime spells a decoded Date, DateTime or Time as the format json does.
func (k Kind) appendTime(dst []byte, t time.Time) []byte {
	return t.UTC().AppendFormat(dst, jsonLayouts[k])
}

var daysInMonth = [...]int{1: 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

func parseDate(text []byte) (int64, bool) {
	if len(text) != dateLength || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	century, within, month, day := twoDigits(text), twoDigits(text[2:]), twoDigits(text[5:]), twoDigits(text[8:])
	year := century*100 + within
	if century < 0 || within < 0 || year == 0 || month < 1 || month > 12 || day < 1 || day > daysInMonth[month] {
		return 0, false
	}
	if leap := year%4 == 0 && (within != 0 || century%4 == 0); month == 2 && day == 29 && !leap {
		return 0, false
	}
	return time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Unix(), true
}

func parseClock(text []byte) (int64, bool) {
	hour, minute, second := twoDigits(text), twoDigits(text[3:]), twoDigits(text[6:])
	ok := text[2] == ':' && text[5] == ':' && uint(hour) < 24 && uint(minute) < 60 && uint(second) < 60
	return int64(hour*3600 + minute*60 + second), ok
}

// twoDigits is negative unless the text starts with two digits.
func twoDigits(text []byte) int {
	tens, units := text[0]-'0', text[1]-'0'
	if tens > 9 || units > 9 {
		return -1
	}
	return int(tens)*10 + int(units)
}
