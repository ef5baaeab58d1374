package connector_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/test/rig"
)

// replaceRegistry empties the registry, and has it give out other ids than before.
func replaceRegistry(r *rig.Rig) {
	r.Registry.Store.Reset()
	r.Registry.Store.SeedSchema("unrelated-value", 1, 100, sr.Schema{Schema: `"string"`})
}

func TestATableKeepsTheSchemaIDInItsKeys(t *testing.T) {
	recordKeyed := func(more ...string) string { return stream(append(more, "format: avro", "key_format: record")...) }
	for name, c := range map[string]struct {
		settings string
		then     func(*rig.Rig)
	}{
		"a restart":     {recordKeyed(), func(*rig.Rig) {}},
		"an envelope":   {recordKeyed(enveloped), func(*rig.Rig) {}},
		"a lost ledger": {recordKeyed(), func(r *rig.Rig) { r.DeleteTopic(ledgerTopic) }},
		"a reset":       {recordKeyed(), func(r *rig.Rig) { r.Request(cursor.Request{Stream: table, Action: cursor.Reset}) }},
		"a set":         {recordKeyed(), func(r *rig.Rig) { r.Request(cursor.Request{Stream: table, Action: cursor.Set, Time: r.Instance.Now()}) }},
	} {
		t.Run(name, func(t *testing.T) {
			withItems(t, 2, func(r *rig.Rig, ids []string) {
				r.CatchUp(c.settings)
				replaceRegistry(r)
				c.then(r)
				r.Instance.Update(table, ids[0], row{"name": "edited"})
				expectError(r, r.Once(c.settings), "another topic")
				expectMessages(r, 2)
				r.CatchUp(recordKeyed("topic: another"))
				if got := len(r.Messages("another")); got != 2 {
					r.T.Errorf("the new topic has %d messages", got)
				}
			})
		})
	}
}

func TestAFeedGoesOnUnderAnotherRegistry(t *testing.T) {
	withItems(t, 2, func(r *rig.Rig, ids []string) {
		settings := asFeed + stream("format: avro", "key_format: record")
		r.CatchUp(settings)
		replaceRegistry(r)
		r.Instance.Update(table, ids[0], row{"name": "edited"})
		r.CatchUp(settings)
		expectMessages(r, 3)
	})
}

func TestAResetLeavesNoRowOfATableUnderAKeyThatItCannotDelete(t *testing.T) {
	for before, after := range map[string]string{"key_format: text": "key_format: record", "key_format: record": "key_format: record, key_field: code"} {
		withItems(t, 2, func(r *rig.Rig, _ []string) {
			r.CatchUp(stream(before))
			r.Request(cursor.Request{Stream: table, Action: cursor.Reset})
			expectError(r, r.Once(stream(after)), "has a key that", "another topic")
			expectMessages(r, 2)
		})
	}
}
