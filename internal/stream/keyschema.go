package stream

import "github.com/nowstream/nowstream/internal/problem"

// pinKeySchema keeps a table's keys under one schema id. The id is part of each key, so compaction and consumers would
// take a row under another id for a second row.
func (t *transaction) pinKeySchema() error {
	topic := &t.cursor.Topic
	if !topic.IsTable() {
		return nil
	}
	for _, message := range t.out.Messages {
		id := t.view.plan.Format.KeySchemaID(message.Key)
		switch {
		case id == 0 || message.Topic != topic.Name:
		case topic.KeySchemaID == 0:
			topic.KeySchemaID = id
		case topic.KeySchemaID != id:
			return problem.Stopf("the keys in topic %s hold the schema id %d, and the registry now gives their schema the id %d, so every row would get a second key",
				topic.Name, topic.KeySchemaID, id).
				Remedyf("restore the registry's schemas under their old ids, or give the stream another topic, which is then filled")
		}
	}
	return nil
}
