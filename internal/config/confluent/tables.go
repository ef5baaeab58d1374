package confluent

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

const maxPageSize = 10000

var tableName = regexp.MustCompile(`^table(\d{1,3})\.name$`)

type stream struct {
	Table          string   `yaml:"table"`
	Name           string   `yaml:"name,omitempty"`
	Active         *bool    `yaml:"active,omitempty"`
	Topic          string   `yaml:"topic,omitempty"`
	Start          string   `yaml:"start,omitempty"`
	Filter         string   `yaml:"filter,omitempty"`
	TimestampField string   `yaml:"timestamp_field,omitempty"`
	Fields         []string `yaml:"fields,omitempty,flow"`
	DisplayValues  []string `yaml:"display_values,omitempty,flow"`
	PageSize       int      `yaml:"page_size,omitempty"`
	PollInterval   string   `yaml:"poll_interval,omitempty"`

	// These are a table's options there, and the whole worker's here.
	category   string
	allDomains bool
}

func (im *importer) importTables() {
	if im.options["servicenow.table"] != "" {
		im.add(im.importV1())
	}
	count, counted := im.number("tables.num")
	for _, n := range im.tableNumbers() {
		prefix := fmt.Sprintf("table%d.", n)
		if counted && n > count {
			im.dropFamily(prefix)
			im.todof("%s* was left out, since tables.num is %d", prefix, count)
			continue
		}
		im.add(im.importV2(prefix))
	}
	streams := im.out.Streams
	if len(streams) == 0 {
		im.problems = append(im.problems, problem.Usagef("the file names no table").
			Remedyf("give a ServiceNow Source configuration with servicenow.table (V1) or table1.name (V2), written out in full"))
		return
	}
	first := streams[0]
	if slices.ContainsFunc(streams, func(s stream) bool { return s.category != first.category || s.allDomains != first.allDomains }) {
		im.todof("query.category or query.domain differs between tables, and was left out; here query_category and query_no_domain hold for a whole worker")
	} else {
		im.out.ServiceNow.QueryCategory, im.out.ServiceNow.QueryNoDomain = first.category, first.allDomains
	}
	im.todof("the old connector's offsets are not imported, so rows since start are published again; to avoid that, set start to just before it stopped")
}

func (im *importer) tableNumbers() []int {
	var numbers []int
	for key := range im.options {
		if match := tableName.FindStringSubmatch(key); match != nil {
			n, _ := strconv.Atoi(match[1])
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// add names a table's second stream apart from its first.
func (im *importer) add(s stream) {
	s.Table = strings.ToLower(s.Table)
	if s.Table == "" {
		return
	}
	if slices.ContainsFunc(im.out.Streams, func(other stream) bool { return other.Table == s.Table }) {
		s.Name = fmt.Sprintf("%s-%d", s.Table, len(im.out.Streams)+1)
	}
	im.out.Streams = append(im.out.Streams, s)
}

// activeUnlessProvided holds a stream back if an option that narrows it comes from a config provider.
func (im *importer) activeUnlessProvided(key, setting string) *bool {
	if !strings.Contains(im.options[key], "${") {
		return nil
	}
	im.todof("set %s from %s, then remove that stream's active: false", setting, key)
	return new(false)
}

func (im *importer) importV1() stream {
	s := stream{
		Active:       im.activeUnlessProvided("servicenow.since", "start"),
		Table:        im.take("servicenow.table"),
		Topic:        im.take("kafka.topic"),
		Start:        im.start("servicenow.since"),
		PageSize:     im.pageSize("batch.max.rows"),
		PollInterval: im.interval("poll.interval.s", "s"),
	}
	if prefix := im.take("servicenow.view.variable.prefix"); prefix != "" {
		s.TimestampField = strings.TrimSuffix(prefix, "_") + "_sys_updated_on"
	}
	if s.Start == "" {
		im.changef("without servicenow.since the old connector began on the day of its launch; all history is published unless you set start")
	}
	return s
}

func (im *importer) importV2(prefix string) stream {
	s := stream{
		Active:         cmp.Or(im.activeUnlessProvided(prefix+"start.timestamp", "start"), im.activeUnlessProvided(prefix+"allowlisted.fields", "fields")),
		Table:          im.take(prefix + "name"),
		Topic:          im.take(prefix + "topic"),
		Start:          im.start(prefix + "start.timestamp"),
		TimestampField: im.take(prefix + "timestamp.field"),
		PageSize:       im.pageSize(prefix + "batch.size"),
		PollInterval:   im.interval(prefix+"request.interval.ms", "ms"),
		category:       im.take(prefix + "query.category"),
		allDomains:     strings.EqualFold(im.take(prefix+"query.domain"), "false"),
	}
	s.Fields = im.list(prefix + "allowlisted.fields")
	if display := im.take(prefix + "display.value"); display != "" && !strings.EqualFold(display, "false") {
		s.DisplayValues = slices.DeleteFunc(slices.Clone(s.Fields), func(field string) bool { return field == "sys_id" })
		im.changef("fields hold stored values and not labels; a field listed in display_values has its label beside it, as dv_<field>")
	}
	im.importQuery(&s, prefix)
	return s
}

// start leaves out the epoch, which stands for all history.
func (im *importer) start(key string) string {
	text := im.take(key)
	if text == "" {
		return ""
	}
	start, err := config.ParseTime(text)
	if err != nil {
		im.problems = append(im.problems, fmt.Errorf("%s: %w", key, err))
	}
	if start.Unix() <= 0 {
		return ""
	}
	return start.Format(time.RFC3339)
}

func (im *importer) pageSize(key string) int {
	size, _ := im.number(key)
	if size > maxPageSize {
		im.todof("%s is %d, and page_size was cut to its limit of %d; the default is gentler on the instance", key, size, maxPageSize)
	}
	return min(size, maxPageSize)
}

func (im *importer) interval(key, unit string) string {
	n, _ := im.number(key)
	switch {
	case n == 0:
		return ""
	case unit == "ms" && n%1000 == 0:
		n, unit = n/1000, "s"
	}
	return strconv.Itoa(n) + unit
}

// keepOnly narrows the stream's fields to those included.
func (s *stream) keepOnly(included []string) {
	isLeftOut := func(field string) bool { return !slices.Contains(included, field) }
	switch kept := slices.DeleteFunc(slices.Clone(s.Fields), isLeftOut); {
	case len(s.Fields) == 0:
		s.Fields = slices.Clone(included)
	case len(kept) == 0:
		s.Fields = []string{"sys_id"} // no fields would mean all
	default:
		s.Fields = kept
	}
	s.DisplayValues = slices.DeleteFunc(s.DisplayValues, isLeftOut)
}
