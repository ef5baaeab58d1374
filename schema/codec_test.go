package schema

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/config"
)

func mustSerde(t testing.TB, stream config.Stream, fields []Field) *Serde {
	t.Helper()
	stream.Table = cmp.Or(stream.Table, "incident")
	serde, err := NewSerde(Spec{Stream: stream, Topic: "topic", Instance: "acme", Fields: fields})
	if err != nil {
		t.Fatal(err)
	}
	return serde
}

// eachEncoding runs a test for every format, flat and in an envelope.
func eachEncoding(t *testing.T, test func(t *testing.T, stream config.Stream)) {
	for _, stream := range encodings() {
		t.Run(stream.Format+"/"+stream.Envelope, func(t *testing.T) { test(t, stream) })
	}
}

func encodings() (streams []config.Stream) {
	for _, name := range slices.Sorted(maps.Keys(formats)) {
		for _, envelope := range []string{config.EnvelopeNone, config.Debezium} {
			streams = append(streams, config.Stream{Format: name, Envelope: envelope, KeyFormat: config.KeyRecord})
		}
	}
	return streams
}

var idField = Field{Name: "sys_id", Required: true}

// row takes "null" for null.
func row(texts ...string) (values []Value) {
	for _, text := range texts {
		values = append(values, Value{Text: []byte(text), Null: text == "null"})
	}
	return values
}

// decoded gives the fields of a row that are not null.
func decoded(t *testing.T, serde *Serde, registry *Registry, value []byte) map[string]string {
	t.Helper()
	members, err := serde.Decode(t.Context(), registry, value)
	if err != nil {
		t.Fatalf("%.80q %v", value, err)
	}
	fields := map[string]string{}
	for _, member := range members {
		if string(member.JSON) != "null" {
			fields[member.Field] = string(member.JSON)
		}
	}
	return fields
}

func TestEveryFormatOfTheSettingHasACodec(t *testing.T) {
	setting, _ := reflect.TypeFor[config.Stream]().FieldByName("Format")
	choices := strings.Split(setting.Tag.Get("choices"), ",")
	slices.Sort(choices)
	if names := slices.Sorted(maps.Keys(formats)); !slices.Equal(names, choices) {
		t.Errorf("the setting offers %v, and there are codecs for %v", choices, names)
	}
	for name, f := range formats {
		if needs := (config.Stream{Format: name}).NeedsRegistry(); needs != (f.columns != nil) {
			t.Errorf("%s: NeedsRegistry is %v, which must be true just for the formats that list their columns", name, needs)
		}
	}
}

// TestCodecs holds every format to the contract of Codec.
func TestCodecs(t *testing.T) {
	fields := []Field{idField, {Name: "a.note"}, {Name: "count", Kind: Integer}, {Name: "due", Kind: Date}, {Name: "empty"}}
	values := row("a1", `say "hi"`, "12", "soon", "null")
	eachEncoding(t, func(t *testing.T, stream config.Stream) {
		serde := mustSerde(t, stream, fields)
		if got := decoded(t, serde, nil, serde.Encode(nil, &Message{Op: OpDelete, Values: values[:1], Before: values[:1]})); fmt.Sprint(got) != `map[sys_id:"a1"]` {
			t.Errorf("a delete holds %v", got)
		}
		m := &Message{Op: OpCreate, Values: values}
		encoded := serde.Encode(nil, m)
		if got := decoded(t, serde, nil, encoded); fmt.Sprint(got) != `map[a.note:"say \"hi\"" count:12 sys_id:"a1"]` {
			t.Errorf("an insert holds %v", got)
		}
		if !slices.Equal(m.Unfit, []int{3}) {
			t.Errorf("the unfit values are %v", m.Unfit)
		}
		for _, malformed := range [][]byte{nil, encoded[:frameLength], encoded[:len(encoded)-1], append(slices.Clone(encoded), 'x')} {
			if _, err := serde.Decode(t.Context(), nil, malformed); !errors.Is(err, ErrUndecodable) {
				t.Errorf("%q gives %v", malformed, err)
			}
		}
	})
}

