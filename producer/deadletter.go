package producer

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kgo"
)

// deadLetter makes the small record that stands for a row that could not be published. The reason must hold no value of the row.
func deadLetter(topic, instance, stream, table, id, reason string) *kgo.Record {
	const maxReason = 1000
	if len(reason) > maxReason {
		reason = reason[:maxReason] + "…"
	}
	value, _ := json.Marshal(struct { // strings always marshal
		Stream string `json:"stream"`
		Table  string `json:"table"`
		ID     string `json:"sys_id"`
		Reason string `json:"reason"`
	}{stream, table, id, reason})
	return &kgo.Record{Topic: topic, Key: []byte(id), Value: value, Headers: []kgo.RecordHeader{
		{Key: headerTable, Value: []byte(table)},
		{Key: headerStream, Value: []byte(stream)},
		{Key: headerID, Value: []byte(id)},
		{Key: headerInstance, Value: []byte(instance)},
	}}
}
