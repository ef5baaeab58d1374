package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/protofile"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

// sandboxRegistry checks compatibility.
func sandboxRegistry(t *testing.T) (*Registry, *sandbox.Registry) {
	server := must(sandbox.NewRegistry(sandbox.RegistryOptions{}))
	t.Cleanup(server.Close)
	return mustRegistry(t, config.SchemaRegistry{URL: server.URL(), AutoRegister: true}), server
}

// registered knows only the registry, as a worker does that has just started.
func registered(t *testing.T, registry *Registry, stream config.Stream, fields ...Field) *Serde {
	t.Helper()
	serde := mustSerde(t, stream, fields)
	if err := serde.Register(t.Context(), registry); err != nil {
		t.Fatal(err)
	}
	return serde
}

// numbers lists the fields of the row's message, and then its reserved numbers.
func numbers(serde *Serde) string {
	message := must(protofile.Parse(serde.Schema())).Messages().ByName(valueRecord)
	var words []string
	for i := range message.Fields().Len() {
		words = append(words, fmt.Sprintf("%s=%d", message.Fields().Get(i).Name(), message.Fields().Get(i).Number()))
	}
	for i := range message.ReservedRanges().Len() {
		words = append(words, fmt.Sprint("-", message.ReservedRanges().Get(i)[0]))
	}
	return strings.Join(words, " ")
}

var fieldA, fieldB, fieldC, retypedA = Field{Name: "a"}, Field{Name: "b"}, Field{Name: "c"}, Field{Name: "a", Kind: Integer}

func TestColumnsComeAndGoUnderBackward(t *testing.T) {
	eachEncoding(t, func(t *testing.T, stream config.Stream) {
		registry, _ := sandboxRegistry(t)
		all, values := everyKind()
		columns := slices.IndexFunc(all, func(f Field) bool { return f.Kind == Changes }) // no table has such a column
		all, values = all[:columns], values[:columns]
		var keys, messages [][]byte
		var last *Serde
		for _, fields := range [][]Field{{idField, fieldA}, {idField, fieldB, fieldA}, all, {idField, fieldB}, {idField, fieldB, fieldC}} {
			if err := mustSerde(t, stream, fields).CanFollow(must(registry.Versions(t.Context(), "topic-value"))); err != nil {
				t.Errorf("%d fields cannot follow: %v", len(fields), err)
			}
			last = registered(t, registry, stream, fields...)
			m := &Message{Values: row("id", fields[1].Name, fields[len(fields)-1].Name)[:min(3, len(fields))]}
			if len(fields) == len(all) {
				m.Values = values
			}
			keys, messages = append(keys, last.EncodeKey(nil, m, []byte("id"))), append(messages, last.Encode(nil, m))
		}
		for i, want := range map[int]string{0: `a:"a"`, 1: `a:"a" b:"b"`, 3: `b:"b"`, 4: `b:"b" c:"c"`} {
			if got := fmt.Sprint(decoded(t, last, registry, messages[i])); got != `map[`+want+` sys_id:"id"]` {
				t.Errorf("message %d holds %s", i, got)
			}
			if !bytes.Equal(keys[i], keys[2]) {
				t.Errorf("the key has changed from %q to %q", keys[2], keys[i])
			}
		}
		if stream.Format == config.JSONSchemaFormat {
			compiler := jsonschema.NewCompiler()
			compiler.AssertFormat()
			if err := compiler.AddResource("latest", must(jsonschema.UnmarshalJSON(strings.NewReader(last.Schema())))); err != nil {
				t.Fatal(err)
			}
			for i, message := range messages {
				if err := must(compiler.Compile("latest")).Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(message[frameLength:])))); err != nil {
					t.Errorf("the latest schema refuses message %d: %v", i, err)
				}
			}
		}
	})
}

