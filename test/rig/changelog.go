package rig

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Change is a message in the envelope debezium, as JSON. Before and After are Fields, or nil.
type Change struct {
	Op            string
	Before, After map[string]string
}

type envelope struct {
	Op     string           `json:"op"`
	Before *json.RawMessage `json:"before"`
	After  *json.RawMessage `json:"after"`
}

func (m Message) envelope() (e envelope) {
	_ = json.Unmarshal(m.Raw, &e) // anything else has no op
	return e
}

// Change reads a message's envelope. A tombstone has no op.
func (m Message) Change() Change {
	e := m.envelope()
	fields := func(row *json.RawMessage) map[string]string {
		if row == nil {
			return nil
		}
		return Message{Raw: *row}.Fields()
	}
	return Change{Op: e.Op, Before: fields(e.Before), After: fields(e.After)}
}

// Unwrap returns the messages that a stream would have published without its envelope, with their keys as text.
func Unwrap(messages []Message) (flat []Message) {
	ended := map[string]int{} // where each key's d is, until a tombstone takes its place
	for _, m := range messages {
		for _, text := range (Message{Raw: []byte(m.Key)}).Fields() {
			m.Key = text
		}
		at, followsDelete := ended[m.Key]
		delete(ended, m.Key)
		switch e := m.envelope(); {
		case m.Raw == nil && followsDelete:
			flat[at].Raw = nil
			continue
		case e.Op == "d":
			ended[m.Key], m.Raw = len(flat), fmt.Appendf(nil, `{"sys_id":%q}`, m.ID())
		case e.After != nil:
			m.Raw = *e.After
		}
		flat = append(flat, m)
	}
	return flat
}

// AddUp reads envelopes as Flink's debezium-json does, with no key and no deduplication: it adds each after, and subtracts
// each before. It returns the rows that are left, and each message with which that sum stops being a table.
// The ignored fields are left out of all rows.
func AddUp(messages []Message, ignored ...string) (rows []map[string]string, findings []string) {
	sum, present := map[string]map[string]string{}, map[string]bool{}
	for i, m := range messages {
		if m.Raw == nil {
			continue
		}
		c := m.Change()
		for _, name := range ignored {
			delete(c.Before, name)
			delete(c.After, name)
		}
		wrong := func(what string) {
			findings = append(findings, fmt.Sprintf("message %d, %q from %s, %s: %.600s", i+1, c.Op, m.Headers["nowstream.origin"], what, m.Raw))
		}
		subtracts, adds := c.Op == "u" || c.Op == "d", c.Op == "u" || c.Op == "c" || c.Op == "r"
		if !subtracts && !adds || subtracts != (c.Before != nil) || adds != (c.After != nil) {
			wrong("has the wrong before or after for its op")
			continue
		}
		if before := fmt.Sprint(c.Before); subtracts && sum[before] == nil {
			wrong("subtracts a row that was never added")
		} else if subtracts {
			delete(sum, before)
			delete(present, c.Before["sys_id"])
		}
		if adds && present[c.After["sys_id"]] {
			wrong("counts a row twice")
		}
		if adds {
			sum[fmt.Sprint(c.After)], present[c.After["sys_id"]] = c.After, true
		}
	}
	for _, text := range slices.Sorted(maps.Keys(sum)) {
		rows = append(rows, sum[text])
	}
	return rows, findings
}
