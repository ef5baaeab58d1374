package schema

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nowstream/nowstream/internal/config"
)

// frameLength is that of Confluent's frame: a zero, and the schema's id in four bytes.
const frameLength = 5

// valueRecord is what Debezium calls the record of a row.
const valueRecord = "Value"

// ErrUndecodable means that a key or a value is not in the stream's format.
var ErrUndecodable = errors.New("is not in the stream's format")

// Spec says which messages a serde is for.
type Spec struct {
	// Stream gives the format, the envelope, the key and the subject. Its table names the record.
	Stream config.Stream
	Topic  string
	// Instance is the instance's id, for an envelope's source.
	Instance string
	// BaseTable is set where the topic holds rows of several classes: it is the table that they all extend.
	BaseTable string
	// Fields are those of a row, sys_id first.
	Fields []Field
}

// table is the same for all of a stream's classes.
func (s Spec) table() string { return cmp.Or(s.BaseTable, s.Stream.Table) }

// Serde is a codec together with the stream's envelope and the registry's framing, where it has those. It is safe for concurrent use.
type Serde struct {
	format              format
	formatName, subject string
	framed              bool
	schemaType          sr.SchemaType
	envelope            *envelope // nil without one
	key                 *Serde    // nil for keys of text
	// isKey says that the schema must not depend on its subject's history, since its id is part of each key.
	isKey bool
	// otherTopics holds those that a key's schema has been registered for, if its subject goes by the topic.
	subjectByTopic bool
	otherTopics    sync.Map
	// idField is the field that every row has. fieldNames gives the fields that the format spells differently, by that spelling.
	idField    string
	fieldNames map[string]string

	// unregistered has the id 0. current is that, until the schema is registered.
	unregistered *binding
	current      atomic.Pointer[binding]
	// decoders holds a func() (Decoder, error) for each schema id that has been met.
	decoders sync.Map
}

// binding is a codec, and the id of its schema.
type binding struct {
	Codec
	id      int
	decoder func() (Decoder, error)
}

func bind(codec Codec, id int) *binding {
	return &binding{codec, id, sync.OnceValues(func() (Decoder, error) { return codec.Decoder(codec.Schema()) })}
}

// NewSerde makes the serde of the messages' values and keys.
func NewSerde(spec Spec) (*Serde, error) {
	stream := spec.Stream
	row := newRecord(namespace, avroName(stream.Table), spec.Fields)
	if stream.HasEnvelope() || formats[stream.Format].rowIsValue {
		row.namespace, row.name = tableName(stream.Table), valueRecord
	}
	s, whole := &Serde{subject: spec.Topic + "-value"}, row
	if stream.HasEnvelope() {
		s.envelope = newEnvelope(spec, row)
		whole = s.envelope.record
	}
	switch {
	case stream.Subject == config.SubjectTable:
		s.subject = "sn_" + stream.Table
	case stream.Subject == config.SubjectRecord:
		s.subject = whole.fullName()
	case spec.BaseTable != "":
		// One subject cannot hold records of different names. This is Confluent's TopicRecordNameStrategy.
		s.subject = spec.Topic + "-" + whole.fullName()
	}
	err := s.init(stream, whole, row)
	if err == nil && stream.HasRecordKey() {
		s.key, err = newKeySerde(spec)
	}
	return s, err
}

// init is given the record that the codec writes, and the row within it, which without an envelope is the same.
func (s *Serde) init(stream config.Stream, whole, row *record) error {
	s.formatName, s.framed, s.schemaType = cmp.Or(stream.Format, config.JSON), stream.NeedsRegistry(), stream.SchemaType()
	f, known := formats[s.formatName]
	if !known {
		return fmt.Errorf("format %q has no codec", s.formatName)
	}
	codec, err := f.newCodec(whole)
	if err != nil {
		return err
	}
	s.format, s.idField, s.fieldNames, s.unregistered = f, row.fields[0].Name, map[string]string{}, bind(codec, 0)
	s.current.Store(s.unregistered)
	for _, field := range row.fields {
		if f.fieldName != nil && f.fieldName(field.Name) != field.Name {
			s.fieldNames[f.fieldName(field.Name)] = field.Name
		}
	}
	return nil
}

// Subject returns the name under which the schema is registered.
func (s *Serde) Subject() string { return s.subject }

