package share

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

const (
	// Messages that arrive one by one are committed once they reach any of these.
	transactionBytes    = 3 << 20
	transactionMessages = 20000
	maxCommitDelay      = time.Second
)

// run is the work of one process on a run of a share. It holds the cursor, and commits.
type run struct {
	*Share
	Env
	// client reads the rows, under the share's profile if it has one.
	client *servicenow.Client
	topics []string
	writer *producer.Writer
	// recentlyAnswered lists, sorted, the rows whose answers changed too lately for the next since_last run to pass over them.
	recentlyAnswered []string

	// The next transaction: its cursor, its messages, and its other records of state.
	at      position
	out     *producer.Outbox
	note    note
	records []*kgo.Record

	// What has been committed.
	committed Run
	notFound  []string
	past      history
}

// takeOver fences whoever ran the share before, and resumes or replaces its run.
func (r *run) takeOver(ctx context.Context, from source) error {
	name := r.settings.Name
	settings, err := r.runSettings()
	if err != nil {
		return err
	}
	// A start that is going to be refused must not fence a run that is under way.
	if err := r.OffsetStore.Sync(ctx); err != nil {
		return err
	}
	if err := r.load(settings); err != nil {
		return err
	}
	for _, topic := range AllTopics(r.cfg, r.settings) {
		if err := r.ensureTopic(ctx, topic); err != nil {
			return err
		}
	}
	r.writer, err = producer.Open(ctx, r.Cluster, TransactionalID(r.cfg, name))
	if err != nil {
		return err
	}
	if err := r.OffsetStore.ReadToEnd(ctx, r.OffsetStore.Partition(name)); err != nil {
		return err
	}
	if err := r.load(settings); err != nil {
		return err
	}
	r.out = producer.NewOutbox(r.Cluster, r.OffsetStore.DeadLetters, r.cfg.ServiceNow.InstanceID())
	if r.at.Run.Outcome == Unfinished && !r.options.Restart {
		err = r.resume()
	} else {
		err = r.begin(ctx, from, settings)
	}
	if err != nil {
		return err
	}
	r.at.KeyCheck = settings.keyCheck // a run of format 1 has none until it is resumed
	r.at.Run.Worker = r.options.worker
	if r.options.due != nil {
		r.at.Run.Slot = r.at.LastDue
	}
	return r.commit(ctx)
}

// load reads the cursor, and refuses to resume a run that began with other settings.
func (r *run) load(settings runSettings) error {
	name := r.settings.Name
	var err error
	r.at, err = load[position](r.OffsetStore, kindCursor, name)
	if err == nil {
		r.past, err = load[history](r.OffsetStore, kindHistory, name)
	}
	due := true
	if r.options.due != nil {
		r.at.LastDue, due = r.options.due(r.at.scheduleState())
	}
	switch {
	case err != nil && !r.options.Restart:
		return unusable(name, err)
	case !due:
		return errNotDue
	case err != nil:
		r.at, r.past = position{}, history{}
	case r.at.Run.Outcome == Unfinished && !r.options.Restart:
		if changed := settings.changedSince(r.at); len(changed) > 0 {
			return problem.Usagef("run %d of share %s is unfinished, and began with other settings (%s)", r.at.Run.Number, name, strings.Join(changed, ", ")).
				Remedyf("resume it with the settings that it had, abandon it with --restart, or give this export its own --name")
		}
	}
	return nil
}

func (r *run) resume() error {
	r.at.Run.Resumes++
	r.Logger.Info("resuming", "run", r.at.Run.Number, "rows", r.at.Run.Rows)
	noted, err := readNotes(r.OffsetStore, r.settings.Name, r.at.Run.Number, r.at.Notes)
	r.notFound = noted.NotFound
	return err
}

func (r *run) begin(ctx context.Context, from source, settings runSettings) error {
	if r.at.Run.Outcome == Unfinished {
		r.forgetNotes(r.at.Run.Number, r.at.Notes)
		r.closeRun(Abandoned)
	}
	r.at.Settings = settings.digests
	r.at.Run = Run{Number: r.at.Run.Number + 1, Outcome: Unfinished, Began: r.now(), Topics: r.topics}
	return from.begin(ctx)
}

// finish ends a run that has published everything.
func (r *run) finish(ctx context.Context) error {
	if len(r.out.Messages) > 0 || !r.note.isEmpty() {
		if err := r.commit(ctx); err != nil {
			return err
		}
	}
	outcome := Complete
	if r.at.Run.Unconfirmed > 0 {
		outcome = Unconfirmed
	}
	if outcome == Complete && r.isBaseline() {
		r.keepBaseline()
	} else {
		r.forgetNotes(r.at.Run.Number, r.at.Notes)
	}
	r.closeRun(outcome)
	if err := r.commit(ctx); err != nil || outcome == Complete {
		return err
	}
	return problem.Stopf("share %s is not confirmed: %d rows were still missing from the topic at the last of %d checks", r.settings.Name, r.at.Run.Unconfirmed, maxChecks).
		Remedyf("see whether the topic's retention or compaction removes them, and share again")
}

