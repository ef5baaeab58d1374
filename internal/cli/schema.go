package cli

import (
	"context"
	"encoding/json"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/schema"
)

func (a *app) schemaCommand() *cobra.Command {
	var versions bool
	cmd := &cobra.Command{
		Use:   "schema STREAM",
		Short: "Show a stream's Avro schema",
		Long:  "Show the Avro schema that the dictionary gives a stream now. Nothing is registered.",
		Args:  arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withPlan(cmd.Context(), args[0], func(instance *plan.Instance, p *plan.Plan) error {
				if versions {
					return a.showVersions(cmd.Context(), instance.Registry, p.Format.Subject())
				}
				shown, err := schemaOf(p)
				if err != nil {
					return err
				}
				text := json.RawMessage(shown)
				return a.report(text, func(w io.Writer) error { return writeJSON(w, text) })
			})
		},
	}
	cmd.Flags().BoolVar(&versions, "versions", false, "show how the registered schema has changed instead")
	return a.reporting(cmd)
}

// schemaOf gives a stream whose format has no schema the one that it would have in Avro.
func schemaOf(p *plan.Plan) (string, error) {
	if text := p.Format.Schema(); text != "" {
		return text, nil
	}
	return schema.Avro(p.Stream.Table, p.Format.Fields())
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
		a.notef("note: nothing is registered under the subject %s; a stream with format: avro does that with its first row", subject)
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
