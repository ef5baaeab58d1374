// Package verify compares a table with what its topic replays to. It trusts neither the ledger nor a message's
// version: it encodes each row as the stream would, and compares the values with those that the topic holds.
package verify

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/cursor/store"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/schema"
)

// maxRechecks bounds the wait for rows that are edited over and over.
const maxRechecks = 3

// batchRows is how many differences gather before they are confirmed and their details let go.
var batchRows = 20000

// scratchBytes is what each list and map keeps in memory. Past that it moves to the disk, so that memory is the same for any table.
var scratchBytes = 2 << 20

// Options say what to compare.
type Options struct {
	Client   *servicenow.Client
	Cluster  *kafka.Cluster
	Registry *schema.Registry // nil if there is none
	// Plan is made for the kind of topic that Topic is.
	Plan *plan.Plan
	// Topic has the partitions that the stream spreads its keys over, and none if it does not exist.
	Topic kafka.Topic
	// Instance is the stream's value of the header nowstream.instance.
	Instance string
	// DeadLetters is the dead letters' topic, if any.
	DeadLetters string
	// IsNeighbour, if set, reports whether another stream of that name and table is configured on the topic.
	IsNeighbour func(stream, table string) bool
	// AllowExpired accepts that retention has dropped rows from a feed.
	AllowExpired bool
	// StateDir is the setting state_dir, under which temporary files are kept.
	StateDir string

	// Since is the oldest timestamp in the stream's scope. Zero expects all history.
	Since time.Time
	// Began is when the stream first ran. It explains later changes in mode initial, and rows that only
	// a backfill would have inserted where actions leaves insert out.
	Began time.Time
	// Settled is the time before which no sweep looks, so older differences are not waited for.
	// All times are the instance's.
	Settled time.Time

	// CatchUp returns once the stream has published every change that was visible at a moment,
	// deletes and late commits included. It is nil if no worker follows the table.
	CatchUp func(ctx context.Context, moment time.Time) error
	// Progress, if set, is called often.
	Progress func(Progress)
}

// Follow takes from a stream's cursor the little that neither the table nor the topic can say. Topic must be set.
func (o *Options) Follow(s config.Stream, c cursor.Cursor) {
	o.Began, o.Settled, o.Since = c.Began, c.Settled, s.Start.Time
	format1 := c.Begun() && c.Settings == ""
	switch {
	case s.Mode == config.Incremental && (!c.Begun() || format1):
		o.Since = cmp.Or(c.Began, o.Since)
	case c.Begun() && (s.Mode == config.Incremental || c.Since.Before(o.Since)):
		o.Since = c.Since // a scope never narrows, and widens only by a backfill
	}
	sameTopic := c.Topic.Name == o.Topic.Name && (c.Topic.ID == o.Topic.ID || c.Topic.ID == "" || o.Topic.ID == "")
	if sameTopic && c.Topic.IsTable() && (o.Topic.Compacted || o.Topic.Assumed) {
		// The stream leaves partitions that were added since empty.
		o.Topic.Compacted, o.Topic.Partitions = true, c.Topic.Partitions
	}
}

// Progress is how far a phase has come. Total is an estimate, or zero if there is none.
type Progress struct {
	Phase       string
	Done, Total int64
}

// The phases, in order. The last repeats.
const (
	ReadingTopic = "reading the topic"
	ReadingTable = "reading the table"
	Rechecking   = "rechecking differences"
)

type comparison struct {
	Options
	scratch *store.Scratch
	report  *Report
	topic   *replica
	table   *table
	// A row that seems to differ is recent if the stream may be about to publish it, and otherwise old.
	recent      *store.SortedList
	recentCount int
	old         map[string]suspect
	// lastRecent is when a row last joined the recent ones.
	lastRecent time.Time
	// keyless holds, by the hash of its id, the verdict on each row that needs a delete under a key that is not known yet.
	keyless    *store.HashMap
	anyKeyless bool
}

// Run compares. It writes nothing to the instance, Kafka or the registry. The caller closes the report.
func Run(ctx context.Context, o Options) (*Report, error) {
	if o.Progress == nil {
		o.Progress = func(Progress) {}
	}
	if err := o.Plan.Format.LookUpKey(ctx, o.Registry); err != nil {
		return nil, err
	}
	prints := newFingerprinter(o.Plan, o.Registry)
	scratch := store.NewScratch(o.StateDir, scratchBytes)
	c := &comparison{
		Options: o, scratch: scratch, report: newReport(o, scratch), topic: newReplica(o, prints, scratch), table: newTable(o, prints),
		recent: scratch.SortedList(), old: map[string]suspect{}, keyless: scratch.HashMap(0),
	}
	for _, step := range []func(context.Context) error{c.probe, c.topic.load, c.compareTable, c.compareRest, c.recheck, c.findKeys, c.finish} {
		if err := cmp.Or(step(ctx), scratch.Err()); err != nil {
			scratch.Close()
			return nil, err
		}
	}
	return c.report, nil
}

func (c *comparison) probe(ctx context.Context) error { return c.Client.Probe(ctx, c.Plan.Rows.Source) }

// compareTable judges every row that the stream selects.
func (c *comparison) compareTable(ctx context.Context) error {
	return c.table.scan(ctx, func(id string, row sighting) {
		c.report.Rows++
		c.topic.claim(id)
		c.compare(id, suspect{row: row})
	}, func() error { return c.confirmOld(ctx, batchRows) })
}

