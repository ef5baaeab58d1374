package schema

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
)

// The names of Kafka Connect's logical types, which more sinks understand than Debezium's.
const (
	connectDecimal   = "org.apache.kafka.connect.data.Decimal"
	connectDate      = "org.apache.kafka.connect.data.Date"
	connectTimestamp = "org.apache.kafka.connect.data.Timestamp"
	connectTime      = "org.apache.kafka.connect.data.Time"
)

// connectCodec writes what Kafka Connect's JsonConverter reads by default: an object of schema and payload.
type connectCodec struct {
	*jsonCodec
	schema string
	// parsed holds a *connectSchema for each schema that a decoded message has had.
	parsed sync.Map
}

type connectSchema struct {
	Field      string             `json:"field,omitempty"`
	Type       string             `json:"type"`
	Optional   bool               `json:"optional"`
	Name       string             `json:"name,omitempty"`
	Version    int                `json:"version,omitempty"`
	Parameters *decimalParameters `json:"parameters,omitempty"`
	Fields     []connectSchema    `json:"fields,omitempty"`
	Keys       *connectSchema     `json:"keys,omitempty"`
	Values     *connectSchema     `json:"values,omitempty"`
	Items      *connectSchema     `json:"items,omitempty"`
}

type decimalParameters struct {
	Scale     int `json:"scale,string"`
	Precision int `json:"connect.decimal.precision,string"`
}

var connectDecimalParameters = &decimalParameters{decimalScale, decimalPrecision}

var connectTypes = map[Kind]connectSchema{
	Text:      {Type: "string"},
	Reference: {Type: "string"},
	Boolean:   {Type: "boolean"},
	Integer:   {Type: "int64"},
	Float:     {Type: "double"},
	Decimal:   {Type: "bytes", Name: connectDecimal, Version: 1, Parameters: connectDecimalParameters},
	Date:      {Type: "int32", Name: connectDate, Version: 1},
	DateTime:  {Type: "int64", Name: connectTimestamp, Version: 1},
	Time:      {Type: "int32", Name: connectTime, Version: 1},
	TextMap:   {Type: "map", Keys: &connectSchema{Type: "string"}, Values: &connectSchema{Type: "string"}},
}

func newConnectJSON(r *record) (Codec, error) {
	schema, err := json.Marshal(connectStruct(r))
	return &connectCodec{jsonCodec: newJSONObject(r, Kind.appendConnectJSON), schema: string(schema)}, err
}

func connectStruct(r *record) connectSchema {
	s := connectSchema{Type: "struct", Name: r.fullName()}
	for _, f := range r.fields {
		field := connectTypes[f.Kind]
		switch f.Kind {
		case nested:
			field = connectStruct(f.record)
		case Changes:
			field = connectSchema{Type: "array", Items: new(connectStruct(f.record))}
		}
		field.Field, field.Optional = f.Name, !f.Required
		s.Fields = append(s.Fields, field)
	}
	return s
}

func (c *connectCodec) Schema() string { return c.schema }

func (c *connectCodec) Append(dst []byte, m *Message) []byte {
	dst = append(append(append(dst, `{"schema":`...), c.schema...), `,"payload":`...)
	return append(c.jsonCodec.Append(dst, m), '}')
}

// appendConnectJSON spells the logical types as Avro does, with a decimal's bytes in base64.
func (k Kind) appendConnectJSON(dst, text []byte) ([]byte, bool) {
	switch k {
	case Decimal:
		if unscaled, ok := parseUnscaled(text); ok {
			return append(base64.StdEncoding.AppendEncode(append(dst, '"'), shortest(unscaled[:])), '"'), true
		}
	case Date, DateTime, Time:
		if n, ok := k.parseLong(text); ok {
			return strconv.AppendInt(dst, n, 10), true
		}
	default:
		return k.appendSchemaJSON(dst, text)
	}
	return append(dst, "null"...), false
}

// Decoder reads each payload by the schema beside it, and spells the values as the format json does.
func (c *connectCodec) Decoder(string) (Decoder, error) {
	return func(value []byte) ([]Member, bool) {
		const schemaAndPayload = 2
		parts, ok := splitObject(value, schemaAndPayload)
		if !ok || len(parts) != schemaAndPayload {
			return nil, false
		}
		text := string(findMember(parts, "schema"))
		schema, known := c.parsed.Load(text)
		if !known {
			schema = new(connectSchema)
			if json.Unmarshal([]byte(text), schema) != nil {
				return nil, false
			}
			c.parsed.Store(text, schema)
		}
		return schema.(*connectSchema).members(findMember(parts, "payload"))
	}, nil
}

func (s *connectSchema) members(payload []byte) ([]Member, bool) {
	members, ok := splitObject(payload, len(s.Fields))
	for i := 0; ok && i < len(members); i++ {
		m, at := &members[i], i
		if at >= len(s.Fields) || s.Fields[at].Field != m.Name {
			at = slices.IndexFunc(s.Fields, func(f connectSchema) bool { return f.Field == m.Name })
		}
		if at < 0 {
			return nil, false
		}
		m.JSON, ok = s.Fields[at].respell(m.JSON)
	}
	return members, ok
}

func (s *connectSchema) respell(value []byte) ([]byte, bool) {
	if string(value) == "null" {
		return value, true
	}
	if s.Type == "struct" {
		members, ok := s.members(value)
		return appendObject(nil, members), ok
	}
	if s.Name == connectDecimal {
		var unscaled []byte
		if json.Unmarshal(value, &unscaled) != nil || s.Parameters == nil {
			return nil, false
		}
		return appendDecimal(nil, unscaled, s.Parameters.Scale)
	}
	for _, kind := range []Kind{Date, DateTime, Time} {
		if s.Name == connectTypes[kind].Name {
			n, ok := parseInteger(value)
			return kind.appendTime(nil, kind.timeOfLong(n)), ok
		}
	}
	return value, true
}