// Schema returns the schema that Encode writes with now. It is empty for a format that has none.
func (s *Serde) Schema() string { return s.current.Load().Schema() }

// Encode appends a message's value, in its envelope and its frame.
func (s *Serde) Encode(dst []byte, m *Message) []byte {
	current := s.current.Load()
	if s.framed {
		dst = binary.BigEndian.AppendUint32(append(dst, 0), uint32(current.id))
	}
	m.Unfit = m.Unfit[:0]
	if s.envelope != nil {
		m = s.envelope.wrap(m)
	}
	return current.Append(dst, m)
}

// hasFrame reports whether a key or a value starts with the id of a schema.
func hasFrame(value []byte) bool { return len(value) >= frameLength && value[0] == 0 }

// Decode returns the row in a value, which it reads with the schema that its frame names. Of an envelope that is the
// row after the change, or the one before a delete. With a nil registry, the value must be one that Encode made.
// An error is an ErrUndecodable, or a failure of the registry.
func (s *Serde) Decode(ctx context.Context, registry *Registry, value []byte) ([]Member, error) {
	members, err := s.decodeWhole(ctx, registry, value)
	if err != nil {
		return nil, err
	}
	if s.envelope != nil {
		var ok bool
		members, ok = unwrap(members)
		if !ok {
			return nil, fmt.Errorf("%w: it is no envelope", ErrUndecodable)
		}
	}
	for i := 0; len(s.fieldNames) > 0 && i < len(members); i++ {
		members[i].Field = cmp.Or(s.fieldNames[members[i].Name], members[i].Name)
	}
	// This tells a flat row from an envelope, and json from connect_json.
	if findMember(members, s.idField) == nil {
		return nil, fmt.Errorf("%w: it has no field %s", ErrUndecodable, s.idField)
	}
	return members, nil
}

// AsJSON shows all of a value that Encode made: JSON as it is, and a binary format decoded.
func (s *Serde) AsJSON(value []byte) (json.RawMessage, error) {
	members, err := s.decodeWhole(context.Background(), nil, value) // without a registry nothing waits
	switch {
	case err != nil:
		return nil, err
	case s.format.binary:
		return appendObject(nil, members), nil
	case s.framed:
		return value[frameLength:], nil
	}
	return value, nil
}

func (s *Serde) decodeWhole(ctx context.Context, registry *Registry, value []byte) ([]Member, error) {
	decoder := s.current.Load().decoder
	switch {
	case hasFrame(value) && !s.framed:
		return nil, fmt.Errorf("%w: it is framed for a schema registry", ErrUndecodable)
	case !hasFrame(value) && s.framed:
		return nil, fmt.Errorf("%w: it names no schema", ErrUndecodable)
	case s.framed:
		var err error
		decoder, err = s.decoderOf(ctx, registry, int(binary.BigEndian.Uint32(value[1:])))
		if err != nil {
			return nil, err
		}
		value = value[frameLength:]
	}
	decode, err := decoder()
	if err != nil {
		// As text, since a schema that is unknown or foreign is no reason to stop.
		return nil, fmt.Errorf("%w: %.300s", ErrUndecodable, err.Error())
	}
	members, ok := decode(value)
	if !ok {
		return nil, fmt.Errorf("%w: it is malformed as %s", ErrUndecodable, s.formatName)
	}
	return members, nil
}

// decoderOf asks the registry once for each id, unless the registry fails.
func (s *Serde) decoderOf(ctx context.Context, registry *Registry, id int) (func() (Decoder, error), error) {
	switch {
	case registry == nil && id == 0:
		return s.unregistered.decoder, nil
	case registry == nil:
		return s.current.Load().decoder, nil
	}
	if known, ok := s.decoders.Load(id); ok {
		return known.(func() (Decoder, error)), nil
	}
	schema, err := registry.Schema(ctx, id)
	var decoder Decoder
	switch {
	case errors.Is(err, errUnknownID):
	case err != nil:
		return nil, err
	case schema.Type != s.schemaType:
		err = fmt.Errorf("its schema is of the type %s", schema.Type)
	default:
		decoder, err = s.unregistered.Decoder(schema.Schema)
	}
	result := func() (Decoder, error) { return decoder, err }
	s.decoders.Store(id, result)
	return result, nil
}
