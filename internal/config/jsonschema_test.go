package config

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

func validator(t *testing.T) func(text []byte) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(JSONSchema()))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("settings.json", document); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("settings.json")
	if err != nil {
		t.Fatal(err)
	}
	return func(text []byte) error {
		var value any
		if err := yaml.Unmarshal(text, &value); err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(value)
	}
}

func TestExamplesLoadAndMatchTheSchema(t *testing.T) {
	validate := validator(t)
	paths, _ := filepath.Glob("../../examples/config/*.yaml")
	if len(paths) < 4 {
		t.Fatalf("found only %v", paths)
	}
	for _, path := range paths {
		if c := mustParse(t, string(readFile(t, path)), nil); len(c.Streams)+len(c.Shares) == 0 {
			t.Errorf("%s has nothing to run", path)
		}
		if err := validate(readFile(t, path)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	validate := validator(t)
	for text, valid := range map[string]bool{
		"": true, "listen: off": true, "defaults: {format: , reconcile_interval: off, lookback: 1h30m, fields: 'a,b'}": true,
		"servicenow: {max_requests_per_hour: off, password_file: p}": true, "kafka: {topic_config: {retention.ms: 1000}}": true,
		"title: a": false, "defaults: {table: a}": false, "defaults: {format: xml}": false, "defaults: {lookback: 5}": false,
		"streams: [{name: a}]": false, "streams: [{table: a, page_size: 10001}]": false, "shares: [{table: a, with: [notes]}]": false,
		"defaults: {mask: {a: md5}}": false, "profiles: {a: {url: b}}": false,
	} {
		_, err := Parse([]byte(text), nil)
		equal(t, text+": the loader takes it", err == nil, valid)
		equal(t, text+": the schema takes it", validate([]byte(text)) == nil, valid)
	}
}
