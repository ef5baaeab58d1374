package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// jsonSchema is checked under Confluent's strict policy, for types, properties, items and oneOf. Other keywords are not compared.
type jsonSchema struct {
	*jsonschema.Schema
	text string
}

func parseJSONSchema(text string) (parsedSchema, error) {
	const name = "mem:///schema.json"
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // by default, a $ref opens a file
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(name)
	sorted, _ := json.Marshal(document)
	return jsonSchema{compiled, string(sorted)}, err
}

func (s jsonSchema) normalized() string { return s.text }

func (s jsonSchema) canRead(writer parsedSchema) error {
	old, ok := writer.(jsonSchema)
	if !ok {
		return errOtherType
	}
	return accepts(s.Schema, old.Schema)
}

// accepts fails unless the reader allows all that the writer did.
func accepts(reader, writer *jsonschema.Schema) error {
	for _, branch := range writer.OneOf {
		if err := accepts(reader, branch); err != nil {
			return err
		}
	}
	if len(writer.OneOf) > 0 {
		return nil
	}
	var refusals []error
	for _, branch := range reader.OneOf {
		err := accepts(branch, writer)
		if err == nil {
			return nil
		}
		refusals = append(refusals, err)
	}
	if refusals != nil {
		return errors.Join(refusals...)
	}
	if err := acceptsTypes(reader, writer); err != nil {
		return err
	}
	readItems, _ := reader.Items.(*jsonschema.Schema)
	writtenItems, _ := writer.Items.(*jsonschema.Schema)
	if readItems != nil && writtenItems != nil {
		return accepts(readItems, writtenItems)
	}
	return acceptsProperties(reader, writer)
}

func acceptsTypes(reader, writer *jsonschema.Schema) error {
	if reader.Types == nil {
		return nil
	}
	if writer.Types == nil {
		return errors.New("a type was added")
	}
	allowed := reader.Types.ToStrings()
	for _, written := range writer.Types.ToStrings() {
		if !slices.Contains(allowed, written) && (written != "integer" || !slices.Contains(allowed, "number")) {
			return fmt.Errorf("the type %s is no longer allowed", written)
		}
	}
	return nil
}

func acceptsProperties(reader, writer *jsonschema.Schema) error {
	isClosed := func(s *jsonschema.Schema) bool { return s.AdditionalProperties == false }
	if isClosed(reader) && !isClosed(writer) {
		return errors.New("an open schema was closed")
	}
	for _, name := range slices.Sorted(maps.Keys(writer.Properties)) {
		if property := reader.Properties[name]; property != nil {
			if err := accepts(property, writer.Properties[name]); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		} else if isClosed(reader) {
			return fmt.Errorf("%s was removed from a closed schema", name)
		}
	}
	for name, property := range reader.Properties {
		if writer.Properties[name] == nil && !isClosed(writer) && accepts(property, &jsonschema.Schema{}) != nil {
			return fmt.Errorf("%s was added to an open schema", name)
		}
	}
	for _, name := range reader.Required {
		hasDefault := reader.Properties[name] != nil && reader.Properties[name].Default != nil
		if !slices.Contains(writer.Required, name) && !hasDefault {
			return fmt.Errorf("%s is now required, and has no default", name)
		}
	}
	return nil
}
