package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/config/starter"
	"github.com/nowstream/nowstream/internal/problem"
)

func (a *app) initCommand() *cobra.Command {
	var options starter.Options
	var consumers strings.Builder
	var names []string
	for _, consumer := range starter.Consumers {
		fmt.Fprintf(&consumers, "\n  %-15s%s", consumer.Name, consumer.Title)
		names = append(names, consumer.Name)
	}
	cmd := &cobra.Command{
		Use:   "init TABLE...",
		Short: "Write a first configuration",
		Long: `Write a short, commented configuration for some tables and the program that will read them.
It goes to nowstream.yaml, or to the file that --config names; - is standard output.
It never overwrites a file, and asks no server.

Consumers:` + consumers.String(),
		Example: "  nowstream init incident sys_user --instance acme --username kafka --brokers localhost:9092 --consumer jdbc",
		RunE: func(_ *cobra.Command, tables []string) error {
			options.Tables = tables
			text, err := starter.Write(options)
			if err != nil {
				return err
			}
			path := cmp.Or(a.configPath, "nowstream.yaml")
			if path == "-" {
				return a.print(text)
			}
			if err := createFile(path, text); err != nil {
				return err
			}
			a.notef("Wrote %s. Fill in what it leaves open, set SERVICENOW_PASSWORD, and go on with:", path)
			a.notef("  nowstream check -c %s", path)
			a.notef("  nowstream run -c %s", path)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Consumer, "consumer", names[0], "the `NAME` of the program that will read the topics")
	flags.StringVar(&options.Instance, "instance", "", "the instance's `NAME` or address")
	flags.StringVar(&options.Username, "username", "", "the `USER` that reads the instance")
	flags.StringVar(&options.Brokers, "brokers", "", "Kafka's `HOST:PORT`, with commas between several")
	flags.StringVar(&options.Registry, "registry", "", "the schema registry's `URL`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("consumer", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func createFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return problem.Usagef("%s exists already", path).Remedyf("name another file with --config, or print the settings with --config -")
	} else if err != nil {
		return problem.Usagef("%w", err).Remedyf("name a file in a folder that you can write to with --config")
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
