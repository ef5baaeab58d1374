package config

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	sysID             = "sys_id"
	reconcileInterval = "reconcile_interval"
	maxCustomPrefix   = 100 // as in Stream Producer
	maxTopicLength    = 249 // Kafka's
)

var (
	streamName    = regexp.MustCompile(`^\.*[a-zA-Z0-9_$-][a-zA-Z0-9._$-]{0,199}$`)
	fieldName     = regexp.MustCompile(`^[\pL\pN_$-]+(\.[\pL\pN_$-]+)*$`)
	wildcards     = strings.NewReplacer("%", "_", "*", "_")
	systemHeaders = []string{"action", "collection_timestamp_ms", "table_name"}
	stateTopics   = []string{".offsets", ".ledger", ".dead-letters", ".progress"}
)

// checkDefaults checks each setting alone, since a stream may complete what defaults begins.
func (c *Config) checkDefaults(r report) {
	for _, d := range declarations(reflect.TypeFor[Stream]()) {
		if v := d.in(reflect.ValueOf(&c.Defaults).Elem()); d.own && !v.IsZero() {
			r.failf(d.key, "defaults cannot hold %s", d.key).Remedyf("set it in each item of streams")
			v.SetZero()
		}
	}
	c.Defaults.With = lowerAll(c.Defaults.With)
	r.checkTags(reflect.ValueOf(&c.Defaults).Elem(), "")
	c.Defaults.checkValues(r)
}

func (c *Config) checkStream(s *Stream, r report) {
	s.With = lowerAll(s.With)
	r.checkTags(reflect.ValueOf(s).Elem(), "")
	s.checkIdentity(r, "stream")
	s.checkValues(r)
	s.checkStreamWith(r)
	c.inherit(s)
	c.checkCombinations(s, r, "stream")
}

func (s *Stream) checkIdentity(r report, noun string) {
	s.Table = strings.ToLower(strings.TrimSpace(s.Table))
	switch {
	case s.Table == "":
		r.failf("table", "a %s has no table", noun).Remedyf("set table to a table's name, such as incident")
	case !r.checkTable("table", s.Table):
	case !s.IsPattern():
		s.Name = cmp.Or(s.Name, s.Table)
	case s.Name != "":
		r.failf("name", "the pattern %s cannot have a name, since each of its tables is a stream named after that table", s.Table).
			Remedyf("name one table, or in the file remove name")
	}
	r.checkName(s.Name)
}

func (r report) checkName(name string) {
	if name != "" && !streamName.MatchString(name) {
		r.failf("name", "name %s is not allowed", problem.Quote(name)).Remedyf("use up to 200 letters, digits and ._$-")
	}
}

func (r report) checkTable(key, table string) bool {
	ok := streamName.MatchString(wildcards.Replace(table))
	if !ok {
		r.failf(key, "%s: %s is neither a table's name nor a pattern", key, problem.Quote(table)).
			Remedyf("use the name and not the label, such as change_request, or a pattern such as inc%%")
	}
	return ok
}

// checkValues normalises and validates the settings of a table's stream, each on its own.
func (s *Stream) checkValues(r report) {
	s.checkMessages(r)
	s.checkFields(r)
	s.Actions = lowerAll(s.Actions)
	if _, given := r.origins[reconcileInterval]; given {
		s.ReconcileIntervalSet = true
	}
	if len(s.Actions) == 0 {
		r.failf("actions", "actions is empty, so nothing would be published").Remedyf("list insert, update or delete, or set active to false")
	}
	if s.Filter != "" {
		filter, err := query.Parse(s.Filter)
		if r.reject("filter", err); err == nil {
			s.Filter = filter.String()
		}
	}
}

// checkMessages validates what holds for an endpoint's items as for a table's rows.
func (s *Stream) checkMessages(r report) {
	r.checkTopic("topic", s.Topic)
	if n := utf8.RuneCountInString(s.KeyCustomPrefix); n > maxCustomPrefix {
		r.failf("key_custom_prefix", "key_custom_prefix has %d characters", n).Remedyf("use %d or fewer", maxCustomPrefix)
	}
	for _, header := range s.Headers {
		header = strings.ToLower(header)
		if slices.Contains(systemHeaders, header) || strings.HasPrefix(header, "nowstream.") {
			r.failf("headers", "the header %s would replace the one that messages already have", problem.Quote(header)).
				Remedyf("remove it from headers; the field stays in the value")
		}
	}
	s.checkTransforms(r)
}

func (t Transforms) checkTransforms(r report) {
	for _, field := range slices.Sorted(maps.Keys(t.Set)) {
		if field == "" || t.Set[field] == "" {
			r.failf("set."+field, "set: %s lacks a name or an expression", problem.Quote(field)).Remedyf("give both, or remove it")
		}
	}
	renamed := map[string]string{}
	for _, field := range slices.Sorted(maps.Keys(t.Rename)) {
		name := t.Rename[field]
		if other, taken := renamed[name]; name == "" {
			r.failf("rename."+field, "rename: %s has no new name", problem.Quote(field)).Remedyf("give one, or leave the field out with exclude_fields")
		} else if taken {
			r.failf("rename."+field, "rename: both %s and %s become %s", problem.Quote(other), problem.Quote(field), problem.Quote(name)).Remedyf("give each its own name")
		}
		renamed[name] = field
	}
}

