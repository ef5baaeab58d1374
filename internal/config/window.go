package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
)

const minutesPerDay = 24 * 60

// Window is the hours of the day in which heavy reads may run.
type Window struct {
	opens, closes int            // minutes after midnight, on the zone's wall clock
	zone          *time.Location // nil: unset
}

var windowForm = regexp.MustCompile(`^(\d\d?):([0-5]\d)\s*[-–]\s*(\d\d?):([0-5]\d)(?:\s+(\S+))?$`)

// UnmarshalText reads a window such as "22:00-06:00 Europe/Berlin".
func (w *Window) UnmarshalText(text []byte) error {
	malformed := problem.Usagef("%s is not a window", problem.Quote(string(text))).Remedyf("write it as 22:00-06:00 Europe/Berlin")
	parts := windowForm.FindStringSubmatch(strings.TrimSpace(string(text)))
	if parts == nil {
		return malformed
	}
	opens, closes := minuteOfDay(parts[1], parts[2]), minuteOfDay(parts[3], parts[4])
	if opens >= minutesPerDay || closes > minutesPerDay {
		return malformed
	}
	if opens == closes {
		return problem.Usagef("the window closes as it opens").Remedyf("give two different times, or leave it out to allow all hours")
	}
	zone, ok := loadZone(cmp.Or(parts[5], "UTC"))
	if !ok {
		return problem.Usagef("%s is not a time zone", problem.Quote(parts[5])).
			Remedyf("use UTC or a name such as Europe/Berlin, with its capitals")
	}
	*w = Window{opens: opens, closes: closes, zone: zone}
	return nil
}

func minuteOfDay(hour, minute string) int {
	h, _ := strconv.Atoi(hour) // windowForm lets only digits through
	m, _ := strconv.Atoi(minute)
	return h*60 + m
}

func (w Window) String() string {
	if w.zone == nil {
		return ""
	}
	return fmt.Sprintf("%02d:%02d-%02d:%02d %s", w.opens/60, w.opens%60, w.closes/60, w.closes%60, w.zone)
}

// MarshalText writes what UnmarshalText reads.
func (w Window) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// Wait returns how long it is from now until the window is open: zero if it is, or is unset.
func (w Window) Wait(now time.Time) time.Duration {
	if w.zone == nil || w.isOpen(now) {
		return 0
	}
	// Walking the clock is right even on a night that skips or repeats the opening hour.
	next := now.Truncate(time.Minute)
	for !w.isOpen(next) {
		next = next.Add(time.Minute)
	}
	return next.Sub(now)
}

func (w Window) isOpen(t time.Time) bool {
	hour, minute, _ := t.In(w.zone).Clock()
	at := hour*60 + minute
	if w.opens < w.closes {
		return w.opens <= at && at < w.closes
	}
	return w.opens <= at || at < w.closes
}
