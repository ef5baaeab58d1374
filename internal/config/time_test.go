package config

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	midnight := time.Date(2020, 2, 1, 0, 0, 0, 0, time.UTC)
	for hour, spellings := range map[time.Duration][]string{
		0: {"2020-02-01", " 2020/2/1 ", "1 February 2020", "01-Feb-2020", "Feb 1, 2020"},
		17: {
			"2020-02-01T17:00:00Z", "2020-02-01t17:00:00.000z", "2020-02-01 17:00:00", "2020-FEB-01 17:00:00", "2020-02-01  17:00 utc",
			"2020-02-01T18:00:00+01:00", "2020-02-01 12:00:00 -0500", "2020-02-01 18:00 Europe/Berlin", "2020-02-01 5:00 pm",
		},
	} {
		for _, text := range spellings {
			if got, err := ParseTime(text); err != nil || !got.Equal(midnight.Add(hour*time.Hour)) {
				t.Errorf("ParseTime(%q) = %v, %v", text, got, err)
			}
		}
	}
	for want, spellings := range map[string][]string{
		"ambiguous":  {"01/02/2020", "1.2.2020", "01-02-20", "01/02/2020 17:00:00"},
		"not a date": {"", "yesterday", "2020-02-30", "1580576400", "2020-02-01 17:00 CST", "2020-02-01 25:00"},
	} {
		for _, text := range spellings {
			_, err := ParseTime(text)
			wantProblems(t, err, want)
		}
	}
}

func TestWindowWait(t *testing.T) {
	const night = "22:00-06:00 Europe/Berlin"
	for _, test := range []struct{ name, window, now, want string }{
		{"opens on the minute", night, "2026-01-10T21:00:00Z", "0s"},
		{"open past midnight", night, "2026-01-11T04:59:59Z", "0s"},
		{"closes on the minute", night, "2026-01-11T05:00:00Z", "16h"},
		{"to the second", night, "2026-01-10T20:59:30Z", "30s"},
		{"summer time", night, "2026-07-10T19:00:00Z", "1h"},
		{"UTC without a zone", "9:00 - 24:00", "2026-01-10T00:00:00Z", "9h"},
		{"a short night", "04:00-06:00 Europe/Berlin", "2026-03-28T23:00:00Z", "3h"},
		{"a long night", "04:00-06:00 Europe/Berlin", "2026-10-24T22:00:00Z", "5h"},
		{"the opening is skipped", "02:30-06:00 Europe/Berlin", "2026-03-29T00:00:00Z", "1h"},
		{"the window is skipped", "02:00-02:30 Europe/Berlin", "2026-03-29T00:00:00Z", "24h"},
		{"the window repeats", "02:00-02:30 Europe/Berlin", "2026-10-25T00:45:00Z", "15m"},
	} {
		var w, again Window
		if err := w.UnmarshalText([]byte(test.window)); err != nil {
			t.Fatal(err)
		}
		now, _ := time.Parse(time.RFC3339, test.now)
		want, _ := time.ParseDuration(test.want)
		equal(t, test.name, w.Wait(now), want)
		wantProblems(t, again.UnmarshalText([]byte(w.String())))
		equal(t, test.name+", written and read", again.Wait(now), want)
	}
	equal(t, "unset", Window{}.Wait(time.Now()), 0)
	for text, want := range (variables{"22-6": "not a window", "25:00-06:00": "not a window", "06:00-06:00": "closes as it opens", "22:00-06:00 CEST": "not a time zone"}) {
		wantProblems(t, new(Window).UnmarshalText([]byte(text)), want)
	}
}
