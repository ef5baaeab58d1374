package producer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/schema"
	"github.com/nowstream/nowstream/test/testtool"
)

func TestMessagesMatchGoldenFiles(t *testing.T) {
	for name, s := range map[string]config.Stream{
		"json-typed": {Headers: []string{"number", "state", "caller_id"}, DisplayValues: []string{"state", "due"}, DeleteFormat: config.DeleteBoth},
		"json-raw":   {Values: config.Raw, DeleteFormat: config.DeleteTombstone},
		"avro-typed": {Format: config.Avro, KeyPrefix: config.PrefixInstance},
		"avro-ids":   {Format: config.Avro, References: config.ReferenceID},
		"avro-raw":   {Format: config.Avro, Values: config.Raw},
	} {
		t.Run(name, func(t *testing.T) {
			spec := sampleSpec(s)
			f := mustFormat(t, spec)
			records := append(encodeRows(t, spec, fullRow, emptyRow, unfitRow), f.Delete(new(Buffer), "a1", "", sampleChange)...)
			matchGolden(t, name+".txt", transcript(records...))
			if s.Format == config.Avro {
				var indented bytes.Buffer
				if err := json.Indent(&indented, []byte(f.Schema()), "", " "); err != nil {
					t.Fatal(err)
				}
				matchGolden(t, name+".avsc", indented.String()+"\n")
			}
		})
	}
}

const decodeWithApacheAvro = `
import avro.io, avro.schema, io, json, sys
reader = avro.io.DatumReader(avro.schema.parse(sys.argv[1]))
for message in sys.argv[2:]:
    body = io.BytesIO(bytes.fromhex(message)[5:])
    row = reader.read(avro.io.BinaryDecoder(body))
    assert body.read() == b"", "bytes left over"
    print(json.dumps({k: v for k, v in row.items() if v is not None}, default=str, ensure_ascii=True))
`

func TestApacheAvroReadsOurValues(t *testing.T) {
	python := testtool.AvroPython(t)
	spec := sampleSpec(config.Stream{Format: config.Avro})
	f := mustFormat(t, spec)
	extremes := sampleRow{"sys_id": "a4", "state": "-9223372036854775808", "hours": "1234567890123456.789", "due": "1969-12-31", "opened_at": "1969-12-31 23:59:59"}
	args := []string{"-c", decodeWithApacheAvro, f.Schema()}
	for _, record := range append(encodeRows(t, spec, fullRow, emptyRow, unfitRow, extremes), f.Delete(new(Buffer), "a1", "", sampleChange)...) {
		args = append(args, fmt.Sprintf("%x", record.Value))
	}
	got, err := exec.Command(python, args...).CombinedOutput()
	want := `{"sys_id": "a1", "number": "INC001", "description": "say \"hi\"\n<b>\u00e9</b>", "active": true, "state": 2, "score": 1.5, ` +
		`"hours": "-12.300000000", "cost": "12.50", "due": "2025-03-09", "opened_at": "2025-03-09 14:05:07+00:00", "starts": "08:30:00", ` +
		`"caller_id": {"value": "u1", "display_value": "Ann Lee"}, "caller_id__email": "ann@example.com", "assigned_to": {"value": "gone", "display_value": null}}
{"sys_id": "a2"}
{"sys_id": "a3"}
{"sys_id": "a4", "state": -9223372036854775808, "hours": "1234567890123456.789000000", "due": "1969-12-31", "opened_at": "1969-12-31 23:59:59+00:00"}
{"sys_id": "a1"}
`
	if err != nil || string(got) != want {
		t.Errorf("%v\n%s\nwant\n%s", err, got, want)
	}
}