// kindCases gives what a value reads back as, and where that differs by format, the format's own spelling.
var kindCases = []struct {
	kind       Kind
	text, want string
	except     map[string]string
}{
	{Text, "", `""`, nil},
	{Text, "é\n", `"é\n"`, nil},
	{Text, "a\xffb", "\"a\uFFFDb\"", nil},
	{Text, strings.Repeat("long", 5000), `"` + strings.Repeat("long", 5000) + `"`, nil},
	{Reference, "u1", `"u1"`, map[string]string{config.Avro: `{"display_value":null,"value":"u1"}`}},
	{Boolean, "false", "false", nil},
	{Boolean, "1", "true", nil},
	{Boolean, "yes", "", nil},
	{Integer, "0", "0", nil},
	{Integer, "-9223372036854775808", "-9223372036854775808", nil},
	{Integer, "1.5", "", nil},
	{Float, "0", "0.0", map[string]string{config.Avro: "0"}},
	{Float, "-21.75", "-21.75", nil},
	{Float, "NaN", "", nil},
	{Decimal, "0", "0.0", map[string]string{config.Avro: "0"}},
	{Decimal, "-0.000000128", "-0.000000128", nil},
	{Decimal, "12345678901234567890.123456789", "12345678901234567890.123456789", nil},
	{Decimal, "0.0000000001", "", map[string]string{config.JSON: "0.0000000001", config.JSONSchemaFormat: "0.0000000001"}},
	{Date, "1970-01-01", `"1970-01-01"`, map[string]string{config.Avro: `"1970-01-01T00:00:00Z"`}},
	{Date, "1903-12-17", `"1903-12-17"`, map[string]string{config.Avro: `"1903-12-17T00:00:00Z"`}},
	{Date, "2025-02-30", "", nil},
	{DateTime, "1970-01-01 00:00:00", `"1970-01-01T00:00:00.000Z"`, map[string]string{config.Avro: `"1970-01-01T00:00:00Z"`}},
	{DateTime, "1969-07-20 20:17:40", `"1969-07-20T20:17:40.000Z"`, map[string]string{config.Avro: `"1969-07-20T20:17:40Z"`}},
	{DateTime, "", "", nil},
	{Time, "1970-01-01 00:00:00", `"00:00:00Z"`, map[string]string{config.Avro: `"00:00:00"`}},
	{Time, "14:05:07", `"14:05:07Z"`, map[string]string{config.Avro: `"14:05:07"`}},
	{Time, "2pm", "", nil},
	{TextMap, `{"a":"","b":"x\"y"}`, `{"a":"","b":"x\"y"}`, nil},
	{TextMap, `{"none":null,"set":[{"n":1}]}`, `{"set":"[{\"n\":1}]"}`, map[string]string{config.JSON: `{"none":null,"set":[{"n":1}]}`}},
	{TextMap, `[]`, "", nil},
	{Changes, `[{"field":"state","old":0,"new":null},{"field":"note","old":"","new":"b"}]`,
		`[{"field":"state","old":"0","new":null},{"field":"note","old":"","new":"b"}]`, map[string]string{
			config.JSON: `[{"field":"state","old":0,"new":null},{"field":"note","old":"","new":"b"}]`,
			config.Avro: `[{"field":"state","new":null,"old":"0"},{"field":"note","new":"b","old":""}]`,
		}},
	{Changes, `{}`, "", nil},
}

// everyKind has a field for each case, and one of the same kind beside it that is null.
func everyKind() (fields []Field, values []Value) {
	fields, values = []Field{idField}, row("a1")
	for i, c := range kindCases {
		fields = append(fields, Field{Name: fmt.Sprint("case", i), Kind: c.kind}, Field{Name: fmt.Sprint("null", i), Kind: c.kind})
		values = append(values, row(c.text, "null")...)
	}
	return fields, values
}