func (r report) checkTopic(key, topic string) {
	if literal := expandTopic(topic, "x", "x", "x"); notInTopic.MatchString(literal) || strings.Trim(literal, ".") == "" {
		r.failf(key, "%s %s cannot name a Kafka topic", key, problem.Quote(topic)).
			Remedyf("use letters, digits, ._- and the placeholders {table}, {stream} and {instance}")
	}
}

// checkFields puts the names of columns in lower case. A name that a transform coins keeps its capitals.
func (s *Stream) checkFields(r report) {
	coined := map[string]bool{}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(s.Set)), slices.Collect(maps.Values(s.Rename))) {
		coined[name] = true
	}
	field := func(key, name string) string {
		name = strings.TrimSpace(name)
		if name == "" || coined[name] || key == "display_values" && name == AllDisplayValues {
			return name
		}
		if !fieldName.MatchString(name) {
			r.failf(key, "%s: %s is not a field's name", key, problem.Quote(name)).
				Remedyf("use the name and not the label, such as short_description or caller_id.email")
			return name
		}
		return strings.ToLower(name)
	}
	list := func(key string, names []string) []string {
		return normaliseAll(names, func(name string) string { return field(key, name) })
	}
	keys := func(key string, entries map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			if lower := field(key, name); lower != name {
				if _, taken := entries[lower]; taken {
					r.failf(key, "%s names %s twice", key, lower).Remedyf("keep one of them")
				}
				entries[lower] = entries[name]
				delete(entries, name)
			}
		}
	}
	s.KeyField, s.TimestampField = field("key_field", s.KeyField), field("timestamp_field", s.TimestampField)
	s.Fields, s.ExcludeFields = list("fields", s.Fields), list("exclude_fields", s.ExcludeFields)
	s.Headers, s.DisplayValues = list("headers", s.Headers), list("display_values", s.DisplayValues)
	keys("rename", s.Rename)
	keys("mask", s.Mask)
	if slices.Contains(s.ExcludeFields, sysID) {
		r.failf("exclude_fields", "exclude_fields holds sys_id, which every message needs").Remedyf("remove it from the list")
	}
}

// checkCombinations refuses settings that cannot go together.
func (c *Config) checkCombinations(s *Stream, r report, noun string) {
	who := noun + " " + problem.Quote(cmp.Or(s.Name, s.Table))
	if s.NeedsRegistry() && c.SchemaRegistry.URL == "" {
		r.failf("format", "format %s needs a schema registry", s.Format).Remedyf("set schema_registry.url (SCHEMA_REGISTRY_URL), or use format: json")
	}
	if s.KeyPrefix == PrefixInstance && c.ServiceNow.guessedName {
		r.failf("key_prefix", "key_prefix instance needs the instance's name, which a host outside service-now.com does not tell").
			Remedyf("set servicenow.instance_name (SERVICENOW_INSTANCE_NAME)")
	}
	if s.KeyPrefix == PrefixCustom && s.KeyCustomPrefix == "" {
		r.failf("key_prefix", "%s: key_prefix custom has no prefix", who).Remedyf("set key_custom_prefix")
	}
	if s.KeyPrefix != PrefixCustom && s.KeyCustomPrefix != "" && s.KeyCustomPrefix != c.Defaults.KeyCustomPrefix {
		r.failf("key_custom_prefix", "%s: key_custom_prefix would be ignored", who).Remedyf("set key_prefix: custom, or remove it")
	}
	if s.Mode == Initial && len(s.Actions) > 0 && !s.Publishes(Insert) {
		r.failf("actions", "%s: mode initial publishes only inserts, which actions leaves out", who).Remedyf("add insert to actions, or use another mode")
	}
	if s.OnFilterExit == Delete && s.Filter != "" && !s.Publishes(Delete) {
		r.failf("on_filter_exit", "%s: on_filter_exit publishes deletes, which actions leaves out", who).
			Remedyf("add delete to actions, or use on_filter_exit: ignore")
	}
	for _, field := range slices.Sorted(maps.Keys(s.Mask)) {
		if s.Mask[field] == MaskHash && !s.MaskKey.IsSet() {
			r.failf("mask."+field, "the hash of %s needs a key, or anyone could test guesses against it", problem.Quote(field)).
				Remedyf("set mask_key or mask_key_file in the file, or NOWSTREAM_MASK_KEY")
		}
	}
	c.checkDestination(*s, r, "topic", who)
}

// checkDestination checks the topic's name once it is expanded.
func (c *Config) checkDestination(s Stream, r report, key, who string) {
	topic := s.TopicName(c.ServiceNow.InstanceName)
	length := len(topic)
	for _, kind := range s.With {
		length = max(length, len(RelatedTopic(topic, kind)))
	}
	if length > maxTopicLength {
		r.failf(key, "%s: the topic's name has %d characters", who, length).Remedyf("keep it to Kafka's limit of %d", maxTopicLength)
	}
	if suffix, ours := strings.CutPrefix(topic, c.Name); ours && slices.Contains(stateTopics, suffix) {
		r.failf(key, "%s: the topic %s holds the connector's own records", who, topic).Remedyf("choose another topic")
	}
}
