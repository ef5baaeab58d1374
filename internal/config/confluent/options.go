package confluent

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nowstream/nowstream/internal/problem"
)

// MaxFileBytes is the size of the largest file that Import reads.
const MaxFileBytes = 1 << 20

// readOptions returns the options that have a value. No error quotes the file, which holds secrets.
func readOptions(file []byte) (map[string]string, error) {
	if len(file) > MaxFileBytes {
		return nil, problem.Usagef("the file is larger than the limit of %d MB", MaxFileBytes>>20).Remedyf("give one connector's configuration")
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, problem.Usagef("the file is not text: %w", err).Remedyf("save it as UTF-8")
	}
	read := readProperties
	if bytes.IndexAny(bytes.TrimSpace(text), "{[/`") == 0 { // JSON, even after a comment or a code fence
		read = readJSON
	}
	written, err := read(text)
	if err != nil {
		return nil, err
	}
	options := map[string]string{}
	for key, value := range written {
		value = strings.TrimSpace(value)
		if value != "" {
			options[strings.ToLower(strings.TrimSpace(key))] = value
		}
	}
	return options, nil
}

func readProperties(text []byte) (map[string]string, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library takes only a bare line feed after a backslash for a continued line.
	parsed, err := loader.LoadBytes(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")))
	if err != nil {
		return nil, problem.Usagef("the file is neither JSON nor Java properties").Remedyf(`write key=value on each line, and double each \ in a value`)
	}
	return parsed.Map(), nil
}

// readJSON takes a flat object, or one under "config" as Connect's API has it.
func readJSON(text []byte) (map[string]string, error) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(text, &object); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
			return nil, problem.Usagef("line %d is not valid JSON", line).Remedyf("look for a comment, a missing quote, or a comma too many or too few")
		}
		return nil, problem.Usagef("the JSON is not an object of options").Remedyf("give one connector's configuration, as GET /connectors/NAME returns it")
	}
	options := map[string]string{}
	for key, raw := range object {
		var value string
		var list []string
		switch {
		case json.Unmarshal(raw, &value) == nil:
		case json.Unmarshal(raw, &list) == nil:
			value = strings.Join(list, ",")
		default:
			value = string(raw) // a number or a boolean
		}
		options[key] = value
	}
	wrapped, ok := object["config"]
	if !ok {
		return options, nil
	}
	inner, err := readJSON(wrapped)
	if err == nil && inner["name"] == "" {
		inner["name"] = options["name"]
	}
	return inner, err
}