func TestKeys(t *testing.T) {
	for _, c := range []struct {
		stream      config.Stream
		full, empty string
	}{
		{config.Stream{}, "a1", "a2"},
		{config.Stream{KeyField: "number"}, "INC001", "a2"},
		{config.Stream{KeyField: "caller_id", Headers: []string{"caller_id"}, ExcludeFields: []string{"caller_id"}}, "u1", "a2"},
		{config.Stream{KeyPrefix: config.PrefixInstance, KeyField: "number"}, "acme:INC001", "acme:a2"},
		{config.Stream{KeyPrefix: config.PrefixCustom, KeyCustomPrefix: "eu"}, "eu-a1", "eu-a2"},
		{config.Stream{KeyPrefix: config.PrefixCustom, KeyCustomPrefix: "eu-"}, "eu-a1", "eu-a2"},
		{config.Stream{KeyPrefix: config.PrefixCustom, KeyCustomPrefix: "eu", KeySeparator: new("")}, "eua1", "eua2"},
		{config.Stream{KeyPrefix: config.PrefixInstance, KeySeparator: new("/")}, "acme/a1", "acme/a2"},
		{config.Stream{KeyPrefix: config.PrefixNone, KeyCustomPrefix: "eu", KeySeparator: new("/")}, "a1", "a2"},
	} {
		spec := sampleSpec(c.stream)
		records, f := encodeRows(t, spec, fullRow, emptyRow), mustFormat(t, spec)
		if string(records[0].Key) != c.full || string(records[1].Key) != c.empty {
			t.Errorf("keys %s and %s, want %s and %s", records[0].Key, records[1].Key, c.full, c.empty)
		}
		byKey, byID := f.Delete(new(Buffer), "a1", c.full, sampleChange), f.Delete(new(Buffer), "a2", "", sampleChange)
		if string(byKey[0].Key) != c.full || string(byID[0].Key) != c.empty {
			t.Errorf("delete keys %s and %s, want %s and %s", byKey[0].Key, byID[0].Key, c.full, c.empty)
		}
	}
}