// compareRest judges the rows that the topic holds and the scan did not find.
func (c *comparison) compareRest(ctx context.Context) error {
	unclaimed := c.scratch.SortedList()
	defer unclaimed.Close()
	if err := c.topic.eachUnclaimed(ctx, func(id, key string) { unclaimed.Add(id, suspect{key: key}.marshal()) }); err != nil {
		return err
	}
	err := inBatches(unclaimed, func(batch map[string]suspect) error {
		err := c.table.lookUp(ctx, slices.Sorted(maps.Keys(batch)), func(id string, row sighting) { c.compare(id, suspect{row: row, key: batch[id].key}) })
		if err != nil {
			return err
		}
		return c.confirmOld(ctx, batchRows)
	})
	if err != nil {
		return err
	}
	return c.confirmOld(ctx, 1)
}

// inBatches visits a list of suspects, batchRows at a time.
func inBatches(list *store.SortedList, visit func(batch map[string]suspect) error) error {
	batch := map[string]suspect{}
	err := list.Each(func(id string, value []byte) error {
		batch[id] = parseSuspect(value)
		if len(batch) < batchRows {
			return nil
		}
		defer clear(batch)
		return visit(batch)
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return visit(batch)
}

// compare settles a row that is as it should be, and keeps any other as a suspect.
func (c *comparison) compare(id string, s suspect) {
	s.held = c.topic.last(id)
	switch v := c.judge(id, s.row); {
	case !v.differs():
		c.settle(id, s, v)
	case c.mayArrive(s.row):
		c.addRecent(id, s)
	default:
		c.old[id] = s
	}
}

func (c *comparison) addRecent(id string, s suspect) {
	c.recent.Add(id, s.marshal())
	c.recentCount, c.lastRecent = c.recentCount+1, c.Client.Now()
}

// mayArrive reports whether a poll or a sweep could still publish what was seen. A row that was not seen has no
// timestamp to say, and an edit to a variable leaves none.
func (c *comparison) mayArrive(row sighting) bool {
	return c.CatchUp != nil && (!row.state.found() || c.Plan.HasVariables() || !row.updated.Before(c.Settled))
}

// confirmOld settles the old suspects, once there are enough. The topic is read first, since a backfill or a reconcile may have been at work.
func (c *comparison) confirmOld(ctx context.Context, enough int) error {
	if len(c.old) < enough {
		return nil
	}
	if err := c.topic.catchUp(ctx); err != nil {
		return err
	}
	for id, s := range c.old {
		if v := c.judge(id, s.row); !v.differs() || c.topic.last(id) == s.held {
			c.settle(id, s, v)
		} else {
			c.addRecent(id, s) // the topic may now be ahead of what was read
		}
	}
	clear(c.old)
	return nil
}

// recheck gives the stream time, and reads the recent suspects again. A difference counts if the row
// or the topic has stood still meanwhile. Only a row of which both have moved is waited for again.
func (c *comparison) recheck(ctx context.Context) error {
	for round := 0; round < maxRechecks && c.recentCount > 0; round++ {
		progress := Progress{Phase: Rechecking, Total: int64(c.recentCount)}
		c.Progress(progress)
		if c.CatchUp != nil {
			if err := c.CatchUp(ctx, c.lastRecent); err != nil {
				return err
			}
		}
		if err := c.topic.catchUp(ctx); err != nil {
			return err
		}
		suspects := c.recent
		c.recent, c.recentCount = c.scratch.SortedList(), 0
		err := inBatches(suspects, func(batch map[string]suspect) error {
			progress.Done += int64(len(batch))
			defer c.Progress(progress)
			return c.recheckBatch(ctx, batch)
		})
		suspects.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) recheckBatch(ctx context.Context, batch map[string]suspect) error {
	for id, s := range batch {
		if v := c.judge(id, s.row); !v.differs() {
			c.settle(id, s, v)
			delete(batch, id)
		}
	}
	return c.table.lookUp(ctx, slices.Sorted(maps.Keys(batch)), func(id string, row sighting) {
		was := batch[id]
		is := suspect{row: row, held: c.topic.last(id), key: was.key}
		if v := c.judge(id, row); !v.differs() || is.row == was.row || is.held == was.held {
			c.settle(id, is, v)
		} else {
			c.addRecent(id, is)
		}
	})
}

func (c *comparison) settle(id string, s suspect, v verdict) {
	found := finding{id: id, verdict: v}
	switch v {
	case missing, stale, expired:
		found.mend = publishAgain
	case extra:
		found.mend, found.detail = deleteKey, s.key
	case lingering:
		found.verdict, found.mend, found.detail = stale, deleteKey, s.key
	case deadLetter:
		// The row's own failure says why no message can be made of it now, and the letter why none was then.
		letter, _ := c.topic.deadLetter(id)
		found.detail = cmp.Or(s.row.failure, letter.reason)
		if s.row.failure == "" {
			found.mend = publishAgain
		}
	}
	if found.mend == deleteKey && s.key == "" {
		c.keyless.Put(c.topic.prints.hash(id), []byte(found.verdict))
		c.anyKeyless = true
	}
	c.report.add(found)
}

// findKeys completes the keys of the rows that need a delete: a skipped row, or one that went after the scan had seen it.
func (c *comparison) findKeys(ctx context.Context) error {
	if !c.anyKeyless {
		return nil
	}
	return c.topic.eachHeld(ctx, func(id, key string) {
		if v := c.keyless.Get(c.topic.prints.hash(id)); len(v) > 0 {
			c.report.findings.add(finding{id: id, verdict: verdict(v), mend: deleteKey, detail: key})
		}
	})
}

func (c *comparison) finish(context.Context) error {
	r := c.report
	r.Messages, r.Changing = c.topic.messages, c.recentCount
	r.held, _ = c.topic.heldRows()
	r.OtherFormat, r.FirstOtherFormat = c.topic.otherFormat, c.topic.firstOtherFormat
	c.topic.eachLeftover(func(source string) {
		r.Leftovers++
		r.LeftoverSources[source]++
	})
	return r.finish(c.table.hidden)
}
