package soak

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/simulator"
)

// StatePartitions is the workers' kafka.state_partitions: enough for two to share the streams.
const StatePartitions = 2

const maskKey = "a-key-for-the-soak-and-for-nothing-else"

// settings are those that events change. The zero value is the defaults.
type settings struct {
	kinds           string // those that the filter lets in, a letter each
	skipsD          bool
	mask            string // of the column note
	actions         string
	format          string
	streams, topics int // the numbers that end their names
}

// covers reports whether a row belongs in the topic.
func (c settings) covers(row simulator.Row) bool {
	return (c.kinds == "" || strings.Contains(c.kinds, row["kind"])) && (!c.skipsD || row["kind"] != "d")
}

// masked returns a note as it may be published.
func (c settings) masked(note string) string {
	switch {
	case c.mask == "blank":
		return ""
	case c.mask == "hash" && note != "":
		mac := hmac.New(sha256.New, []byte(maskKey))
		mac.Write([]byte(note))
		return hex.EncodeToString(mac.Sum(nil))
	}
	return note
}

func (c settings) lines() (lines []string) {
	if c.kinds != "" {
		lines = append(lines, "filter: kind="+strings.Join(strings.Split(c.kinds, ""), "^NQkind="))
	}
	if c.skipsD {
		lines = append(lines, `skip_if: 'kind == "d"'`)
	}
	if c.mask != "" {
		lines = append(lines, "mask: {note: "+c.mask+"}")
	}
	if c.actions != "" {
		lines = append(lines, "actions: ["+c.actions+"]")
	}
	if c.format != "" {
		lines = append(lines, "format: "+c.format)
	}
	return lines
}

func (s *scenario) stream(table string) string { return fmt.Sprint(table, "-", s.settings.streams) }

func (s *scenario) topic(table string) string {
	return fmt.Sprint(s.Name, ".", table, ".", s.settings.topics)
}

// configure chooses the settings that stay for the whole seed.
func (s *scenario) configure() {
	login := ""
	if s.chance(30) {
		login = fmt.Sprintf(", username: %s, client_id: %s, client_secret: %s", simulator.DefaultUsername, simulator.DefaultClientID, simulator.DefaultClientSecret)
	}
	s.connections = fmt.Sprintf("kafka: {state_partitions: %d, topic_config: %s}\nservicenow: {timeout: 15s, max_connections: %d%s}\n",
		StatePartitions, cmp.Or(s.TopicConfig, "{}"), 1+s.random.IntN(4), login)
	s.pageSize = 3 + s.random.IntN(30)
	s.steady = []string{
		fmt.Sprint("lookback: ", s.seconds(lookback)), fmt.Sprint("sweep_interval: ", s.seconds(sweepInterval)),
		fmt.Sprint("poll_interval: ", s.seconds(2+s.random.IntN(4))), fmt.Sprint("page_size: ", s.pageSize), "mask_key: " + maskKey,
	}
	if s.has(fullPasses) {
		s.steady = append(s.steady, fmt.Sprint("reconcile_interval: ", s.seconds(reconcileInterval)))
	}
	if s.has(displayValues) {
		s.steady = append(s.steady, "display_values: [owner]")
	}
	if s.has(enveloped) {
		s.steady = append(s.steady, "envelope: debezium")
	} else if s.has(previous) {
		s.steady = append(s.steady, "previous: true")
	}
	if !s.has(compacted) {
		s.steady = append(s.steady, "key_field: code", "on_filter_exit: delete")
	}
}

func (s *scenario) yaml() string {
	var streams []string
	for _, table := range s.tables {
		streams = append(streams, s.block(table, s.stream(table), s.settings.lines()...))
	}
	return s.yamlOf(streams...)
}

func (s *scenario) yamlOf(streams ...string) string {
	return s.connections + "streams: [" + strings.Join(streams, ", ") + "]\n"
}

func (s *scenario) block(table, name string, lines ...string) string {
	lines = append(lines, s.steady...)
	// It would be refused while actions leaves deletes out.
	if s.settings.actions != "" && !strings.Contains(s.settings.actions, "delete") {
		lines = slices.DeleteFunc(lines, func(line string) bool { return line == "on_filter_exit: delete" })
	}
	return fmt.Sprintf("{table: %s, name: %s, topic: %s, %s}", table, name, s.topic(table), strings.Join(lines, ", "))
}
