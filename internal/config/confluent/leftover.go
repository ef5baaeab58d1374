package confluent

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// reasons say why options are not needed, or what stands in their place. The first match holds.
var reasons = []struct {
	keys   *regexp.Regexp
	reason string
}{
	{regexp.MustCompile(`^tasks\.max$`), "workers with the same name share the streams, and max_connections bounds the load"},
	{regexp.MustCompile(`^(behavior\.on\.|errors\.|reporter\.|report\.errors)`), "no error is skipped: a bad row becomes a dead letter, and any other failure stops its stream"},
	{regexp.MustCompile(`^retry\.`), "passing failures are retried with backoff, and Retry-After is obeyed"},
	{regexp.MustCompile(`\.timeout\.ms$`), "servicenow.timeout covers a whole request"},
	{regexp.MustCompile(`^confluent\.`), "no licence is needed"},
	{regexp.MustCompile(`^producer\.`), "see the settings under kafka"},
	{regexp.MustCompile(`^topic\.creation\.`), "see kafka.topic_config"},
	{regexp.MustCompile(`^oauth2\.client\.auth\.mode$`), "the client tries both ways of sending its secret"},
	{regexp.MustCompile(`^table\d+\.exclude\.reference\.link$`), "links are never published"},
	{
		regexp.MustCompile(`^table\d+\.(count\.records|suppress\.pagination\.header|request\.parameters\.separator|pagination\.query\.field)$`),
		"paging goes by timestamp and sys_id, and needs no options",
	},
	{regexp.MustCompile(`^[a-z0-9_-]{1,40}(\.[a-z0-9_-]{1,40}){1,9}$`), "not imported"},
}

// leftOver names the options that nothing took, never with their values.
func (im *importer) leftOver() []string {
	var notes []string
	for _, r := range reasons {
		var keys []string
		for _, key := range slices.Sorted(maps.Keys(im.options)) {
			if r.keys.MatchString(key) && !strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
				keys = append(keys, key)
			}
		}
		if im.drop(keys...) {
			notes = append(notes, strings.Join(keys, ", ")+": "+r.reason)
		}
	}
	if len(im.options) > 0 { // not shown, since the rest of a secret that was broken over lines looks like this
		notes = append(notes, "some entries are not named like options, and were not imported")
	}
	return notes
}

// dropFamily removes the options that begin with prefix, and reports whether there were any.
func (im *importer) dropFamily(prefix string) bool {
	before := len(im.options)
	maps.DeleteFunc(im.options, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
	return len(im.options) < before
}
