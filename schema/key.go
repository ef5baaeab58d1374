package schema

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/nowstream/nowstream/internal/config"
)

// newKeySerde makes the serde of keys that are records. Their one field is text, since it may have a prefix or fall back to the sys_id.
// It has the name that the value gives it, since a JDBC sink makes one column of both.
func newKeySerde(spec Spec) (*Serde, error) {
	field := cmp.Or(spec.Stream.Rename[spec.Stream.KeyField], spec.Stream.KeyField, "sys_id")
	key := newRecord(tableName(spec.table()), "Key", []Field{{Name: field, Required: true}})
	s := &Serde{isKey: true}
	switch spec.Stream.Subject {
	case config.SubjectTable:
		s.subject = "sn_" + spec.table() + "-key"
	case config.SubjectRecord:
		s.subject = key.fullName()
	default:
		s.subject, s.subjectByTopic = spec.Topic+"-key", true
	}
	return s, s.init(spec.Stream, key, key)
}

// KeySerde returns the serde of the keys, or nil if they are text.
func (s *Serde) KeySerde() *Serde { return s.key }

// RegisterKeyFor is Register for keys that also go to another topic, under whose subject a converter looks them up.
func (s *Serde) RegisterKeyFor(ctx context.Context, registry *Registry, topic string) error {
	key := s.key
	if key == nil || !key.framed {
		return nil
	}
	if err := key.register(ctx, registry); err != nil {
		return err
	}
	if _, done := key.otherTopics.Load(topic); done || !key.subjectByTopic {
		return nil
	}
	_, err := registry.Register(ctx, topic+"-key", key.schemaType, key.Schema())
	if err == nil {
		key.otherTopics.Store(topic, true)
	}
	return err
}

// EncodeKey appends the key that has this text. It keeps what it would otherwise allocate in m, and changes nothing else there.
func (s *Serde) EncodeKey(dst []byte, m *Message, text []byte) []byte {
	if s.key == nil {
		return append(dst, text...)
	}
	if m.key == nil {
		m.key = &Message{Values: make([]Value, 1)}
	}
	m.key.Values[0].Text = text
	return s.key.Encode(dst, m.key)
}

// KeySchemaID returns the schema id in a key's frame, or 0 if it has none.
func (s *Serde) KeySchemaID(key []byte) int {
	if s.key == nil || !s.key.framed || !hasFrame(key) {
		return 0
	}
	return int(binary.BigEndian.Uint32(key[1:]))
}

// KeyText undoes EncodeKey. Its errors, and a nil registry, are as for Decode.
func (s *Serde) KeyText(ctx context.Context, registry *Registry, key []byte) (text string, err error) {
	if s.key == nil {
		if hasFrame(key) || isJSONKey(key) {
			return "", fmt.Errorf("%w: its key is a record", ErrUndecodable)
		}
		return string(key), nil
	}
	members, err := s.key.Decode(ctx, registry, key)
	if err == nil && (len(members) != 1 || json.Unmarshal(members[0].JSON, &text) != nil) {
		err = fmt.Errorf("%w: it is not one field of text", ErrUndecodable)
	}
	if err != nil {
		return "", fmt.Errorf("has a key that %w", err)
	}
	return text, nil
}

// isJSONKey knows a key of connect_json, and one of json that holds the sys_id. Other JSON could be the text of a key field.
func isJSONKey(key []byte) bool {
	return bytes.HasPrefix(key, []byte(`{"sys_id":"`)) || bytes.HasPrefix(key, []byte(`{"schema":{"type":"struct",`))
}
