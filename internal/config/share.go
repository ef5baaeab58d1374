package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/nowstream/nowstream/internal/problem"
)

// shareDefaults are the stream settings whose default is another for a share.
var shareDefaults = map[string]string{"mode": Initial, "topic": "servicenow.share.{stream}"}

// tableOptions are the settings that mean nothing to an endpoint.
var tableOptions = []string{
	"table", "start", "filter", "timestamp_field", "fields", "exclude_fields", "display_values", "values", "references", "subject",
	"envelope", "key_format",
	"topics", "ids", "order_by", "since_last", "archive", "children", "variables", "with", "related", "confirm",
}

// Share returns the share of that name, or else the one that the defaults make of that table.
func (c *Config) Share(nameOrTable string) Share {
	for _, s := range c.Shares {
		if strings.EqualFold(s.Name, nameOrTable) {
			return s.clone()
		}
	}
	s := c.newShare()
	table := strings.ToLower(strings.TrimSpace(nameOrTable))
	s.Table, s.Name = table, table
	c.inherit(&s.Stream)
	return s
}

func (s Share) clone() Share {
	s.Stream = s.Stream.clone()
	for _, list := range []*[]string{&s.Topics, &s.IDs, &s.Related} {
		*list = slices.Clone(*list)
	}
	return s
}

// newShare takes all of defaults but the topic, which live streams write to, and what concerns later changes.
func (c *Config) newShare() Share {
	var s Share
	applyDefaults(reflect.ValueOf(&s).Elem())
	plain := s.Stream
	s.Stream = c.Defaults.clone()
	s.Mode, s.Topic, s.InShare = shareDefaults["mode"], shareDefaults["topic"], true
	s.Actions, s.DeleteFormat, s.OnFilterExit = plain.Actions, plain.DeleteFormat, plain.OnFilterExit
	s.ChangedOnly, s.ReconcileInterval, s.ReconcileIntervalSet = plain.ChangedOnly, plain.ReconcileInterval, false
	return s
}

// newEndpointShare takes only the mask's key from defaults, since the rest describes tables.
func (c *Config) newEndpointShare() Share {
	s := Default().newShare()
	s.MaskKey = c.Defaults.MaskKey
	return s
}

// CheckShare normalises and validates a share that is about to run, after flags were applied to it.
func (c *Config) CheckShare(s *Share) error {
	r := newReport()
	c.checkShare(s, r)
	if s.Endpoint != nil {
		s.Endpoint.require(r)
	}
	if login, ok := c.Profiles[s.As]; ok {
		login.require(r, "profiles."+s.As+".", envPrefix+"PROFILES_"+variablePart(s.As)+"_")
	}
	r.requireFiles(reflect.ValueOf(s.Transforms), "")
	return r.err()
}

func (c *Config) checkShare(s *Share, r report) {
	s.With = lowerAll(s.With)
	r.checkTags(reflect.ValueOf(s).Elem(), "")
	if s.Endpoint != nil {
		c.checkEndpointShare(s, r)
		s.Endpoint.check(r, c.ServiceNow)
	} else {
		s.checkTableShare(r)
		c.inherit(&s.Stream)
	}
	who := "share " + problem.Quote(s.Name)
	if s.Mode != Initial {
		r.failf("mode", "%s: a share ends, so its mode is initial", who).Remedyf("remove mode; since_last exports only what changed")
	}
	c.checkCombinations(&s.Stream, r, "share")
	s.Topics = normaliseAll(s.Topics, strings.TrimSpace)
	for _, topic := range s.Topics {
		spread := s.Stream
		spread.Topic = topic
		r.checkTopic("topics", topic)
		c.checkDestination(spread, r, "topics", who)
	}
	if _, known := c.Profiles[s.As]; s.As != "" && !known {
		remedy := "add it under profiles"
		if len(c.Profiles) > 0 {
			remedy += ", or use " + either(slices.Sorted(maps.Keys(c.Profiles)))
		}
		r.failf("as", "%s: there is no profile %s", who, problem.Quote(s.As)).Remedyf("%s", remedy)
	}
	if s.Schedule != "" {
		r.reject("schedule", checkSchedule(s.Schedule))
	} else if s.Worker != "" {
		r.failf("worker", "%s: worker says where a schedule runs, and there is none", who).Remedyf("set schedule, or remove worker")
	}
	r.checkWorker("worker", s.Worker)
}

