package cli

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/config/confluent"
	"github.com/nowstream/nowstream/internal/problem"
)

type imported struct {
	YAML  string   `json:"yaml"`
	Notes []string `json:"notes"`
}

func (a *app) importCommand() *cobra.Command {
	return parent("import", "Turn another connector's configuration into ours", a.reporting(&cobra.Command{
		Use:   "confluent FILE",
		Short: "Import a Confluent ServiceNow Source configuration",
		Long: `Turn the configuration of Confluent's ServiceNow Source connector, V1 or V2, as JSON or properties,
into YAML on standard output. No secret is copied. Notes on standard error say what is left to do,
what has no equivalent and what consumers will see change. A FILE of - is standard input.`,
		Example: "  nowstream import confluent connector.json > nowstream.yaml",
		Args:    arguments,
		RunE: func(_ *cobra.Command, args []string) error {
			// One byte too many is enough for Import to refuse the file.
			text, err := readAtMost(args[0], confluent.MaxFileBytes+1)
			if err != nil {
				return problem.Usagef("%w", err).Remedyf("name the file that holds the connector's configuration")
			}
			yaml, notes, err := confluent.Import(text)
			if err != nil {
				return err
			}
			if a.json {
				return a.report(imported{string(yaml), append([]string{}, notes...)}, nil)
			}
			if _, err := a.stdout.Write(yaml); err != nil {
				return err
			}
			for _, note := range notes {
				a.notef("%s", note)
			}
			return nil
		},
	}))
}

func readAtMost(path string, limit int64) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(io.LimitReader(os.Stdin, limit))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, limit))
}
