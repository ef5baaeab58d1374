package config

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var notInTopic = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

// Stream returns the stream of that name: one that is listed, or else the first pattern's for such a table.
func (c *Config) Stream(name string) (Stream, bool) {
	for _, s := range c.Streams {
		if !s.IsPattern() && strings.EqualFold(s.Name, name) {
			return s.clone(), true
		}
	}
	table := strings.ToLower(name)
	if !streamName.MatchString(table) || c.Excludes(table) {
		return Stream{}, false
	}
	for i, s := range c.Streams {
		if s.IsPattern() && MatchTable(s.Table, table) {
			s = s.For(table)
			if !strings.Contains(s.Topic, "{table}") && !strings.Contains(s.Topic, "{stream}") {
				s.SameTopic = c.tablesOfPattern(i)
			}
			return s, true
		}
	}
	return Stream{}, false
}

// TableSet is the tables that match Pattern and nothing in Except. The zero set is empty.
type TableSet struct {
	Pattern string
	Except  []string
}

// Has reports whether a table is in the set.
func (t TableSet) Has(table string) bool {
	matches := func(pattern string) bool { return MatchTable(pattern, table) }
	return t.Pattern != "" && matches(t.Pattern) && !slices.ContainsFunc(t.Except, matches)
}

// tablesOfPattern leaves out the tables that are excluded, or that a named stream or an earlier pattern takes.
func (c *Config) tablesOfPattern(index int) TableSet {
	set := TableSet{Pattern: c.Streams[index].Table, Except: slices.Clone(c.ExcludeTables)}
	for i, other := range c.Streams {
		if other.IsPattern() && i < index {
			set.Except = append(set.Except, other.Table)
		} else if !other.IsPattern() && MatchTable(set.Pattern, other.Name) {
			set.Except = append(set.Except, other.Name)
		}
	}
	return set
}

// Excludes reports whether exclude_tables keeps patterns from matching the table.
func (c *Config) Excludes(table string) bool {
	return slices.ContainsFunc(c.ExcludeTables, func(pattern string) bool { return MatchTable(pattern, table) })
}

// IsPattern reports whether the stream stands for all the tables that its Table matches.
func (s Stream) IsPattern() bool { return strings.ContainsAny(s.Table, "%*") }

// MatchTable reports whether table is pattern, in which % and * stand for any run of characters.
func MatchTable(pattern, table string) bool {
	matched, _ := path.Match(strings.ReplaceAll(strings.ToLower(pattern), "%", "*"), strings.ToLower(table))
	return matched
}

// For returns a pattern's stream for one table that it matches.
func (s Stream) For(table string) Stream {
	s = s.clone()
	s.Table, s.Name, s.FromPattern = table, table, s.IsPattern()
	return s
}

// TopicName returns Topic with its placeholders expanded. A character that Kafka forbids becomes _.
func (s Stream) TopicName(instance string) string {
	return notInTopic.ReplaceAllString(expandTopic(s.Topic, s.Table, s.Name, instance), "_")
}

func expandTopic(topic, table, stream, instance string) string {
	return strings.NewReplacer("{table}", table, "{stream}", stream, "{instance}", instance).Replace(topic)
}

// Publishes reports whether the action is among the stream's.
func (s Stream) Publishes(action string) bool { return slices.Contains(s.Actions, action) }

// Backfills reports whether the stream publishes the rows that exist when it begins.
func (s Stream) Backfills() bool { return s.Mode != Incremental && s.Publishes(Insert) }

// DeletesOnExit reports whether a row that filter or skip_if no longer lets through is published as a delete.
func (s Stream) DeletesOnExit() bool { return s.OnFilterExit == Delete && s.Publishes(Delete) }

// ForTopic fills in the settings whose default depends on whether the topic is a table or a feed.
// Until then, the stream behaves as on a feed.
func (s Stream) ForTopic(compacted bool) Stream {
	deleteFormat, onFilterExit := DeleteRecord, Ignore
	if compacted {
		deleteFormat = DeleteTombstone
		if s.Publishes(Delete) {
			onFilterExit = Delete
		}
	}
	s.DeleteFormat, s.OnFilterExit = cmp.Or(s.DeleteFormat, deleteFormat), cmp.Or(s.OnFilterExit, onFilterExit)
	return s
}

// SuitsTable reports whether the stream keeps a compacted topic whole: every row, under its sys_id, with every change.
func (s Stream) SuitsTable() bool {
	return s.Mode == InitialAndIncremental && s.KeyField == sysID && s.Publishes(Insert) && s.Publishes(Update) && s.Publishes(Delete) &&
		!s.selectsChanges()
}

// MaxUnauditedDeletes is how many of a topic's rows may be deleted at once only because they cannot be read.
// A few may always go, or a small table could never lose a row.
func (s Stream) MaxUnauditedDeletes(inTopic int) int {
	return max(5, inTopic*s.ReconcileMaxDeletePercent/100)
}

// clone returns a copy whose lists and maps are its own.
func (s Stream) clone() Stream {
	for _, list := range []*[]string{&s.Fields, &s.ExcludeFields, &s.Actions, &s.Headers, &s.DisplayValues, &s.With} {
		*list = slices.Clone(*list)
	}
	s.Set, s.Rename, s.Mask = maps.Clone(s.Set), maps.Clone(s.Rename), maps.Clone(s.Mask)
	return s
}
