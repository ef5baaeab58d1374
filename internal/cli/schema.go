package cli

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/schema"
)

func (a *app) schemaCommand() *cobra.Command {
	var versions, key bool
	var class, with string
	cmd := &cobra.Command{
		Use:   "schema STREAM",
		Short: "Show a stream's schema",
		Long: `Show the schema that the dictionary gives a stream now. Nothing is registered.

A JSON Schema or Protobuf schema continues the versions that the registry has.
With children, each class has a schema of its own.
For the format json, which has no schema, this shows Avro's.`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withPlan(cmd.Context(), args[0], func(instance *plan.Instance, p *plan.Plan) error {
				p, err := planOfClass(cmd.Context(), p, class)
				if err != nil {
					return err
				}
				serde, err := serdeOf(p, key)
				if with != "" && !key { // a related record has its row's key
					serde, err = relatedSerde(cmd.Context(), instance, p, strings.ToLower(with))
				}
				switch {
				case err != nil:
					return err
				case versions:
					return a.showVersions(cmd.Context(), instance.Registry, serde.Subject())
				}
				return a.showSchema(cmd.Context(), instance.Registry, serde)
			})
		},
	}
	cmd.Flags().BoolVar(&versions, "versions", false, "show how the registered schema has changed instead")
	cmd.Flags().BoolVar(&key, "key", false, "show the schema of the key, and not of the value")
	cmd.Flags().StringVar(&class, "class", "", "with children, show the schema of the rows of this `TABLE`")
	cmd.Flags().StringVar(&with, "with", "", "show the schema of this `KIND` of related record: journal or changes")
	cmd.MarkFlagsMutuallyExclusive("class", "with")
	return a.reporting(cmd)
}

func relatedSerde(ctx context.Context, instance *plan.Instance, p *plan.Plan, kind string) (*schema.Serde, error) {
	if kind != config.WithJournal && kind != config.WithChanges {
		return nil, problem.Usagef("--with %s has no schema", problem.Quote(kind)).Remedyf("use journal or changes")
	}
	settings := p.Stream
	settings.KeyPrefix = config.PrefixNone // the value's schema does not depend on it
	if p.Format.Schema() == "" {
		settings.Format = config.Avro
	}
	records, err := related.NewPlan(ctx, related.Spec{Instance: instance, Settings: settings, Parent: p, Kind: kind})
	if err != nil {
		return nil, err
	}
	return records.Serde(), nil
}

func planOfClass(ctx context.Context, p *plan.Plan, class string) (*plan.Plan, error) {
	class = strings.ToLower(class)
	switch {
	case class == "" || class == p.Table.Name:
		return p, nil
	case !slices.Contains(p.Table.Descendants, class):
		return nil, problem.Usagef("%s does not extend %s", problem.Quote(class), p.Table.Name).Remedyf("list its classes with `nowstream preview %s`", p.Table.Name)
	case !p.ShowsChildren():
		return nil, problem.Usagef("stream %s publishes every class with the columns of %s", p.Stream.Name, p.Table.Name).Remedyf("leave out --class, or set children: true")
	}
	return p.Class(ctx, class)
}

// serdeOf gives a stream whose format has no schema the one that it would have in Avro.
func serdeOf(p *plan.Plan, key bool) (serde *schema.Serde, err error) {
	serde = p.Format.Serde
	if serde.Schema() == "" {
		asAvro := p.Stream
		asAvro.Format = config.Avro
		serde, err = schema.NewSerde(schema.Spec{Stream: asAvro, Topic: p.Topic, BaseTable: p.BaseTable, Fields: p.Format.Fields()})
	}
	switch {
	case err != nil || !key:
		return serde, err
	case serde.KeySerde() == nil:
		return nil, problem.Usagef("the keys of stream %s are text, which has no schema", p.Stream.Name).Remedyf("leave out --key, or set key_format: record")
	}
	return serde.KeySerde(), nil
}

// showSchema prints a Protobuf schema as its text, and with --json as a string.
func (a *app) showSchema(ctx context.Context, registry *schema.Registry, serde *schema.Serde) error {
	text, err := serde.NextSchema(ctx, registry)
	if err != nil {
		return err
	}
	if document := json.RawMessage(text); json.Valid(document) {
		return a.report(document, func(w io.Writer) error { return writeJSON(w, document) })
	}
	return a.report(text, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

func (a *app) showVersions(ctx context.Context, registry *schema.Registry, subject string) error {
	if registry == nil {
		return problem.Usagef("--versions needs a schema registry").Remedyf("set SCHEMA_REGISTRY_URL, or schema_registry.url in the file")
	}
	versions, err := registry.Versions(ctx, subject)
	if err != nil {
		return err
	}
	if len(versions) == 0 {
		a.notef("note: nothing is registered under the subject %s; a stream with format: avro, json_schema or protobuf does that with its first row", subject)
	}
	return a.report(append([]schema.Version{}, versions...), func(w io.Writer) error {
		t := table{{"VERSION", "ID", "CHANGES"}}
		for _, v := range versions {
			number, id := strconv.Itoa(v.Version), strconv.Itoa(v.ID)
			if len(v.Changes) == 0 {
				t.add(number, id, "-")
			}
			for _, change := range v.Changes {
				t.add(number, id, change)
				number, id = "", ""
			}
		}
		return t.write(w)
	})
}
