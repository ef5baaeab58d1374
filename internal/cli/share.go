package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/status"
)

// shareFlags holds the flags of the share command. Only those that are given override a named share's settings.
type shareFlags struct {
	*pflag.FlagSet
	overrides        map[string]func(*config.Share)
	start            string
	inputs           []string
	restart, history bool
}

// override declares a flag that replaces one setting.
func override[T any](f *shareFlags, declare func(string, T, string) *T, name string, setting func(*config.Share) *T, usage string) {
	var unset T
	given := declare(name, unset, usage)
	f.overrides[name] = func(s *config.Share) { *setting(s) = *given }
}

func newShareFlags(set *pflag.FlagSet) *shareFlags {
	type settings = config.Share
	f := &shareFlags{FlagSet: set, overrides: map[string]func(*settings){}}
	f.SortFlags = false
	override(f, f.String, "filter", func(s *settings) *string { return &s.Filter }, "export the rows that match this encoded `QUERY`")
	override(f, f.StringArray, "ids", func(s *settings) *[]string { return &s.IDs }, "export these `IDS`: a comma list, or @FILE with one a line or a sys_id column")
	f.StringVar(&f.start, "start", "", "leave out rows last changed before this `TIME`")
	override(f, f.Bool, "since-last", func(s *settings) *bool { return &s.SinceLast }, "export only what changed since the last complete run")
	override(f, f.Int, "limit", func(s *settings) *int { return &s.Limit }, "export at most `N` rows")
	override(f, f.String, "order-by", func(s *settings) *string { return &s.OrderBy }, "export in the order of this `COLUMN`; -COLUMN descends")
	override(f, f.StringSlice, "fields", func(s *settings) *[]string { return &s.Fields }, "publish only these `COLUMNS`")
	override(f, f.StringSlice, "exclude-fields", func(s *settings) *[]string { return &s.ExcludeFields }, "leave out these `COLUMNS`")
	override(f, f.Bool, "children", func(s *settings) *bool { return &s.Children }, "publish the rows of child tables with their own columns")
	override(f, f.Bool, "variables", func(s *settings) *bool { return &s.Variables }, "add each row's catalog answers, as the map variables")
	override(f, f.Bool, "archive", func(s *settings) *bool { return &s.Archive }, "add the archived rows, as rows of the live table")
	override(f, f.StringSlice, "with", func(s *settings) *[]string { return &s.With }, "add these `KINDS`: journal, changes, audit, history, attachments, schema")
	override(f, f.StringSlice, "related", func(s *settings) *[]string { return &s.Related }, "add the records whose `TABLE.FIELD` refers to the rows")
	override(f, f.String, "as", func(s *settings) *string { return &s.As }, "read under the login of this `PROFILE`")
	f.StringArrayVar(&f.inputs, "input", nil, "give an endpoint's input, as `NAME=VALUE`")
	override(f, f.StringSlice, "topic", func(s *settings) *[]string { return &s.Topics }, "publish to this `TOPIC`; several divide the rows (default servicenow.share.NAME)")
	override(f, f.String, "format", func(s *settings) *string { return &s.Format }, "encode values in this `FORMAT`: json, connect_json, avro, json_schema or protobuf")
	override(f, f.String, "key-field", func(s *settings) *string { return &s.KeyField }, "key messages by this `FIELD`")
	override(f, f.Int, "jobs", func(s *settings) *int { return &s.Jobs }, "read `N` ranges at once, up to 16 (default max_connections)")
	override(f, f.Int, "page-size", func(s *settings) *int { return &s.PageSize }, "ask for at most `N` rows at once")
	override(f, f.Bool, "confirm", func(s *settings) *bool { return &s.Confirm }, "read the topic back, and share what is missing again")
	override(f, f.String, "name", func(s *settings) *string { return &s.Name }, "keep the cursor and the history under this `NAME`")
	f.BoolVar(&f.restart, "restart", false, "abandon an unfinished run instead of resuming it")
	f.BoolVar(&f.history, "history", false, "list the past runs, and export nothing")
	return f
}

func (f *shareFlags) apply(s *config.Share) (share.Options, error) {
	var errs []error
	f.Visit(func(flag *pflag.Flag) {
		if set := f.overrides[flag.Name]; set != nil {
			set(s)
		}
		if f.history && !slices.Contains([]string{"history", "name", "json", "config"}, flag.Name) {
			errs = append(errs, problem.Usagef("--history exports nothing, so it cannot go with --%s", flag.Name).Remedyf("remove one of them"))
		}
	})
	if len(s.Topics) == 1 {
		s.Topic, s.Topics = s.Topics[0], nil
	}
	if f.Changed("limit") && s.Limit == 0 {
		errs = append(errs, problem.Usagef("--limit is 0").Remedyf("use 1 or more, or leave it out to export every row"))
	}
	if f.Changed("start") {
		errs = append(errs, s.Start.UnmarshalText([]byte(f.start)))
	}
	options := share.Options{Restart: f.restart, Inputs: map[string]string{}}
	for _, input := range f.inputs {
		name, value, ok := strings.Cut(input, "=")
		options.Inputs[name] = value
		if !ok {
			errs = append(errs, problem.Usagef("--input %q has no value", input).Remedyf("write NAME=VALUE"))
		}
	}
	return options, errors.Join(errs...)
}

