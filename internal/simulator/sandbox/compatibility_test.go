package sandbox_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

func jsonObject(closed bool, properties, rest string) sr.Schema {
	return sr.Schema{Type: sr.TypeJSON, Schema: fmt.Sprintf(`{"type":"object","additionalProperties":%t,"properties":{%s}%s}`, !closed, properties, rest)}
}

func proto3(body string) sr.Schema {
	return sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; package p; import "google/protobuf/wrappers.proto"; ` + body}
}

func proto2(body string) sr.Schema {
	return sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto2"; ` + body}
}

func TestRegistryAppliesTheRulesOfEachSchemaType(t *testing.T) {
	registry := must(sandbox.NewRegistry(sandbox.RegistryOptions{}))
	defer registry.Close()
	client := must(sr.NewClient(sr.URLs(registry.URL())))
	const (
		allowed, refused, invalid = http.StatusOK, http.StatusConflict, http.StatusUnprocessableEntity
		open, closed              = false, true
		a, b                      = `"a":{"type":"string"}`, `,"b":{"type":"integer"}`
	)
	nullable := func(inner string) sr.Schema {
		return jsonObject(closed, `"n":{"oneOf":[{"type":"null"},`+inner+`]}`, "")
	}
	message := func(fields string) sr.Schema { return proto3("message M {" + fields + "}") }
	for name, c := range map[string]struct {
		first, second sr.Schema
		want          int
	}{
		"another type": {record(""), message(""), refused},

		"json invalid":            {jsonObject(open, a, ""), jsonObject(open, `"a":{"type":"text"}`, ""), invalid},
		"open gains":              {jsonObject(open, a, ""), jsonObject(open, a+b, ""), refused},
		"open gains anything":     {jsonObject(open, a, ""), jsonObject(open, a+`,"b":{}`, ""), allowed},
		"open loses":              {jsonObject(open, a+b, ""), jsonObject(open, a, ""), allowed},
		"open closes":             {jsonObject(open, a, ""), jsonObject(closed, a, ""), refused},
		"closed gains":            {jsonObject(closed, a, ""), jsonObject(closed, a+b, ""), allowed},
		"closed loses":            {jsonObject(closed, a+b, ""), jsonObject(closed, a, ""), refused},
		"closed opens":            {jsonObject(closed, a, ""), jsonObject(open, a, ""), allowed},
		"required":                {jsonObject(closed, a, ""), jsonObject(closed, a+b, `,"required":["b"]`), refused},
		"required with a default": {jsonObject(closed, a, ""), jsonObject(closed, a+`,"b":{"type":"integer","default":1}`, `,"required":["b"]`), allowed},
		"json retyped":            {nullable(`{"type":"string"}`), nullable(`{"type":"integer"}`), refused},
		"json widened":            {nullable(`{"type":"integer"}`), nullable(`{"type":"number"}`), allowed},
		"nested loses":            {nullable(jsonObject(closed, a+b, "").Schema), nullable(jsonObject(closed, a, "").Schema), refused},

		"protobuf invalid":    {message(""), message("string a = 1; string b = 1;"), invalid},
		"forbidden number":    {message(""), message("string a = 19000;"), invalid},
		"reserved number":     {message(""), message("reserved 1; string a = 1;"), invalid},
		"added and removed":   {message("string a = 1;"), message("int64 b = 2;"), allowed},
		"renumbered silently": {message("string a = 1; string b = 2;"), message("string b = 1;"), allowed},
		"within a group":      {message("int32 a = 1;"), message("bool a = 1;"), allowed},
		"float to double":     {message("float a = 1;"), message("double a = 1;"), refused},
		"another wrapper":     {message("google.protobuf.StringValue a = 1;"), message("google.protobuf.Int64Value a = 1;"), refused},
		"map removed":         {message("map<string, string> a = 1;"), message(""), allowed},
		"message removed":     {proto3("message M {} message N {}"), message(""), refused},
		"package changed":     {proto2("package a; message M {}"), proto2("package b; message M {}"), refused},
		"required added":      {proto2("message M {}"), proto2("message M { required string a = 1; }"), refused},
		"required removed":    {proto2("message M { required string a = 1; }"), proto2("message M {}"), refused},
		"out of a oneof":      {message("oneof o { string a = 1; string b = 2; }"), message("oneof o { string a = 1; }"), refused},
		"into a oneof":        {message("oneof o { string a = 1; } string b = 2;"), message("oneof o { string a = 1; string b = 2; }"), refused},
	} {
		must(client.CreateSchema(t.Context(), name, c.first))
		if _, err := client.CreateSchema(t.Context(), name, c.second); statusOf(err) != c.want {
			t.Errorf("%s: got %v, want status %d", name, err, c.want)
		}
	}
}

func TestRegistryGivesProtobufAsADescriptor(t *testing.T) {
	registry := must(sandbox.NewRegistry(sandbox.RegistryOptions{}))
	defer registry.Close()
	stored := must(must(sr.NewClient(sr.URLs(registry.URL()))).CreateSchema(t.Context(), "s", proto3("message M { string a = 7; }")))
	answer := httptest.NewRecorder()
	registry.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, fmt.Sprintf("/schemas/ids/%d?format=serialized", stored.ID), nil))
	var reply sr.Schema
	if err := json.Unmarshal(answer.Body.Bytes(), &reply); err != nil || reply.Type != sr.TypeProtobuf {
		t.Fatalf("%s: %v", answer.Body, err)
	}
	var file descriptorpb.FileDescriptorProto
	if err := proto.Unmarshal(must(base64.StdEncoding.DecodeString(reply.Schema)), &file); err != nil || file.GetMessageType()[0].GetField()[0].GetNumber() != 7 {
		t.Errorf("%v, %v", &file, err)
	}
}
