// Package confluent turns the configuration of Confluent's ServiceNow Source connector, V1 or V2, into ours.
package confluent

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// settings is what the result holds. It has no field for a secret.
type settings struct {
	Name       string   `yaml:"name,omitempty"`
	ServiceNow instance `yaml:"servicenow,omitempty"`
	Kafka      cluster  `yaml:"kafka,omitempty"`
	Registry   registry `yaml:"schema_registry,omitempty"`
	Defaults   defaults `yaml:"defaults"`
	Streams    []stream `yaml:"streams"`
}

// importer moves options into settings. What it leaves in options has no equivalent.
type importer struct {
	options  map[string]string
	out      settings
	todo     []string // what the user must do before the first run
	changes  []string // what consumers will see change
	problems []error
}

const maxNameLength = 100

var notInName = regexp.MustCompile(`[^a-zA-Z0-9._-]+`)

// Import reads a connector's configuration as JSON or properties, and returns ours as YAML, without any secret.
// The notes say what is left to do, what has no equivalent and what consumers will see change.
func Import(file []byte) (yaml []byte, notes []string, err error) {
	options, err := readOptions(file)
	if err != nil {
		return nil, nil, err
	}
	im := importer{options: options}
	if class := im.take("connector.class"); class != "" && !strings.Contains(strings.ToLower(class), "servicenowsource") {
		return nil, nil, problem.Usagef("connector.class is %.100q", class).Remedyf("give the configuration of a ServiceNow Source connector, V1 or V2")
	}
	im.importName()
	im.importInstance()
	im.importCluster()
	im.importFormat()
	im.importTables()
	im.importTransforms()
	if len(im.problems) > 0 {
		return nil, nil, errors.Join(im.problems...)
	}
	yaml, err = im.out.render()
	if err != nil {
		return nil, nil, err
	}
	return yaml, slices.Concat(labelled("To do", im.todo), labelled("No equivalent", im.leftOver()), labelled("Consumers", im.changes)), nil
}

func (im *importer) importName() {
	old := im.take("name")
	name := notInName.ReplaceAllString(old, "-")
	im.out.Name = strings.Trim(name[:min(len(name), maxNameLength)], "._-")
	if im.out.Name != old {
		im.todof("check name, which lost what a topic's name cannot hold; it names the state topics, so settle it before the first run")
	}
}

func labelled(label string, notes []string) []string {
	var all []string
	for _, note := range notes {
		note = label + ": " + note
		if !slices.Contains(all, note) {
			all = append(all, note)
		}
	}
	return all
}

// render returns YAML that is known to load.
func (s settings) render() ([]byte, error) {
	text := bytes.NewBufferString("# Imported from a Confluent ServiceNow Source connector, without its secrets.\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(s), encoder.Close()); err != nil {
		return nil, err
	}
	_, err := config.Parse(text.Bytes(), nil)
	problems := problem.List(err)
	for i, p := range problems {
		if setting, ok := errors.AsType[*config.SettingError](p); ok {
			problems[i] = fmt.Errorf("once imported, %w", setting.Err) // without the line of a file that nobody sees
		}
	}
	return text.Bytes(), errors.Join(problems...)
}

// drop removes options and reports whether there were any.
func (im *importer) drop(keys ...string) bool {
	before := len(im.options)
	for _, key := range keys {
		delete(im.options, key)
	}
	return len(im.options) < before
}

// take removes the spellings of an option and returns the first value.
func (im *importer) take(keys ...string) string {
	defer im.drop(keys...)
	for _, key := range keys {
		value := im.options[key]
		if strings.Contains(value, "${") {
			im.todof("%s comes from a config provider, so it was left out; write its value into the result", key)
		} else if value != "" {
			return value
		}
	}
	return ""
}

// number takes an option that is a whole number.
func (im *importer) number(key string) (n int, given bool) {
	text := im.take(key)
	if text == "" {
		return 0, false
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		im.problems = append(im.problems, problem.Usagef("%s is %.40q, not a whole number", key, text).Remedyf("write digits only"))
		return 0, false
	}
	return n, true
}

func (im *importer) list(keys ...string) []string {
	return strings.FieldsFunc(im.take(keys...), func(r rune) bool { return r == ',' || r == ' ' })
}

func (im *importer) todof(format string, args ...any) {
	im.todo = append(im.todo, fmt.Sprintf(format, args...))
}

func (im *importer) changef(format string, args ...any) {
	im.changes = append(im.changes, fmt.Sprintf(format, args...))
}
