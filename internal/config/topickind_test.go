package config

import (
	"fmt"
	"testing"
)

func TestReconcileIntervalIsSetOnlyByTheUser(t *testing.T) {
	show := func(s Stream) string { return fmt.Sprint(s.ReconcileInterval, s.ReconcileIntervalSet) }
	for text, want := range map[string]string{
		"streams: [a]": "24h0m0s false",
		"streams: [{table: a, reconcile_interval: ''}]":      "24h0m0s false",
		"streams: [{table: a, reconcile_interval: 24h}]":     "24h0m0s true",
		"streams: [{table: a, reconcile_interval: OFF}]":     "0s true",
		"{defaults: {reconcile_interval: 1h}, streams: [a]}": "1h0m0s true",
		"streams: [a, {table: b, reconcile_interval: 1h}]":   "24h0m0s false",
	} {
		equal(t, text, show(mustParse(t, text, nil).Streams[0]), want)
	}
	equal(t, "variable", show(mustParse(t, "streams: [a]", variables{"NOWSTREAM_RECONCILE_INTERVAL": "off"}).Streams[0]), "0s true")
	for text, want := range map[string]string{"": "24h0m0s false", "1d": "24h0m0s true", "off": "0s true"} {
		s, err := Default().StreamFromFlat("a", map[string]string{"table": "a", "reconcile_interval": text})
		wantProblems(t, err)
		equal(t, "definition "+text, show(s), want)
	}
}

func TestTheTopicDecidesWhatIsLeftOpen(t *testing.T) {
	for settings, want := range map[string][2]string{
		"key_field: number":                             {"record ignore", "tombstone delete"},
		"delete_format: both, key_field: number":        {"both ignore", "both delete"},
		"delete_format: record, on_filter_exit: ignore": {"record ignore", "record ignore"},
		"on_filter_exit: delete":                        {"record delete", "tombstone delete"},
		"actions: [insert, update]":                     {"record ignore", "tombstone ignore"},
	} {
		s := mustParse(t, "streams: [{table: a, "+settings+"}]", nil).Streams[0]
		feed, table := s.ForTopic(false), s.ForTopic(true)
		equal(t, settings, [2]string{feed.DeleteFormat + " " + feed.OnFilterExit, table.DeleteFormat + " " + table.OnFilterExit}, want)
	}
}
