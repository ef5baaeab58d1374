package producer

import (
	"bytes"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan/transform"
)

// ObjectFormat turns free-form JSON objects into records: the items of a paged endpoint, the chunks of an attachment,
// a table's definition. It is safe for concurrent use, with a Buffer for each goroutine.
type ObjectFormat struct {
	addressing
	keyField   string
	headers    []string
	transforms *transform.Objects // nil without any
	lackedKey  atomic.Bool
}

// NewObjectFormat takes the stream's name, table, key settings, headers and transforms, in which a dotted name is a path
// into nested objects. With no key field, headers or transforms, objects are published without being decoded.
func NewObjectFormat(s config.Stream, instance config.ServiceNow, topic string) (*ObjectFormat, error) {
	address, addressErr := newAddressing(s, instance, topic)
	f := &ObjectFormat{addressing: address, keyField: s.KeyField, headers: distinct(s.Headers)}
	var err error
	if s.SkipIf != "" || len(s.Set)+len(s.Mask)+len(s.Rename) > 0 {
		f.transforms, err = transform.NewObjects(s.Transforms)
	}
	if err := errors.Join(addressErr, err); err != nil {
		return nil, err
	}
	return f, nil
}

// encode is Draft.Encode for an object. The id goes into the nowstream.sys_id header,
// and is the key where the key field is empty or absent.
func (f *ObjectFormat) encode(buf *Buffer, id string, object []byte, c Change) (*kgo.Record, error) {
	key := f.begin(buf, id, c)
	value := jsontext.Value(append(buf.text[:0], object...))
	err := value.Compact()
	buf.text = value
	if err != nil || value.Kind() != '{' {
		return nil, errNoObject
	}
	value = bytes.ToValidUTF8(value, []byte("\uFFFD"))
	if f.keyField == "" && f.headers == nil && f.transforms == nil {
		return buf.record(f.topic, join(buf, f.keyPrefix, key), buf.keep(value)), nil
	}

	members, err := transform.DecodeObject(value)
	if err != nil {
		return nil, errNoObject
	}
	if f.transforms != nil {
		members, err = f.transforms.Apply(&buf.scratch, members)
		if members == nil {
			return nil, err
		}
	}
	if text := memberText(members, f.keyField); len(text) > 0 {
		key = text
	} else if f.keyField != "" {
		f.lackedKey.Store(true)
	}
	for _, name := range f.headers {
		buf.addHeader(name, buf.keep(memberText(members, name)))
	}
	if f.transforms != nil {
		if err := f.transforms.Rename(members); err != nil {
			return nil, err
		}
		value = marshal(members)
	}
	return buf.record(f.topic, join(buf, f.keyPrefix, key), buf.keep(value)), nil
}

// LackedKey reports whether an object so far had nothing in the key field.
func (f *ObjectFormat) LackedKey() bool { return f.lackedKey.Load() }

var errNoObject = errors.New("the item is not a JSON object")

// memberText gives a string as it is, and any other value but null as JSON.
func memberText(object transform.Object, path string) []byte {
	parent, name := transform.Locate(object, path)
	switch member := parent[name].(type) {
	case nil:
		return nil
	case string:
		return []byte(member)
	default:
		return marshal(member)
	}
}

// marshal writes what was decoded from JSON, and so cannot fail.
func marshal(decoded any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(decoded)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}
