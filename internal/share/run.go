package share

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/producer"
)

const (
	// transactionBytes of messages are committed at once where they arrive one by one, and longestHold is how long they may wait.
	transactionBytes = 3 << 20
	longestHold      = time.Second
)

// run is one process's part in a run of a share.
type run struct {
	*Share
	Env
	// client reads the rows, under the share's profile if it has one.
	client *servicenow.Client
	topics []string
	writer *producer.Writer

	// The next transaction: the cursor, and what takes the stored one there.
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
	if r.writer, err = producer.Open(ctx, r.Cluster, TransactionalID(r.cfg, name)); err != nil {
		return err
	}
	if err := r.OffsetStore.ReadToEnd(ctx, r.OffsetStore.Partition(name)); err != nil {
		return err
	}
	if err := r.load(settings); err != nil {
		return err
	}
	r.out = producer.NewOutbox(r.Cluster, r.OffsetStore.DeadLetters)
	if r.at.Run.Outcome == Unfinished && !r.options.Restart {
		err = r.resume()
	} else {
		err = r.begin(ctx, from, settings)
	}
	if err != nil {
		return err
	}
	r.at.KeyCheck = settings.keyCheck // a run of format 1 has none until it is resumed
	if r.at.Run.Worker = r.options.Worker; r.options.Due != nil {
		r.at.Run.Slot = r.at.Slot
	}
	return r.commit(ctx)
}

// load reads the cursor, and refuses to resume a run that began with other settings.
func (r *run) load(settings runSettings) error {
	name := r.settings.Name
	var err error
	if r.at, err = load[position](r.OffsetStore, kindCursor, name); err == nil {
		r.past, err = load[history](r.OffsetStore, kindHistory, name)
	}
	due := true
	if r.options.Due != nil {
		r.at.Slot, due = r.options.Due(r.at.standing())
	}
	switch {
	case err != nil && !r.options.Restart:
		return unusable(name, err)
	case !due:
		return ErrNotDue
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
	if len(r.out.Messages)+len(r.note.NotFound)+len(r.note.Border) > 0 {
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
	r.at = position{Run: r.at.Run, Slot: r.at.Slot, Baselines: r.at.Baselines}
}

func (r *run) forgetNotes(run, count int) {
	for number := range count {
		r.records = append(r.records, r.OffsetStore.Record(kindNote, noteName(r.settings.Name, run, number), nil))
	}
}

// commit writes the gathered messages and the cursor that follows them in one transaction.
func (r *run) commit(ctx context.Context) error {
	var state []*kgo.Record
	if len(r.note.NotFound)+len(r.note.Border) > 0 {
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
	r.out, r.note, r.records = producer.NewOutbox(r.Cluster, r.OffsetStore.DeadLetters), note{}, nil
	return nil
}

// commitIfDue is for messages that arrive one by one.
func (r *run) commitIfDue(ctx context.Context) error {
	if time.Since(r.at.Written) >= longestHold {
		return r.commit(ctx)
	}
	return r.commitIfFull(ctx)
}

func (r *run) commitIfFull(ctx context.Context) error {
	const mostMessages = 20000
	if r.out.Tally.Bytes < transactionBytes && len(r.out.Messages) < mostMessages {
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

// addObject adds the message of a free-form object, and reports whether there is one.
func (r *run) addObject(format *producer.ObjectFormat, stream config.Stream, id string, object []byte) bool {
	message, err := r.out.EncodeObject(format, id, object, r.change(""))
	switch {
	case err != nil:
		r.out.DeadLetter(stream, id, config.Insert, err.Error())
	case message == nil:
		r.at.Run.Skipped++
		r.out.Tally.Note(id, config.Insert, status.Skipped)
	default:
		r.out.Add(id, config.Insert, message)
	}
	return message != nil
}

// awaitWindow waits until backfill_window allows heavy reads.
func (r *run) awaitWindow(ctx context.Context) error {
	closed := r.settings.BackfillWindow.Wait(time.Now())
	if closed == 0 {
		return ctx.Err()
	}
	reason := "waiting for backfill_window, which opens in " + closed.Round(time.Minute).String()
	r.Logger.Info(reason)
	r.Status.Wait(reason)
	defer r.Status.Wait("")
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(closed):
		return nil
	}
}