func TestEveryKindInEveryFormat(t *testing.T) {
	fields, values := everyKind()
	for kind := range nested {
		if !slices.ContainsFunc(fields, func(f Field) bool { return f.Kind == kind }) {
			t.Errorf("kind %d has no case", kind)
		}
	}
	eachEncoding(t, func(t *testing.T, stream config.Stream) {
		serde, m := mustSerde(t, stream, fields), &Message{Op: OpUpdate, Values: values, Before: values}
		got := decoded(t, serde, nil, serde.Encode(nil, m))
		var unfit []int
		for i, c := range kindCases {
			name, want := fmt.Sprint("case", i), cmp.Or(c.except[stream.Format], c.want)
			if got[name] != want {
				t.Errorf("kind %d, %.40q: got %.80s, want %.80s", c.kind, c.text, got[name], want)
			}
			if want == "" {
				unfit = append(unfit, 1+2*i)
			}
			delete(got, name)
		}
		if len(got) != 1 || !slices.Equal(m.Unfit, unfit) {
			t.Errorf("beside the cases there are %v; the unfit are %v, want %v", got, m.Unfit, unfit)
		}
	})
}

func TestEncodingAllocatesNothing(t *testing.T) {
	fields, values := everyKind()
	scalars := slices.IndexFunc(fields, func(f Field) bool { return f.Kind == TextMap })
	fields, values = fields[:scalars], values[:scalars]
	for i, c := range kindCases[:scalars/2] {
		values[1+2*i].Null = c.want == "" || strings.Contains(c.text, "\xff") // a failure to parse may allocate its error
	}
	eachEncoding(t, func(t *testing.T, stream config.Stream) {
		serde, m, dst := mustSerde(t, stream, fields), new(Message), make([]byte, 0, 1<<17)
		if allocations := testing.AllocsPerRun(10, func() {
			m.Set(Message{Op: OpUpdate, Values: values, Before: values})
			serde.Encode(serde.EncodeKey(dst, m, values[0].Text), m)
		}); allocations > 0 {
			t.Errorf("%v allocations", allocations)
		}
	})
}

func TestEnvelope(t *testing.T) {
	fields := []Field{idField, {Name: "n", Kind: Integer}}
	changed, collected := time.UnixMilli(1000), time.UnixMilli(2000)
	serde := mustSerde(t, config.Stream{Name: "p1", Format: config.JSON, Envelope: config.Debezium}, fields)
	source := func(millis int, snapshot bool) string {
		return fmt.Sprintf(`"source":{"version":%q,"connector":"nowstream","name":"p1","ts_ms":%d,"snapshot":"%t","db":"acme","table":"incident"}`,
			serde.envelope.version.Text, millis, snapshot)
	}
	const one, two = `{"sys_id":"a","n":1}`, `{"sys_id":"a","n":2}`
	for want, m := range map[string]Message{
		`{"before":null,"after":` + one + `,` + source(1000, true) + `,"op":"r","ts_ms":2000}`:         {Op: OpRead, Values: row("a", "1"), ChangedAt: changed, Snapshot: true},
		`{"before":null,"after":` + one + `,` + source(1000, false) + `,"op":"c","ts_ms":2000}`:        {Op: OpCreate, Values: row("a", "1"), ChangedAt: changed},
		`{"before":` + one + `,"after":` + two + `,` + source(1000, false) + `,"op":"u","ts_ms":2000}`: {Op: OpUpdate, Before: row("a", "1"), Values: row("a", "2"), ChangedAt: changed},
		`{"before":` + two + `,"after":null,` + source(2000, false) + `,"op":"d","ts_ms":2000}`:        {Op: OpDelete, Before: row("a", "2"), Values: row("a")},
	} {
		m.CollectedAt = collected
		if got := serde.Encode(nil, &m); string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		for name := range formats {
			other := mustSerde(t, config.Stream{Name: "p1", Format: name, Envelope: config.Debezium}, fields)
			members, err := other.decodeWhole(t.Context(), nil, other.Encode(nil, &m))
			if got := appendObject(nil, members); err != nil || !sameJSON(got, []byte(want)) {
				t.Errorf("%s: got %s, %v\nwant %s", name, got, err, want)
			}
		}
	}
}

