package verify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/schema"
)

const idField = "sys_id"

// fingerprinter hashes a message's key, values and the headers that hold values. The same row gives the same hash in
// every version of a schema, since the order of the fields plays no part and empty values are left out.
type fingerprinter struct {
	seed     maphash.Seed
	plan     *plan.Plan
	format   *producer.Format
	registry *schema.Registry
	// ignored holds the names of the fields and headers that do not count.
	ignored map[string]bool
}

func newFingerprinter(p *plan.Plan, registry *schema.Registry) *fingerprinter {
	f := &fingerprinter{seed: maphash.MakeSeed(), plan: p, format: p.Format, registry: registry, ignored: map[string]bool{}}
	for _, name := range append(ignoredFields(p), p.Format.Recalling()...) {
		f.ignored[name], f.ignored[cmp.Or(p.Stream.Rename[name], name)] = true, true
	}
	return f
}

// ignoredFields may differ in a topic that is as it should be: with changed_only, an edit of nothing but the update fields is not published.
func ignoredFields(p *plan.Plan) []string {
	if !p.Stream.ChangedOnly {
		return nil
	}
	var ignored []string
	untracked := func(name string) bool { return name != idField && !slices.Contains(p.Tracked, name) }
	for _, name := range p.OwnRows().Fields {
		if untracked(name) {
			ignored = append(ignored, name, "dv_"+name)
		}
	}
	for name, source := range p.Stream.Set {
		// The plan has checked the expression.
		if inputs, _ := transform.Inputs(config.Transforms{SkipIf: source}); slices.ContainsFunc(inputs, untracked) {
			ignored = append(ignored, name)
		}
	}
	return ignored
}

func (f *fingerprinter) hash(text string) uint64 { return maphash.String(f.seed, text) }

func (f *fingerprinter) pair(a, b uint64) uint64 { return maphash.Comparable(f.seed, [2]uint64{a, b}) }

// ofRead fingerprints a record of the topic. One that is not in the stream's format gives a schema.ErrUndecodable.
func (f *fingerprinter) ofRead(ctx context.Context, record *kgo.Record) (uint64, error) {
	format := f.format
	if table := producer.ReadHeaders(record).Table; f.plan.ShowsChildren() && slices.Contains(f.plan.Table.Descendants, table) {
		// Only the class's own format knows what the stream calls each of its fields.
		class, err := f.plan.Class(ctx, table)
		if err != nil {
			return 0, err
		}
		format = class.Format
	}
	members, err := format.Decode(ctx, f.registry, record.Value)
	return f.sum(record, members), err
}

// ofMade fingerprints a message that a format has just made, whose schema need not be registered.
func (f *fingerprinter) ofMade(ctx context.Context, format *producer.Format, record *kgo.Record) (uint64, error) {
	members, err := format.Decode(ctx, nil, record.Value)
	return f.sum(record, members), err
}

// idIn returns the sys_id in a record's value, if it has one.
func (f *fingerprinter) idIn(ctx context.Context, record *kgo.Record) (id string, err error) {
	members, err := f.format.Decode(ctx, f.registry, record.Value)
	for _, member := range members {
		if member.Field == idField && json.Unmarshal(member.JSON, &id) == nil {
			break
		}
	}
	return id, err
}

func (f *fingerprinter) sum(record *kgo.Record, members []schema.Member) uint64 {
	var fields uint64
	headers := f.hash(cmp.Or(producer.ReadHeaders(record).Table, f.plan.Stream.Table))
	for _, h := range record.Headers {
		if name, ok := strings.CutPrefix(h.Key, producer.HeaderUnparsed); ok {
			fields += f.term(name, h.Value)
		} else if !producer.IsStandardHeader(h.Key) {
			headers += f.term(h.Key, h.Value)
		}
	}
	for _, member := range members {
		fields += f.term(member.Field, canonical(member.JSON))
	}
	return f.pair(maphash.Bytes(f.seed, record.Key), f.pair(headers, fields))
}

// canonical spells a JSON value one way, since releases differ in what they escape and in trailing zeros. An empty one is nil.
func canonical(value []byte) []byte {
	switch {
	case string(value) == "null" || string(value) == `""`:
		return nil
	case value[0] == '"' && bytes.IndexByte(value, '\\') >= 0:
		text, _ := jsontext.AppendUnquote([]byte{'"'}, value) // the decoder has checked it
		return append(text, '"')
	case jsontext.Value(value).Kind() == '0' && bytes.IndexByte(value, '.') >= 0:
		end := bytes.IndexAny(value, "eE")
		if end < 0 {
			end = len(value)
		}
		digits := bytes.TrimSuffix(bytes.TrimRight(value[:end], "0"), []byte("."))
		return append(slices.Clip(digits), value[end:]...)
	}
	return value
}

func (f *fingerprinter) term(name string, text []byte) uint64 {
	if len(text) == 0 || f.ignored[name] {
		return 0
	}
	return f.pair(f.hash(name), maphash.Bytes(f.seed, text))
}
