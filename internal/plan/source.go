package plan

import (
	"cmp"
	"fmt"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// Source says which rows, keys and format the plan's cursor stands for.
func (p *Plan) Source(instance config.ServiceNow) cursor.Source {
	source := cursor.Source{
		Instance: instance.InstanceID(), Table: p.Stream.Table, TimestampField: p.Rows.TimeField,
		Key: p.keyPattern(instance.InstanceName), MaskKey: p.Format.KeyHashCheck(), Format: p.Stream.Format,
	}
	if p.Stream.HasEnvelope() {
		source.Envelope = p.Stream.Envelope
	}
	if p.Stream.HasRecordKey() {
		source.KeyFormat = config.KeyRecord
	}
	if p.Stream.Format == config.Protobuf {
		source.Subject = p.Format.Subject()
	}
	return source
}

// CheckSource refuses a cursor that was stored for other rows, or for other keys or another format in the same topic.
func (p *Plan) CheckSource(c cursor.Cursor, instance config.ServiceNow) error {
	if !c.Begun() {
		return nil
	}
	was, is, name := c.Source, p.Source(instance), p.Stream.Name
	afresh := fmt.Sprintf("change it back, start afresh with `nowstream offsets reset %[1]s`, "+
		"or go on without a backfill with `nowstream offsets set %[1]s --time TIME`", name)
	type part struct{ name, was, is, remedy string }
	parts := []part{
		{"instance", was.Instance, is.Instance, afresh}, {"table", was.Table, is.Table, afresh},
		{"timestamp_field", was.TimestampField, is.TimestampField, afresh},
	}
	envelope := func(remedy string) part {
		return part{"envelope", cmp.Or(was.Envelope, config.EnvelopeNone), cmp.Or(is.Envelope, config.EnvelopeNone), remedy}
	}
	keyFormat := func(remedy string) part {
		return part{"key_format", cmp.Or(was.KeyFormat, config.KeyText), cmp.Or(is.KeyFormat, config.KeyText), remedy}
	}
	switch {
	case c.Settings == "":
		// Format 1 names neither its topic nor its format, but had only these.
		const upgradeFirst = "run this release without it once, and then give the stream another topic"
		if is.Format != config.JSON && is.Format != config.Avro {
			parts = append(parts, part{"format", "json or avro", is.Format, upgradeFirst})
		}
		// The migration takes every row in scope for published, so it must see the filter that they were published under.
		parts = append(parts, envelope(upgradeFirst), keyFormat(upgradeFirst), part{"key", was.Key, is.Key, afresh},
			part{"filter", was.Filter, p.Filter.String(), "run this release with the old filter until the stream's health is ok, and then change it; " +
				"if it refuses the old one, start afresh with `nowstream offsets reset " + name + "`"})
	case c.Topic.Name == p.Topic:
		const newTopic = "give the stream another topic, which is then filled"
		mixes := func(what string) string {
			return "consumers cannot read a topic that mixes " + what + ", so change it back, or " + newTopic
		}
		parts = append(parts, envelope(mixes("envelopes and plain rows")), keyFormat(mixes("text keys and records")),
			part{"format", was.Format, is.Format, mixes("formats")},
			part{"subject", was.Subject, is.Subject, "another subject would number the fields anew, so change subject or children back, or " + newTopic},
			part{"key", was.Key, is.Key, newTopic + "; or " + afresh}, part{"mask_key with the check value", was.MaskKey, is.MaskKey, newTopic + "; or " + afresh})
	}
	for _, part := range parts {
		if part.was != part.is {
			return problem.Stopf("the cursor was stored for the %s %q, and the stream now has %q", part.name, part.was, part.is).Remedyf("%s", part.remedy)
		}
	}
	return nil
}

// keyPattern describes a stream's keys, so that a change to them can be noticed.
func (p *Plan) keyPattern(instance string) string {
	s := p.Stream
	pattern := s.KeyLead(instance) + "{" + s.KeyField + "}"
	if mask, masked := s.Mask[s.KeyField]; masked {
		pattern += fmt.Sprintf(" (%s)", mask)
	}
	if rule := p.columns[s.KeyField].Rule; rule.Action != discovery.Publish {
		pattern += fmt.Sprintf(" (privacy: %s)", rule.Action)
	}
	if renamed := s.Rename[s.KeyField]; renamed != "" && s.HasRecordKey() {
		pattern += fmt.Sprintf(" (renamed to %s)", renamed)
	}
	return pattern
}
