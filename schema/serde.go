package schema

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// frameLength is that of Confluent's frame: a zero, and the schema's id in four bytes.
const frameLength = 5

// ErrUndecodable means that a value is not in the stream's format.
var ErrUndecodable = errors.New("is not in the stream's format")

// Serde is a codec together with the registry's framing, if its format has a schema. It is safe for concurrent use.
type Serde struct {
	Codec
	formatName, subject string
	framed              bool
	id                  atomic.Uint32
	registered          atomic.Bool

	ownDecoder func() (Decoder, error)
	// decoders holds a func() (Decoder, error) for each schema id that has been met.
	decoders sync.Map
}

// Spec says which messages a serde is for.
type Spec struct {
	// Stream gives the format, the envelope and the subject. Its table names the record.
	Stream config.Stream
	Topic  string
	// Instance is the instance's id, for an envelope's source.
	Instance string
	// BaseTable is set where the topic holds rows of several classes: it is the table that they all extend.
	BaseTable string
	// Fields are those of a row, sys_id first.
	Fields []Field
}

// NewSerde makes the serde of the messages' values.
func NewSerde(spec Spec) (*Serde, error) {
	formatName, table, fields, subject := cmp.Or(spec.Stream.Format, config.JSON), spec.Stream.Table, spec.Fields, spec.Topic+"-value"
	if spec.Stream.Subject == config.SubjectTable {
		subject = "sn_" + table
	}
	f, known := formats[formatName]
	if !known {
		return nil, fmt.Errorf("format %q has no codec", formatName)
	}
	codec, err := f.newCodec(table, fields)
	if err != nil {
		return nil, err
	}
	return &Serde{
		Codec: codec, formatName: formatName, subject: subject, framed: codec.Schema() != "",
		ownDecoder: sync.OnceValues(func() (Decoder, error) { return codec.Decoder(codec.Schema()) }),
	}, nil
}

// Subject returns the name under which the schema is registered.
func (s *Serde) Subject() string { return s.subject }

// Register gets the schema's id, once. Until then a framed value carries the id 0: it can be shown, but must not be published.
func (s *Serde) Register(ctx context.Context, registry *Registry) error {
	if !s.framed || s.registered.Load() {
		return nil
	}
	if registry == nil {
		return problem.Usagef("format %s needs a schema registry", s.formatName).Remedyf("set schema_registry.url")
	}
	id, err := registry.Register(ctx, s.subject, formats[s.formatName].schemaType, s.Schema())
	if err != nil {
		return err
	}
	s.id.Store(uint32(id))
	s.registered.Store(true)
	return nil
}

// Encode appends a message's value, in its frame.
func (s *Serde) Encode(dst []byte, m *Message) []byte {
	if s.framed {
		dst = binary.BigEndian.AppendUint32(append(dst, 0), s.id.Load())
	}
	m.Unfit = m.Unfit[:0]
	return s.Append(dst, m)
}

// MatchesFraming reports whether a value is framed as those of this format are, which tells JSON from Avro without decoding it.
func (s *Serde) MatchesFraming(value []byte) bool { return hasFrame(value) == s.framed }

func hasFrame(value []byte) bool { return len(value) >= frameLength && value[0] == 0 }

// Decode reads a value with the schema that its frame names. With a nil registry, the value must be one that Encode made.
// An error is an ErrUndecodable, or a failure of the registry.
func (s *Serde) Decode(ctx context.Context, registry *Registry, value []byte) ([]Member, error) {
	decoder := s.ownDecoder
	switch {
	case hasFrame(value) && !s.framed:
		return nil, fmt.Errorf("%w: it is framed for a schema registry", ErrUndecodable)
	case !hasFrame(value) && s.framed:
		return nil, fmt.Errorf("%w: it names no schema", ErrUndecodable)
	case s.framed && registry != nil:
		var err error
		decoder, err = s.registeredDecoder(ctx, registry, int(binary.BigEndian.Uint32(value[1:])))
		if err != nil {
			return nil, err
		}
	}
	decode, err := decoder()
	if err != nil {
		// As text, since a schema that is unknown or foreign is no reason to stop.
		return nil, fmt.Errorf("%w: %.300s", ErrUndecodable, err.Error())
	}
	if s.framed {
		value = value[frameLength:]
	}
	members, ok := decode(value)
	if !ok {
		return nil, fmt.Errorf("%w: it is malformed as %s", ErrUndecodable, s.formatName)
	}
	return members, nil
}

// registeredDecoder asks the registry once for each id, unless the registry fails.
func (s *Serde) registeredDecoder(ctx context.Context, registry *Registry, id int) (func() (Decoder, error), error) {
	if known, ok := s.decoders.Load(id); ok {
		return known.(func() (Decoder, error)), nil
	}
	text, err := registry.Schema(ctx, id)
	var decoder Decoder
	switch {
	case err == nil:
		decoder, err = s.Decoder(text)
	case !errors.Is(err, ErrUnknownID):
		return nil, err
	}
	result := func() (Decoder, error) { return decoder, err }
	s.decoders.Store(id, result)
	return result, nil
}
