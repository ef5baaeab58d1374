package producer

import (
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/schema"
)

// ReadPublished gives what Draft.Published gave for a message in the topic, to rebuild a ledger.
//
// A message does not say how each value was made. So unless its header nowstream.masks is today's, the fields that are
// now masked, computed or renamed are left out.
func (f *Format) ReadPublished(ctx context.Context, registry *schema.Registry, record *kgo.Record) (string, error) {
	members, err := f.Decode(ctx, registry, record.Value)
	if err != nil {
		return "", err
	}
	sameMasks := slices.ContainsFunc(record.Headers, func(h kgo.RecordHeader) bool {
		return h.Key == headerMasks && string(h.Value) == f.previous.masks
	})
	byField := make(map[string]jsontext.Value, len(members))
	for _, member := range members {
		byField[member.Field] = jsontext.Value(member.JSON)
	}
	values := make([]schema.Value, len(f.fields))
	for i, field := range f.fields {
		k := &f.previous.fields[i]
		values[i] = valueOf(field.Kind, byField[field.Name])
		if !sameMasks && k.name != field.Name {
			values[i] = schema.Value{Null: true}
		} else if !sameMasks && hasDigest(k.displayName) {
			values[i].Display = nil
		}
	}
	return f.marshalValues(new(Buffer), values), nil
}

// valueOf spells a decoded value as the Table API does.
func valueOf(kind schema.Kind, decoded jsontext.Value) schema.Value {
	switch decoded.Kind() {
	case 0, 'n':
		return schema.Value{Null: true}
	case '"':
		text, _ := jsontext.AppendUnquote(nil, decoded) // the decoder has checked it
		return schema.Value{Text: respellTime(kind, text)}
	}
	var reference struct {
		Value   string `json:"value"`
		Display string `json:"display_value"`
	}
	if decoded.Kind() == '{' && kind != schema.TextMap && json.Unmarshal(decoded, &reference) == nil {
		return schema.Value{Text: []byte(reference.Value), Display: []byte(reference.Display)}
	}
	return schema.Value{Text: decoded}
}

func respellTime(kind schema.Kind, text []byte) []byte {
	switch kind {
	case schema.Date:
		return text[:min(len(text), len(time.DateOnly))]
	case schema.Time:
		return text[:min(len(text), len(time.TimeOnly))]
	case schema.DateTime:
		if moment, err := time.Parse(time.RFC3339, string(text)); err == nil {
			return moment.UTC().AppendFormat(nil, time.DateTime)
		}
	default:
	}
	return text
}