func TestConnectJSONIsWhatTheConverterReads(t *testing.T) {
	serde := mustSerde(t, config.Stream{Format: config.ConnectJSON, KeyFormat: config.KeyRecord},
		[]Field{idField, {Name: "cost", Kind: Decimal}, {Name: "at", Kind: DateTime}, {Name: "hours", Kind: Float}})
	m := &Message{Values: row("a1", "-1", "1970-01-01 00:00:02", "3")}
	const id = `{"field":"sys_id","type":"string","optional":false}`
	want := `{"schema":{"type":"struct","optional":false,"name":"servicenow.incident","fields":[` + id + `,` +
		`{"field":"cost","type":"bytes","optional":true,"name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{"scale":"9","connect.decimal.precision":"38"}},` +
		`{"field":"at","type":"int64","optional":true,"name":"org.apache.kafka.connect.data.Timestamp","version":1},` +
		`{"field":"hours","type":"double","optional":true}]},"payload":{"sys_id":"a1","cost":"xGU2AA==","at":2000,"hours":3.0}}`
	if got := serde.Encode(nil, m); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	want = `{"schema":{"type":"struct","optional":false,"name":"servicenow.incident.Key","fields":[` + id + `]},"payload":{"sys_id":"a1"}}`
	if got := serde.EncodeKey(nil, m, []byte("a1")); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEncodingsAreToldApart(t *testing.T) {
	registry, _ := sandboxRegistry(t)
	streams := append(encodings(), config.Stream{Format: config.JSON})
	serdes := make([]*Serde, len(streams))
	for i := range streams {
		streams[i].Subject, streams[i].Table = config.SubjectTable, fmt.Sprint("t", i)
		serdes[i] = registered(t, registry, streams[i], idField)
	}
	for i, writer := range serdes {
		m, w := &Message{Values: row("a1")}, streams[i]
		key, value := writer.EncodeKey(nil, m, []byte("a1")), writer.Encode(nil, m)
		for j, reader := range serdes {
			r := streams[j]
			_, err := reader.Decode(t.Context(), registry, value)
			if same := w.Format == r.Format && w.HasEnvelope() == r.HasEnvelope(); same != (err == nil) || !same && !errors.Is(err, ErrUndecodable) {
				t.Errorf("a value of %s/%s read as %s/%s: %v", w.Format, w.Envelope, r.Format, r.Envelope, err)
			}
			text, err := reader.KeyText(t.Context(), registry, key)
			if same := w.Format == r.Format && w.KeyFormat == r.KeyFormat; same != (text == "a1") || !same && !errors.Is(err, ErrUndecodable) {
				t.Errorf("a key of %s/%s read as %s/%s: %q, %v", w.Format, w.KeyFormat, r.Format, r.KeyFormat, text, err)
			}
		}
	}
}

func TestNamesThatCollideAreRefused(t *testing.T) {
	for format, other := range map[string]string{config.Avro: "a__b", config.Protobuf: "a_b"} {
		_, err := NewSerde(Spec{Stream: config.Stream{Format: format, Table: "t", Envelope: config.Debezium}, Fields: []Field{idField, {Name: "a.b"}, {Name: other}}})
		wantStop(t, err, "a.b and "+other)
	}
}

func BenchmarkEncode(b *testing.B) {
	fields, values := []Field{idField}, row("9d385017c611228701d22104cc95c371")
	for i := range 90 {
		kind, text := []Kind{Text, Reference, Integer, DateTime, Boolean, Text}[i%6], []string{"Email is down", "5137153cc611227c000bbd1bd8cd2005", "2", "2025-03-09 14:05:07", "true", "null"}[i%6]
		fields, values = append(fields, Field{Name: fmt.Sprint("field", i), Kind: kind}), append(values, Value{Text: []byte(text), Null: text == "null", Plain: true})
	}
	for _, stream := range encodings() {
		b.Run(stream.Format+"/"+stream.Envelope, func(b *testing.B) {
			serde, m := mustSerde(b, stream, fields), &Message{Values: values}
			dst := bytes.Clone(serde.Encode(nil, m))
			for b.Loop() {
				dst = serde.Encode(dst[:0], m)
			}
		})
	}
}
