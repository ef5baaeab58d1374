// Package starter writes a first configuration, for `nowstream init`.
package starter

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// Options say what to configure. A server that is not named is left to the environment.
type Options struct {
	Tables                                []string
	Consumer                              string
	Instance, Username, Brokers, Registry string
}

// placeholderRegistry cannot resolve. A format with a schema does not load without some address.
const placeholderRegistry = "https://schema-registry.invalid"

// Write returns a commented configuration that is known to load.
func Write(o Options) (string, error) {
	consumer, err := consumerNamed(o.Consumer)
	if err != nil {
		return "", err
	}
	tables := strings.FieldsFunc(strings.ToLower(strings.Join(o.Tables, ",")), func(r rune) bool { return r == ',' })
	if strings.TrimSpace(strings.Join(tables, "")) == "" {
		return "", problem.Usagef("no table is named").Remedyf("name one or more, as in `nowstream init incident sys_user`")
	}

	var text strings.Builder
	linef := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	// A setting with no value is shown as a comment, so that a placeholder is never taken for a server.
	setting := func(key, value, example, variable string) {
		if value == "" {
			linef("  # %s: %s # or set %s", key, example, variable)
		} else {
			linef("  %s: %s", key, scalar(value))
		}
	}
	linef("# Settings for %s.", consumer.Title)
	for _, line := range consumer.advice {
		linef("# %s", line)
	}
	if consumer.example != "" {
		linef("# examples/consumers/%s, in nowstream's repository, shows how.", consumer.example)
	}
	linef("\nservicenow:")
	setting("url", o.Instance, "https://acme.service-now.com", "SERVICENOW_URL")
	setting("username", o.Username, "kafka", "SERVICENOW_USERNAME")
	linef("  # The password comes from SERVICENOW_PASSWORD, or from the file that SERVICENOW_PASSWORD_FILE names.")
	linef("\nkafka:")
	setting("brokers", o.Brokers, "localhost:9092", "KAFKA_BROKERS")
	if o.Registry != "" || consumer.needsRegistry {
		linef("\nschema_registry:")
		if o.Registry == "" {
			linef("  # Replace this address, or set SCHEMA_REGISTRY_URL.")
		}
		linef("  url: %s", scalar(cmp.Or(o.Registry, placeholderRegistry)))
	}
	if len(consumer.defaults) > 0 {
		linef("\ndefaults:\n  %s", strings.Join(consumer.defaults, "\n  "))
	}
	linef("\n# Each table goes to the topic servicenow.<table>: first every row, then each change and delete.\nstreams:")
	for i, table := range tables {
		if slices.Contains(tables[:i], table) {
			continue
		}
		linef("  - table: %s", scalar(strings.TrimSpace(table)))
		if i == 0 {
			linef("    # filter: sys_created_on>=2026-01-01 # as copied from a list's breadcrumb")
			linef("    # exclude_fields: [sys_created_by] # or list the ones to keep under fields")
		}
	}
	return text.String(), loads(text.String())
}

// loads reports mistakes without the lines of a file that nobody has seen.
func loads(text string) error {
	_, err := config.Parse([]byte(text), nil)
	problems := problem.List(err)
	for i, p := range problems {
		if setting, ok := errors.AsType[*config.SettingError](p); ok {
			problems[i] = setting.Err
		}
	}
	return errors.Join(problems...)
}

// scalar writes a value on one line, quoted where YAML would read it as something else.
func scalar(value string) string {
	node := yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(value, "?")}
	if strings.ContainsAny(value, "\n\r\u0085\u2028\u2029") {
		node.Style = yaml.DoubleQuotedStyle
	}
	text, _ := yaml.Marshal(&node) // any valid text can be written
	return strings.TrimSuffix(string(text), "\n")
}

func consumerNamed(name string) (Consumer, error) {
	var names []string
	for _, consumer := range Consumers {
		if name == "" || strings.EqualFold(name, consumer.Name) {
			return consumer, nil
		}
		names = append(names, consumer.Name)
	}
	return Consumer{}, problem.Usagef("there is no recipe for the consumer %s", problem.Quote(name)).Remedyf("use one of %s", strings.Join(names, ", "))
}
