package verify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/schema"
)

const (
	idField     = "sys_id"
	frameLength = 5 // a zero and the schema's id
)

var errUndecodable = errors.New("undecodable")

// fingerprinter hashes a message's key and values, so that the same row gives the same hash in JSON and in every version
// of an Avro schema. It leaves out empty values, and so columns added since, and fields that the stream no longer has.
type fingerprinter struct {
	seed maphash.Seed
	// compared numbers the fields that count, under their JSON and their Avro names.
	compared map[string]int
	registry *schema.Registry
	own      *avro.RecordSchema // nil for a JSON stream
	schemas  map[uint32]registered
	json     jsontext.Decoder
	avro     *avro.Reader
	text     []byte
}

type registered struct {
	record *avro.RecordSchema
	err    error
}

func newFingerprinter(p *plan.Plan, registry *schema.Registry) (*fingerprinter, error) {
	f := &fingerprinter{seed: maphash.MakeSeed(), compared: map[string]int{}, registry: registry, schemas: map[uint32]registered{}, avro: newAvroReader()}
	fields, ignored := p.Format.Fields(), ignoredFields(p)
	// JSON names go in second, in case one is also the Avro name of another field.
	for _, spell := range []func(string) string{schema.AvroName, strings.Clone} {
		for i, field := range fields {
			if !slices.Contains(ignored, field.Name) {
				f.compared[spell(field.Name)] = i
			}
		}
	}
	var err error
	if p.Stream.Format == config.Avro {
		f.own, err = parseRecord(p.Format.Schema())
	}
	return f, err
}

// ignoredFields may differ in a topic that is as it should be. Display values change with other rows and with the user's
// language and time zone. With changed_only, an edit of nothing but the update fields is not published.
func ignoredFields(p *plan.Plan) []string {
	s := p.Stream
	var ignored []string
	for _, name := range s.DisplayValues {
		ignored = append(ignored, "dv_"+name)
	}
	if s.ChangedOnly {
		untracked := func(name string) bool { return name != idField && !slices.Contains(p.Tracked, name) }
		for _, name := range p.Rows.Fields {
			if untracked(name) {
				ignored = append(ignored, name)
			}
		}
		for name, source := range s.Set {
			// The plan has checked the expression.
			if inputs, _ := transform.Inputs(config.Transforms{SkipIf: source}); slices.ContainsFunc(inputs, untracked) {
				ignored = append(ignored, name)
			}
		}
	}
	for i, name := range ignored {
		ignored[i] = cmp.Or(s.Rename[name], name)
	}
	return ignored
}

// of fingerprints a record of the topic, and returns the sys_id in its value too.
func (f *fingerprinter) of(ctx context.Context, record *kgo.Record) (fingerprint uint64, id string, err error) {
	var written *avro.RecordSchema
	if len(record.Value) >= frameLength && record.Value[0] == 0 {
		if written, err = f.schema(ctx, binary.BigEndian.Uint32(record.Value[1:])); err != nil {
			return 0, "", err
		}
	}
	return f.decode(record, written)
}

// ofOwn fingerprints a message that the plan has just made, whose schema need not be registered.
func (f *fingerprinter) ofOwn(record *kgo.Record) (uint64, error) {
	fingerprint, _, err := f.decode(record, f.own)
	return fingerprint, err
}

func (f *fingerprinter) schema(ctx context.Context, id uint32) (*avro.RecordSchema, error) {
	if known, ok := f.schemas[id]; ok {
		return known.record, known.err
	}
	if f.registry == nil {
		return nil, fmt.Errorf("%w: it is Avro, and schema_registry.url is not set", errUndecodable)
	}
	var record *avro.RecordSchema
	text, err := f.registry.Schema(ctx, int(id))
	if err == nil {
		record, err = parseRecord(text)
	} else if !errors.Is(err, schema.ErrUnknownID) {
		return nil, err
	}
	if err != nil {
		err = fmt.Errorf("%w: %s", errUndecodable, err.Error()) // as text: it is no reason to stop
	}
	f.schemas[id] = registered{record, err}
	return record, err
}

func (f *fingerprinter) decode(record *kgo.Record, written *avro.RecordSchema) (fingerprint uint64, id string, err error) {
	fingerprint = maphash.Bytes(f.seed, record.Key)
	add := func(name, text []byte) {
		if string(name) == idField {
			id = string(text)
		}
		if field, ok := f.compared[string(name)]; ok && len(text) > 0 {
			// A sum does not depend on the order of the fields.
			fingerprint += maphash.Comparable(f.seed, [2]uint64{uint64(field), maphash.Bytes(f.seed, text)})
		}
	}
	for _, h := range record.Headers {
		if name, ok := strings.CutPrefix(h.Key, producer.HeaderUnparsed); ok {
			add([]byte(name), h.Value)
		}
	}
	var ok bool
	if written != nil {
		ok = f.eachAvroField(written, record.Value[frameLength:], add)
	} else {
		ok = f.eachJSONField(record.Value, add)
	}
	if !ok { // the decoders' own errors may quote the value
		return 0, "", fmt.Errorf("%w: offset %d of partition %d holds neither a JSON object nor Avro that fits its schema", errUndecodable, record.Offset, record.Partition)
	}
	return fingerprint, id, nil
}

func (f *fingerprinter) eachJSONField(value []byte, visit func(name, text []byte)) bool {
	f.json.Reset(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
	if token, err := f.json.ReadToken(); err != nil || token.Kind() != '{' {
		return false
	}
	for f.json.PeekKind() == '"' {
		quoted, _ := f.json.ReadValue() // an error comes again below
		f.text, _ = jsontext.AppendUnquote(f.text[:0], quoted)
		nameLength := len(f.text)
		member, err := f.json.ReadValue()
		switch member.Kind() {
		case '"':
			f.text, err = jsontext.AppendUnquote(f.text, member)
		case '0':
			f.text = appendNumber(f.text, string(member))
		case 'n':
		default:
			f.text = append(f.text, member...)
		}
		if err != nil {
			return false
		}
		visit(f.text[:nameLength], f.text[nameLength:])
	}
	token, err := f.json.ReadToken()
	return err == nil && token.Kind() == '}'
}

// appendNumber spells a number one way, since Avro keeps no trailing zeros and no exponent.
func appendNumber(dst []byte, number string) []byte {
	if strings.ContainsAny(number, "eE") {
		float, _ := strconv.ParseFloat(number, 64)
		return strconv.AppendFloat(dst, float, 'f', -1, 64)
	}
	if strings.Contains(number, ".") {
		number = strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
	}
	return append(dst, number...)
}