// closeRun moves the run into the history, and leaves in the cursor only what outlasts it.
func (r *run) closeRun(outcome string) {
	r.at.Run.Outcome, r.at.Run.Ended = outcome, r.now()
	r.past.Runs = append([]Run{r.at.Run}, r.past.Runs[:min(len(r.past.Runs), keptRuns-1)]...)
	r.records = append(r.records, r.OffsetStore.Record(kindHistory, r.settings.Name, cursor.Marshal(r.past)))
	r.at = position{Run: r.at.Run, LastDue: r.at.LastDue, Baselines: r.at.Baselines}
}

func (r *run) forgetNotes(run, count int) {
	for number := range count {
		r.records = append(r.records, r.OffsetStore.Record(kindNote, noteName(r.settings.Name, run, number), nil))
	}
}

// commit writes the gathered messages and the cursor that follows them in one transaction.
func (r *run) commit(ctx context.Context) error {
	var state []*kgo.Record
	if !r.note.isEmpty() {
		state = append(state, r.OffsetStore.Record(kindNote, noteName(r.settings.Name, r.at.Run.Number, r.at.Notes), cursor.Marshal(r.note)))
		r.at.Notes++
	}
	run := &r.at.Run
	run.Bytes += r.out.Tally.Bytes
	run.DeadLetters += r.out.Tally.DeadLetters
	run.NotFound += int64(len(r.note.NotFound))
	r.at.Written = time.Now().UTC()
	// For at_least_once, a note is written before the cursor that counts it, and removed after the one that does not.
	state = append(append(state, r.OffsetStore.Record(kindCursor, r.settings.Name, cursor.Marshal(r.at))), r.records...)
	if err := r.writer.Commit(ctx, producer.Batch{Messages: r.out.Messages, Cursor: state}); err != nil {
		return err
	}

	r.committed, r.notFound = *run, append(r.notFound, r.note.NotFound...)
	r.committed.Related = maps.Clone(run.Related)
	r.Status.Commit(&r.out.Tally)
	r.Status.Update(func(s *status.Stream) { s.Backfill = run.Progress() })
	r.out.Release()
	r.out, r.note, r.records = producer.NewOutbox(r.Cluster, r.OffsetStore.DeadLetters, r.cfg.ServiceNow.InstanceID()), note{}, nil
	return nil
}

// commitIfDue is for messages that arrive one by one.
func (r *run) commitIfDue(ctx context.Context) error {
	if time.Since(r.at.Written) < maxCommitDelay && r.out.Tally.Bytes < transactionBytes && len(r.out.Messages) < transactionMessages {
		return nil
	}
	return r.commit(ctx)
}

func (r *run) release() {
	if r.client != r.Instance.Client {
		r.client.Close()
	}
	if r.writer != nil {
		r.writer.Close()
	}
}

// now is the instance's time, to the second, as its timestamps are.
func (r *run) now() time.Time { return r.client.Now().Truncate(time.Second) }

func (r *run) change(version string) producer.Change {
	return producer.Change{Action: config.Insert, Origin: producer.Share, Version: version, At: r.client.Now()}
}

// addDraft adds a row's message, and reports whether there is one.
func (r *run) addDraft(p *plan.Plan, draft *producer.Draft) bool {
	message, err := r.out.Encode(draft, r.change(draft.Version()))
	return r.add(p.Stream, draft.Row.ID(), message, err)
}

// addObject adds the message of a free-form object, and reports whether there is one.
func (r *run) addObject(format *producer.ObjectFormat, stream config.Stream, id string, object []byte) bool {
	message, err := r.out.EncodeObject(format, id, object, r.change(""))
	if message == nil && err == nil {
		r.at.Run.Skipped++
	}
	return r.add(stream, id, message, err)
}

// add adds a message, or the dead letter for its failure. With neither, the row is skipped.
func (r *run) add(stream config.Stream, id string, message *kgo.Record, failure error) bool {
	switch {
	case failure != nil:
		r.out.DeadLetter(stream, id, config.Insert, failure.Error())
	case message == nil:
		r.out.Tally.Note(id, config.Insert, status.Skipped)
	default:
		r.out.Add(id, config.Insert, message)
	}
	return message != nil
}

// jobs is how many requests may be under way at once.
func (r *run) jobs() int { return cmp.Or(r.settings.Jobs, r.cfg.ServiceNow.MaxConnections) }

func (r *run) limitReached() bool {
	return r.settings.Limit > 0 && r.at.Tables.Taken >= r.settings.Limit
}

// sourceTables lists the live table and its archives.
func (r *run) sourceTables() []string {
	return append([]string{r.settings.Table}, r.at.Tables.Archives...)
}

func (r *run) notePage(pass string, page *servicenow.Page) {
	r.Status.Page(pass, page.Query, len(page.Rows), page.Took)
}

func (r *run) warnOfHidden(table string, page *servicenow.Page) {
	if page.Hidden > 0 {
		r.Status.Warn(problem.Warnf("ACLs hide rows of %s from this login, so the share lacks them", table))
	}
}

// awaitWindow waits until backfill_window allows heavy reads.
func (r *run) awaitWindow(ctx context.Context) error {
	closed := r.settings.BackfillWindow.Wait(time.Now())
	if closed == 0 {
		return ctx.Err()
	}
	r.Logger.Info("waiting for backfill_window, which opens in " + closed.Round(time.Minute).String())
	r.Status.WaitUntil("the share waits for backfill_window", time.Now().Add(closed))
	defer r.Status.Wait("")
	return problem.Sleep(ctx, closed)
}
