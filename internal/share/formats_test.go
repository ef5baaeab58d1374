package share_test

import (
	"encoding/json"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/schema"
	"github.com/nowstream/nowstream/test/plantest"
	"github.com/nowstream/nowstream/test/rig"
)

func TestSharesInEveryFormat(t *testing.T) {
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		w := &world{Rig: r}
		r.Instance.Seed(simulator.Sample{Incidents: 3, Users: 2})
		r.Instance.Update("incident", r.Instance.IDs("incident")[0], row{"comments": "hello", "short_description": "edited"})
		registry := plantest.Must(schema.NewRegistry(r.Config.SchemaRegistry, r.Network.Dial))
		for _, format := range []string{config.JSON, config.ConnectJSON, config.Avro, config.JSONSchemaFormat, config.Protobuf} {
			w.share("table: task, children: true, confirm: true, with: [journal, changes], envelope: debezium, topic: " + format + ", format: " + format)
			for topic, envelope := range map[string]string{format: config.Debezium, format + ".journal": "", format + ".changes": ""} {
				reader := plantest.Must(schema.NewSerde(schema.Spec{
					Stream: config.Stream{Table: "any", Format: format, Envelope: envelope, KeyFormat: config.KeyRecord}, Fields: []schema.Field{{Name: "sys_id", Required: true}},
				}))
				messages := r.Messages(topic)
				if len(messages) == 0 {
					r.T.Errorf("%s is empty", topic)
				}
				for _, m := range messages {
					key, id := plantest.Must(reader.KeyText(r.T.Context(), registry, []byte(m.Key))), ""
					for _, member := range plantest.Must(reader.Decode(r.T.Context(), registry, m.Raw)) {
						if member.Field == "sys_id" {
							w.must(json.Unmarshal(member.JSON, &id))
						}
					}
					if key != m.ID() || id != m.ID() {
						r.T.Errorf("%s: the message about %s has the key %q and the id %q", topic, m.ID(), key, id)
					}
				}
			}
		}
	})
}