func TestARetypedColumnIsNamed(t *testing.T) {
	eachEncoding(t, func(t *testing.T, stream config.Stream) {
		if !stream.NeedsRegistry() {
			return
		}
		registry, _ := sandboxRegistry(t)
		registered(t, registry, stream, idField, fieldA)
		retyped := mustSerde(t, stream, []Field{idField, retypedA})
		verdict := retyped.CanFollow(must(registry.Versions(t.Context(), "topic-value")))
		err := retyped.Register(t.Context(), registry)
		if stream.Format != config.Protobuf {
			wantStop(t, err, "a changed from string to ")
			if verdict == nil || !strings.Contains(verdict.Error(), "the type of a has changed") {
				t.Errorf("CanFollow gives %v", verdict)
			}
		} else if changes := must(registry.Versions(t.Context(), "topic-value"))[1].Changes; err != nil || verdict != nil ||
			fmt.Sprint(changes) != "[a changed from StringValue to Int64Value]" {
			t.Errorf("%v, %v, %q", err, verdict, changes)
		}
	})
}

func TestAnotherSchemaTypeUnderTheSubjectIsNamed(t *testing.T) {
	registry, _ := sandboxRegistry(t)
	registered(t, registry, config.Stream{Format: config.Avro}, idField)
	serde := mustSerde(t, config.Stream{Format: config.Protobuf}, []Field{idField})
	wantStop(t, serde.Register(t.Context(), registry), "type changed from AVRO to PROTOBUF")
	if serde.CanFollow(must(registry.Versions(t.Context(), "topic-value"))) == nil {
		t.Error("Protobuf can follow Avro")
	}
}

func TestAProtobufFieldKeepsItsNumberForGood(t *testing.T) {
	for _, envelope := range []string{config.EnvelopeNone, config.Debezium} {
		registry, _ := sandboxRegistry(t)
		stream := config.Stream{Format: config.Protobuf, Envelope: envelope}
		for _, step := range []struct {
			what     string
			fields   []Field
			want     string
			versions int
		}{
			{"at first", []Field{fieldA, fieldC}, "a=2 c=3", 1},
			{"after a restart", []Field{fieldA, fieldC}, "a=2 c=3", 1},
			{"added in the middle", []Field{fieldA, fieldB, fieldC}, "a=2 b=4 c=3", 2},
			{"reordered", []Field{fieldC, fieldB, fieldA}, "a=2 b=4 c=3", 2},
			{"the last one dropped", []Field{fieldC}, "c=3 -2 -4", 3},
			{"added after a drop", []Field{fieldC, {Name: "d"}}, "c=3 d=5 -2 -4", 4},
			{"returned", []Field{fieldB, fieldC}, "b=4 c=3 -2 -5", 5},
			{"retyped", []Field{retypedA, fieldB, fieldC}, "a=6 b=4 c=3 -2 -5", 6},
			{"under older settings", []Field{fieldA, fieldC}, "a=2 c=3", 6},
			{"added to those", []Field{fieldA, fieldC, {Name: "e"}}, "a=2 c=3 e=7 -4 -5 -6", 7},
		} {
			serde := registered(t, registry, stream, append([]Field{idField}, step.fields...)...)
			if got, versions := numbers(serde), must(registry.Versions(t.Context(), "topic-value")); got != "sys_id=1 "+step.want || len(versions) != step.versions {
				t.Errorf("%s: %s in %d versions, want %s in %d", step.what, got, len(versions), step.want, step.versions)
			}
		}
	}
}

func TestProtobufNumbersContinueASchemaThatSomeoneElseWrote(t *testing.T) {
	registry, _ := sandboxRegistry(t)
	must(registry.Register(t.Context(), "topic-value", sr.TypeProtobuf, `syntax = "proto3"; package servicenow.incident; import "google/protobuf/wrappers.proto";
		message Value { reserved 18998 to 18999; string sys_id = 9; .google.protobuf.StringValue a = 4; }`))
	serde := registered(t, registry, config.Stream{Format: config.Protobuf}, idField, fieldA, fieldB)
	if got := numbers(serde); got != "sys_id=9 a=4 b=20000 -18998 -18999" {
		t.Error(got)
	}
}