func (a *app) shareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "share NAME-OR-TABLE",
		Short: "Run a bulk export",
		Long: `Export a table, or run a share that the file names. Flags override its settings.

An interrupted share resumes, with no repeat, when the same command is run again.
A finished one exports again.`,
		Example: `  nowstream share incident --filter priority=1 --with journal,attachments --topic incidents.p1
  nowstream share incident --ids @incidents.csv
  nowstream share nightly --history --config nowstream.yaml`,
		Args: arguments,
	}
	flags := newShareFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		needs := []config.Need{config.NeedKafka}
		if !flags.history {
			needs = append(needs, config.NeedInstance)
		}
		cfg, err := a.load(needs...)
		if err != nil {
			return err
		}
		settings := cfg.Share(args[0])
		options, err := flags.apply(&settings)
		if err != nil {
			return err
		}
		if flags.history {
			return a.shareHistory(cmd.Context(), cfg, settings.Name)
		}
		return a.share(cmd.Context(), cfg, settings, options)
	}
	return a.reporting(cmd)
}

func (a *app) share(ctx context.Context, cfg *config.Config, settings config.Share, options share.Options) error {
	export, err := share.New(cfg, settings, options)
	if err != nil {
		return err
	}
	log := a.log.With("share", settings.Name)
	env := share.Env{ClientOptions: plan.ClientOptions{Logger: log}, Status: status.NewRecorder(log, cfg.DetailPages, cfg.DetailItems)}
	env.Instance, err = a.instance(cfg)
	if err != nil {
		return err
	}
	defer env.Instance.Close()
	env.Cluster, err = kafka.Connect(ctx, cfg.Kafka, kafka.Options{Logger: log})
	if err != nil {
		return err
	}
	defer env.Cluster.Close()
	env.OffsetStore, err = cursor.Open(ctx, env.Cluster, cfg.Name)
	if err != nil {
		return err
	}

	stopBar := a.stderr.watchProgress(settings.Name, func() status.Progress {
		if progress := env.Status.Status(time.Now()).Backfill; progress != nil {
			return *progress
		}
		return status.Progress{}
	})
	summary, err := export.Run(ctx, env)
	stopBar()
	if summary == nil {
		return err
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if summary.Outcome == share.Unfinished {
		a.notef("The share is unfinished. The same command resumes it.")
	}
	return errors.Join(err, a.report(summary, func(w io.Writer) error { return writeShareSummary(w, summary) }))
}

func writeShareSummary(w io.Writer, s *share.Summary) error {
	noun := "rows"
	if s.Table == "" {
		noun = "items"
	}
	t := table{{"share", fmt.Sprintf("%s, run %d: %s", s.Share, s.Number, s.Outcome)}, {noun, count(s.Rows) + " to " + strings.Join(s.Topics, ", ")}}
	for _, kind := range slices.Sorted(maps.Keys(s.Related)) {
		t.add(kind, count(s.Related[kind])+" to "+share.RelatedTopic(s.Topics, kind))
	}
	if !s.Since.IsZero() {
		t.add("since", s.Since.Format(time.RFC3339))
	}
	for _, line := range []struct {
		label string
		n     int64
	}{
		{"unchanged", s.Unchanged}, {"skipped", s.Skipped}, {"skipped pages", int64(s.SkippedPages)}, {"withheld", s.Withheld},
		{"dead letters", s.DeadLetters}, {"checks", int64(s.Checks)}, {"shared again", s.Reshared}, {"resumes", int64(s.Resumes)},
	} {
		if line.n > 0 {
			t.add(line.label, count(line.n))
		}
	}
	t.add("size", humanize.Bytes(uint64(s.Bytes)))
	t.add("took", took(s.Run))
	for _, id := range s.NotFoundIDs {
		t.add("not found", id)
	}
	return t.write(w)
}

func took(run share.Run) string {
	if run.Ended.IsZero() {
		return "-"
	}
	return max(0, run.Ended.Sub(run.Began)).String()
}

func (a *app) shareHistory(ctx context.Context, cfg *config.Config, name string) error {
	cluster, err := kafka.Connect(ctx, cfg.Kafka, kafka.Options{Logger: a.log})
	if err != nil {
		return err
	}
	defer cluster.Close()
	runs := []share.Run{}
	store, err := cursor.Inspect(ctx, cluster, cfg.Name)
	if err == nil {
		runs, err = share.History(store, name)
	}
	if err != nil && !errors.Is(err, kafka.ErrNoState) {
		return err
	}
	if len(runs) == 0 {
		a.notef("Share %s has never run.", name)
	}
	return a.report(runs, func(w io.Writer) error {
		t := table{{"RUN", "BEGAN", "TOOK", "OUTCOME", "ROWS", "RELATED", "DEAD LETTERS", "STARTED BY"}}
		for _, run := range runs {
			starter, related := "command", int64(0)
			if !run.Slot.IsZero() {
				starter = "schedule"
			}
			for _, n := range run.Related {
				related += n
			}
			t.add(strconv.Itoa(run.Number), run.Began.Format(time.RFC3339), took(run), run.Outcome, count(run.Rows), count(related), count(run.DeadLetters), starter)
		}
		return t.write(w)
	})
}