func (s *Share) checkTableShare(r report) {
	if s.IsPattern() {
		r.failf("table", "a share exports one table, and %s is a pattern", problem.Quote(s.Table)).Remedyf("name the table, or use a stream with mode: initial")
	} else {
		s.checkIdentity(r, "share")
	}
	s.checkValues(r)
	s.checkOrder(r)
	s.Related = lowerAll(s.Related)
	for _, related := range s.Related {
		if table, field, _ := strings.Cut(related, "."); !streamName.MatchString(table) || !fieldName.MatchString(field) {
			r.failf("related", "related: %s is not TABLE.FIELD", problem.Quote(related)).Remedyf("name the table and its reference to these rows, as in task_sla.task")
		}
	}
	for _, clash := range []struct {
		found             bool
		key, other, cause string
	}{
		{s.OrderBy != "" && s.Jobs > 1, "order_by", "jobs", "ranges that are read at once arrive in no order"},
		{s.OrderBy != "" && len(s.Topics) > 1, "order_by", "several topics", "there is no order across topics"},
		{s.OrderBy != "" && len(s.IDs) > 0, "order_by", "ids", "ids are fetched in batches, in no order"},
		{s.Limit > 0 && s.SinceLast, "limit", "since_last", "the changes past the limit would never be exported"},
	} {
		if clash.found {
			r.failf(clash.key, "share %s: %s cannot go with %s, since %s", problem.Quote(s.Name), clash.key, clash.other, clash.cause).Remedyf("remove one of them")
		}
	}
}

// checkOrder also takes "column desc" for "-column".
func (s *Share) checkOrder(r report) {
	if s.OrderBy == "" {
		return
	}
	order := strings.TrimSuffix(strings.ToLower(strings.Join(strings.Fields(s.OrderBy), " ")), " asc")
	if column, descending := strings.CutSuffix(order, " desc"); descending {
		order = "-" + column
	}
	if column := strings.TrimPrefix(order, "-"); !fieldName.MatchString(column) || strings.HasPrefix(column, "-") {
		r.failf("order_by", "order_by %s is not one column", problem.Quote(s.OrderBy)).Remedyf("write opened_at, or -opened_at for descending order")
		return
	}
	s.OrderBy = order
}

// checkEndpointShare leaves the letter case of fields alone, since they are not the instance's columns.
func (c *Config) checkEndpointShare(s *Share, r report) {
	if s.Name == "" {
		r.failf("name", "a share of an endpoint has no name").Remedyf("set name")
	}
	r.checkName(s.Name)
	s.checkMessages(r)
	given, plain := reflect.ValueOf(*s), reflect.ValueOf(c.newEndpointShare())
	for _, d := range declarations(given.Type()) {
		if slices.Contains(tableOptions, d.key) && d.format(d.in(given)) != d.format(d.in(plain)) || d.key == "jobs" && s.Jobs > 1 {
			r.failf(d.key, "share %s: %s is for tables, and this share reads an endpoint", problem.Quote(s.Name), d.key).Remedyf("remove %s", d.key)
		}
	}
	if s.Format != JSON {
		r.failf("format", "share %s: an endpoint has no dictionary to make a schema from", problem.Quote(s.Name)).Remedyf("use format: json")
	}
	if strings.Contains(s.Topic, "{table}") {
		r.failf("topic", "share %s: an endpoint has no {table}", problem.Quote(s.Name)).Remedyf("use {stream}")
	}
}

func checkSchedule(text string) error {
	const remedy = `write minute, hour, day, month and weekday, as in "30 2 * * 1-5" or "CRON_TZ=Europe/Berlin 0 6 1 * *"`
	// The library panics on a zone with nothing after it.
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") {
		return problem.Usagef("%s has only a time zone", problem.Quote(text)).Remedyf(remedy)
	}
	schedule, err := cron.ParseStandard(text)
	if err != nil {
		return problem.Usagef("%s is not a cron schedule: %.200q", problem.Quote(text), err).Remedyf(remedy)
	}
	if schedule.Next(time.Now()).IsZero() {
		return problem.Usagef("%s names a day that never comes", problem.Quote(text)).Remedyf(remedy)
	}
	return nil
}