// Another worker registers its own new column between this one's read of the subject and its write.
func TestTwoWorkersNeverShareAProtobufNumber(t *testing.T) {
	stream := config.Stream{Format: config.Protobuf}
	for _, rival := range []Field{fieldA, retypedA} { // the registry takes the clash with the first, and refuses that with the second
		direct, server := sandboxRegistry(t)
		registered(t, direct, stream, idField)
		other := mustSerde(t, stream, []Field{idField, rival})
		var raced atomic.Bool
		delayed := mustRegistry(t, config.SchemaRegistry{AutoRegister: true, URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && !raced.Swap(true) {
				if err := other.Register(r.Context(), direct); err != nil {
					t.Error(err)
				}
			}
			server.ServeHTTP(w, r)
		})})
		own := registered(t, delayed, stream, idField, fieldB)
		if got := numbers(other) + ", " + numbers(own); got != "sys_id=1 a=2, sys_id=1 b=3 -2" {
			t.Error(got)
		}
	}
}

func TestWithoutAutoRegisterTheShownSchemaIsFound(t *testing.T) {
	eachEncoding(t, func(t *testing.T, stream config.Stream) {
		if !stream.NeedsRegistry() {
			return
		}
		admin, server := sandboxRegistry(t)
		readOnly := mustRegistry(t, config.SchemaRegistry{URL: server.URL()})
		for _, fields := range [][]Field{{idField, fieldA}, {idField, fieldB}} {
			serde := mustSerde(t, stream, fields)
			wantStop(t, serde.Register(t.Context(), readOnly), "auto_register is false")
			for _, part := range []*Serde{serde.KeySerde(), serde} {
				must(admin.Register(t.Context(), part.Subject(), stream.SchemaType(), must(part.NextSchema(t.Context(), readOnly))))
			}
			serde = registered(t, readOnly, stream, fields...)
			if got := decoded(t, serde, readOnly, serde.Encode(nil, &Message{Values: row("id", "x")})); got[fields[1].Name] != `"x"` {
				t.Errorf("read back %v", got)
			}
		}
	})
}

func TestSubjects(t *testing.T) {
	for want, spec := range map[string]Spec{
		"t-key t-value":                                     {Stream: config.Stream{Format: config.Avro}},
		"sn_incident-key sn_incident":                       {Stream: config.Stream{Format: config.Avro, Subject: config.SubjectTable}},
		"servicenow.incident.Key servicenow.incident":       {Stream: config.Stream{Format: config.Avro, Subject: config.SubjectRecord}},
		"servicenow.incident.Key servicenow.incident.Value": {Stream: config.Stream{Format: config.Protobuf, Subject: config.SubjectRecord}},
		"servicenow.task.Key servicenow.incident.Envelope":  {Stream: config.Stream{Format: config.Avro, Subject: config.SubjectRecord, Envelope: config.Debezium}, BaseTable: "task"},
		"t-key t-servicenow.incident":                       {Stream: config.Stream{Format: config.JSONSchemaFormat}, BaseTable: "task"},
	} {
		spec.Topic, spec.Stream.Table, spec.Stream.KeyFormat, spec.Fields = "t", "incident", config.KeyRecord, []Field{idField}
		if serde := must(NewSerde(spec)); serde.KeySerde().Subject()+" "+serde.Subject() != want {
			t.Errorf("got %s and %s, want %s", serde.KeySerde().Subject(), serde.Subject(), want)
		}
	}
}

func TestClassesShareATopicAndAKey(t *testing.T) {
	eachEncoding(t, func(t *testing.T, stream config.Stream) {
		registry, _ := sandboxRegistry(t)
		class := func(name string, field Field) *Serde {
			stream.Table = name
			serde := must(NewSerde(Spec{Stream: stream, Topic: "tasks", BaseTable: "task", Fields: []Field{idField, field}}))
			if err := serde.Register(t.Context(), registry); err != nil {
				t.Fatal(err)
			}
			return serde
		}
		incident, problem := class("incident", fieldA), class("problem", retypedA)
		m := &Message{Values: row("id", "7")}
		if a, b := incident.EncodeKey(nil, m, []byte("id")), problem.EncodeKey(nil, m, []byte("id")); !bytes.Equal(a, b) {
			t.Errorf("the keys are %q and %q", a, b)
		}
		if got := decoded(t, incident, registry, problem.Encode(nil, m)); got["a"] != "7" {
			t.Errorf("one class reads the other as %v", got)
		}
	})
}