func TestEmptyHeaderIsNotNull(t *testing.T) {
	record := encodeRows(t, sampleSpec(config.Stream{Headers: []string{"caller_id", "description"}}), emptyRow)[0]
	if got := headerText(record, "caller_id") + headerText(record, "description"); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestViewIsIdentifiedByItsMembers(t *testing.T) {
	spec := sampleSpec(config.Stream{Transforms: config.Transforms{Set: map[string]string{"copy": "sys_id"}}}, sampleColumns[:2]...)
	spec.Selection = servicenow.Select(servicenow.Source{Table: "v", IDFields: []string{"a_sys_id", "b_sys_id"}}, "number", "sys_id")
	record := encodeRows(t, spec, sampleRow{"sys_id": "__ENC__x", "a_sys_id": "1", "b_sys_id": "2", "number": "N"})[0]
	if string(record.Key) != "1:2" || string(record.Value) != `{"sys_id":"1:2","number":"N","copy":"1:2"}` {
		t.Error(transcript(record))
	}
}

func TestNeedsDisplay(t *testing.T) {
	references := []string{"caller_id", "assigned_to"}
	for want, streams := range map[bool][]config.Stream{
		true: {{Format: config.Avro}, {Headers: []string{"state"}}, {Headers: []string{"caller_id"}, ExcludeFields: references}, {DisplayValues: []string{"cost"}}},
		false: {{}, {Headers: []string{"number"}, KeyField: "caller_id"}, {Format: config.Avro, References: config.ReferenceID},
			{Format: config.Avro, Values: config.Raw}, {Format: config.Avro, ExcludeFields: references}},
	} {
		for _, s := range streams {
			if sampleSpec(s).Selection.Display != want {
				t.Errorf("want %v for %+v", want, s)
			}
		}
	}
}

func TestMistakesAreRefused(t *testing.T) {
	columns := append(slices.Clone(sampleColumns), discovery.Column{Name: "caller_id__email"}, discovery.Column{Name: "action"}, discovery.Column{Name: "dv_state"})
	with := func(t config.Transforms) config.Stream { return config.Stream{Transforms: t} }
	for want, s := range map[string]config.Stream{
		"caller_id.email and caller_id__email": {Format: config.Avro},
		"headers lists action":                 {Headers: []string{"action"}},
		"headers names password":               {Headers: []string{"password"}},
		"key_field names numbr":                {KeyField: "numbr"},
		"display_values names stat":            {DisplayValues: []string{"stat"}},
		"two fields named dv_state":            {DisplayValues: []string{"state"}},
		"two fields named cost":                with(config.Transforms{Rename: map[string]string{"hours": "cost"}}),
		"rename names hour":                    with(config.Transforms{Rename: map[string]string{"hour": "h"}}),
		"mask names caller":                    with(config.Transforms{Mask: map[string]string{"caller": config.MaskBlank}}),
		"sys_id identifies the row":            with(config.Transforms{Mask: map[string]string{"sys_id": config.MaskBlank}}),
		"set mask_key":                         with(config.Transforms{Mask: map[string]string{"number": config.MaskHash}}),
		"skip_if reads password":               with(config.Transforms{SkipIf: `password == ""`}),
	} {
		if _, err := NewFormat(sampleSpec(s, columns...)); !problem.IsUsage(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if _, err := NewFormat(sampleSpec(config.Stream{}, columns...)); err != nil {
		t.Errorf("names that collide only in Avro must not stop a JSON stream: %v", err)
	}
}

func TestRegisterFramesValuesWithTheID(t *testing.T) {
	var paths []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paths = append(paths, r.URL.Path)
		_, _ = w.Write([]byte(`{"id":258}`))
	}))
	defer server.Close()
	registry, err := schema.NewRegistry(config.SchemaRegistry{URL: server.URL, AutoRegister: true}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range []config.Stream{{}, {Format: config.Avro}, {Format: config.Avro, Subject: config.SubjectTable}} {
		f := mustFormat(t, sampleSpec(s))
		if err := f.Register(t.Context(), nil); problem.IsUsage(err) != (s.Format == config.Avro) {
			t.Errorf("format %q with no registry: %v", s.Format, err)
		}
		for range 2 {
			if err := f.Register(t.Context(), registry); err != nil {
				t.Fatal(err)
			}
		}
		if value := f.Delete(new(Buffer), "a1", "", sampleChange)[0].Value; s.Format == config.Avro && !bytes.HasPrefix(value, []byte{0, 0, 0, 1, 2}) {
			t.Errorf("frame % x", value)
		}
	}
	if want := []string{"/subjects/servicenow.incident-value/versions", "/subjects/sn_incident/versions"}; !slices.Equal(paths, want) {
		t.Errorf("requests %q, want %q", paths, want)
	}
}

func TestRecordsStayPutWhileTheBufferGrows(t *testing.T) {
	spec := sampleSpec(config.Stream{}, sampleColumns[:3]...)
	var samples []sampleRow
	for i := range 1200 {
		samples = append(samples, sampleRow{"sys_id": fmt.Sprintf("%04d", i), "description": strings.Repeat("x", 1+i*i%997+i%500/499*byteChunks.size)})
	}
	f, rows := mustFormat(t, spec), parseRows(t, spec.Selection, samples...)
	var buf Buffer
	for range 2 {
		buf.Reset()
		records := make([]*kgo.Record, len(rows))
		for i, row := range rows {
			records[i], _ = f.Draft(&buf, row).Encode(sampleChange)
		}
		for i, record := range records {
			id := samples[i]["sys_id"]
			want := `{"sys_id":"` + id + `","number":null,"description":"` + samples[i]["description"] + `"}`
			if string(record.Value) != want || string(record.Key) != id || headerText(record, headerID) != id || record.Offset != 0 {
				t.Fatalf("record %d was overwritten: %.200s", i, transcript(record))
			}
			record.Offset = 1 // as Kafka's client does
		}
	}
}

func TestDeadLetter(t *testing.T) {
	matchGolden(t, "dead-letter.txt", transcript(deadLetter("nowstream.dead-letters", "acme", "incidents", "incident", "a1", `too "large"`)))
	if size := len(deadLetter("d", "i", "s", "t", "a1", strings.Repeat("é", 1<<20)).Value); size > 2000 {
		t.Errorf("a dead letter of %d bytes", size)
	}
}

func TestDeleteSaysWhyAndWhetherATombstoneFollows(t *testing.T) {
	change := sampleChange
	change.Reason = ReasonAbsent
	for format, follows := range map[string][]string{
		config.DeleteRecord: {"<none>"}, config.DeleteTombstone: {"<none>"}, config.DeleteBoth: {"true", "<none>"},
	} {
		f := mustFormat(t, sampleSpec(config.Stream{DeleteFormat: format, KeyPrefix: config.PrefixInstance}))
		records := f.Delete(new(Buffer), "a1", "", change)
		if len(records) != len(follows) {
			t.Fatalf("%s: %d records", format, len(records))
		}
		for i, record := range records {
			want := Headers{ID: "a1", Table: "incident", Stream: "incidents", Instance: "acme", Action: config.Delete, Version: "v7", Origin: Live}
			if ReadHeaders(record) != want || headerText(record, "nowstream.reason") != "absent" || headerText(record, "nowstream.tombstone_follows") != follows[i] {
				t.Errorf("%s: %s", format, transcript(record))
			}
		}
		if key := string(records[0].Key); f.OwnKey("a1", key) != "" || f.OwnKey("a2", key) != key || f.OwnKey("a1", "a1") != "a1" {
			t.Errorf("OwnKey misjudges %s", key)
		}
	}
}
