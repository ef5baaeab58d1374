package config

import (
	"maps"
	"slices"
)

// Inherited lists the names in a stream's mask and exclude_fields that come from defaults. They serve many tables,
// few of which have each column.
type Inherited struct {
	Mask, ExcludeFields []string
	// DisplayValues says that the stream's list is that of defaults.
	DisplayValues bool
}

// clearers are the settings that add to those of defaults, each with the only text that clears it.
var clearers = map[string]string{"mask": "{}", "exclude_fields": "[]"}

// DefaultStream returns the stream that defaults alone makes of a table.
func (c *Config) DefaultStream(table string) Stream {
	s := c.Defaults.For(table)
	c.inherit(&s)
	return s
}

// inherit adds what defaults hides to what a stream hides itself. A stream starts as a copy of defaults,
// so a setting is empty only if defaults has none or the stream has cleared it.
func (c *Config) inherit(s *Stream) {
	s.Inherited = Inherited{DisplayValues: len(s.DisplayValues) > 0 && slices.Equal(s.DisplayValues, c.Defaults.DisplayValues)}
	if len(s.Mask) > 0 && len(c.Defaults.Mask) > 0 {
		own := s.Mask
		s.Mask = maps.Clone(c.Defaults.Mask)
		maps.Copy(s.Mask, own)
		s.Inherited.Mask = slices.Sorted(maps.Keys(c.Defaults.Mask))
	}
	if len(s.ExcludeFields) > 0 && len(c.Defaults.ExcludeFields) > 0 {
		s.ExcludeFields = normaliseAll(slices.Concat(c.Defaults.ExcludeFields, s.ExcludeFields), func(name string) string { return name })
		s.Inherited.ExcludeFields = c.Defaults.ExcludeFields
	}
}
