package plan

import (
	"fmt"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// Source says which rows and keys the plan's cursor stands for.
func (p *Plan) Source(instance config.ServiceNow) cursor.Source {
	return cursor.Source{
		Instance: instance.InstanceID(), Table: p.Stream.Table, Filter: p.Filter.String(),
		Key: p.keyPattern(instance.InstanceName), TimestampField: p.Rows.TimeField,
	}
}

// CheckSource refuses a cursor that was stored for other rows or other keys.
func (p *Plan) CheckSource(was cursor.Source, instance config.ServiceNow) error {
	if was == (cursor.Source{}) {
		return nil
	}
	is := p.Source(instance)
	for _, part := range []struct{ name, was, is string }{
		{"instance", was.Instance, is.Instance}, {"table", was.Table, is.Table}, {"filter", was.Filter, is.Filter},
		{"key", was.Key, is.Key}, {"timestamp_field", was.TimestampField, is.TimestampField},
	} {
		if part.was != part.is {
			return problem.Stopf("the cursor was stored for the %s %q, and the stream now has %q", part.name, part.was, part.is).
				Remedyf("change it back, start afresh with `nowstream offsets reset %[1]s`, "+
					"or go on without a backfill with `nowstream offsets set %[1]s --time TIME`", p.Stream.Name)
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
	return pattern
}
