// Package cli is the command line. A command parses its arguments, calls a package and prints.
// Each has a method of app that builds it, listed in root.
package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	exitOK          = 0
	exitFailure     = 1
	exitUsage       = 2
	exitDifferences = 3
)

// errDifferences ends a command that has already printed how the topic and the table differ.
var errDifferences = errors.New("the topic differs from the table")

// Main runs the process's command line and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean end. A second one finds no handler, and ends the process at once.
	context.AfterFunc(ctx, stop)

	a := newApp()
	command, err := a.root().ExecuteContextC(ctx)
	if health, ok := errors.AsType[unhealthy](err); ok {
		return health.exitStatus()
	}
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errDifferences):
		return exitDifferences
	case !a.parsed && !problem.IsUsage(err):
		err = misuse(command, err)
	}
	for _, part := range problem.List(err) {
		a.notef("error: %s", part)
	}
	if problem.IsUsage(err) {
		return exitUsage
	}
	return exitFailure
}

// misuse turns one of cobra's complaints into a usage problem on one line.
func misuse(command *cobra.Command, err error) error {
	if !command.HasParent() {
		_ = command.ParseFlags(os.Args[1:]) // only to find the word that stands where a command should
		if word := command.Flags().Arg(0); word != "" && len(command.SuggestionsFor(word)) > 0 {
			return problem.Usagef("%w", err).Remedyf("did you mean %s?", strings.Join(command.SuggestionsFor(word), " or "))
		}
	}
	return problem.Usagef("%w", err).Remedyf("see `%s --help`", command.CommandPath())
}

// Root returns the tree of commands, for tests and documents that list them.
func Root() *cobra.Command { return newApp().root() }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:     "nowstream",
		Version: thisBuild().String(),
		Short:   "Stream ServiceNow tables to Kafka",
		Long: `nowstream streams ServiceNow tables to Kafka: every row, once, deletes included.

Start with "nowstream demo", which needs no set-up. Settings come from the environment
and from the file that --config names; the environment overrides the file.

Exit status: 0 success, 1 failure, 2 bad usage or configuration, 3 verify found differences,
or "dead-letters retry" left some rows unpublished. "status --check" has its own.`,
		SilenceErrors: true,
		SilenceUsage:  true,
		// misuse makes the suggestions, on one line.
		DisableSuggestions:         true,
		SuggestionsMinimumDistance: 2,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			a.parsed = err == nil
			return err
		},
	}
	root.PersistentFlags().StringVarP(&a.configPath, "config", "c", "", "read settings from this YAML `FILE`")
	cobra.CheckErr(root.MarkPersistentFlagFilename("config", "yaml", "yml"))

	addGroup(root, "Publish:",
		a.demoCommand(), a.initCommand(),
		a.runCommand(), a.shareCommand(),
	)
	addGroup(root, "Look before you publish:", a.checkCommand(), a.discoverCommand(), a.previewCommand(), a.payloadCommand(), a.schemaCommand())
	addGroup(root, "Operate:", a.statusCommand(), a.verifyCommand(), a.resyncCommand(), a.deadLettersCommand(), a.offsetsCommand())
	root.AddCommand(a.importCommand(), a.simulateCommand(), a.versionCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// parent makes a command that only holds others. Left to itself, cobra would take a misspelt one for a success.
func parent(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, RunE: func(_ *cobra.Command, args []string) error {
		var choices []string
		for _, command := range commands {
			choices = append(choices, "`"+command.CommandPath()+"`")
		}
		cause := problem.Usagef("%s needs a command", name)
		if len(args) > 0 {
			cause = problem.Usagef("%s has no command %q", name, args[0])
		}
		return cause.Remedyf("use %s", strings.Join(choices, " or "))
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// arguments accepts what a command's Use line names, where brackets mark the optional arguments.
func arguments(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) > len(names):
		return problem.Usagef("unexpected argument %q", args[len(names)]).Remedyf("use `%s`", cmd.UseLine())
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return problem.Usagef("%s is missing", names[len(args)]).Remedyf("use `%s`", cmd.UseLine())
	}
	return nil
}
