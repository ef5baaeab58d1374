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
	report *Report
	topic  *replica
	table  *table
	// A row that seems to differ is recent if the stream may be about to publish it, and otherwise old.
	recent, old map[string]suspect
	// lastRecent is when a row last joined the recent ones.
	lastRecent time.Time
}

// suspect is a row that seems to differ, and what the topic held of it at the time.
type suspect struct {
	row  sighting
	held entry
}

// Run compares. It writes nothing to the instance, Kafka or the registry.
func Run(ctx context.Context, o Options) (*Report, error) {
	if o.Progress == nil {
		o.Progress = func(Progress) {}
	}
	if err := o.Plan.Format.LookUpKey(ctx, o.Registry); err != nil {
		return nil, err
	}
	prints := newFingerprinter(o.Plan, o.Registry)
	c := &comparison{
		Options: o, report: newReport(o), topic: newReplica(o, prints), table: newTable(o, prints),
		recent: map[string]suspect{}, old: map[string]suspect{},
	}
	if err := o.Client.Probe(ctx, o.Plan.Rows.Source); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{c.topic.load, c.compareTable, c.compareRest, c.recheck, c.findKeys} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return c.finish(), nil
}

// compareTable judges every row that the stream selects.
func (c *comparison) compareTable(ctx context.Context) error {
	return c.table.scan(ctx, func(id string, row sighting) {
		c.report.Rows++
		c.topic.claim(id)
		c.compare(id, row)
	}, func() error { return c.confirmOld(ctx, batchRows) })
}

// compareRest judges the rows that the topic holds and the scan did not find.
func (c *comparison) compareRest(ctx context.Context) error {
	var ids []string
	err := c.topic.eachUnclaimed(ctx, func(id, key string) {
		ids, c.report.Keys[id] = append(ids, id), key
	})
	if err != nil {
		return err
	}
	slices.Sort(ids)
	for batch := range slices.Chunk(slices.Compact(ids), batchRows) {
		if err := c.table.lookUp(ctx, batch, c.compare); err != nil {
			return err
		}
		if err := c.confirmOld(ctx, batchRows); err != nil {
			return err
		}
	}
	return c.confirmOld(ctx, 1)
}

// compare settles a row that is as it should be, and keeps any other as a suspect.
func (c *comparison) compare(id string, row sighting) {
	v := c.judge(id, row)
	switch s := (suspect{row, c.topic.last(id)}); {
	case !v.differs():
		c.settle(id, row, v)
	case c.mayArrive(row):
		c.recent[id], c.lastRecent = s, c.Client.Now()
	default:
		c.old[id] = s
	}
}

// mayArrive reports whether a poll or a sweep could still publish what was seen. A row that was not seen has no timestamp to say.
func (c *comparison) mayArrive(row sighting) bool {
	return c.CatchUp != nil && (!row.state.found() || !row.updated.Before(c.Settled))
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
			c.settle(id, s.row, v)
		} else {
			c.recent[id], c.lastRecent = s, c.Client.Now() // the topic may now be ahead of what was read
		}
	}
	clear(c.old)
	return nil
}

// recheck gives the stream time, and reads the recent suspects again. A difference counts if the row
// or the topic has stood still meanwhile. Only a row of which both have moved is waited for again.
func (c *comparison) recheck(ctx context.Context) error {
	for round := 0; round < maxRechecks && len(c.recent) > 0; round++ {
		progress := Progress{Phase: Rechecking, Total: int64(len(c.recent))}
		c.Progress(progress)
		if c.CatchUp != nil {
			if err := c.CatchUp(ctx, c.lastRecent); err != nil {
				return err
			}
		}
		if err := c.topic.catchUp(ctx); err != nil {
			return err
		}
		for id, s := range c.recent {
			if v := c.judge(id, s.row); !v.differs() {
				c.settle(id, s.row, v)
			}
		}
		progress.Total = int64(len(c.recent))
		err := c.table.lookUp(ctx, slices.Sorted(maps.Keys(c.recent)), func(id string, row sighting) {
			was, is := c.recent[id], suspect{row, c.topic.last(id)}
			if v := c.judge(id, row); !v.differs() || is.row == was.row || is.held == was.held {
				c.settle(id, row, v)
			} else {
				c.recent[id], c.lastRecent = is, c.Client.Now()
			}
			progress.Done++
			c.Progress(progress)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) settle(id string, row sighting, v verdict) {
	delete(c.recent, id)
	switch {
	case v == deadLetter:
		c.report.addDeadLetter(id, row.failure, c.topic.deadLetters[id].reason)
	case v != equal:
		c.report.add(id, v)
	}
	if _, known := c.report.Keys[id]; !v.needsDelete() {
		delete(c.report.Keys, id)
	} else if !known {
		c.report.Keys[id] = ""
	}
}

// findKeys completes the keys of the rows that need a delete: a skipped row, or one that went after the scan had seen it.
func (c *comparison) findKeys(ctx context.Context) error {
	keys := c.report.Keys
	maps.DeleteFunc(keys, func(id, _ string) bool { _, unsettled := c.recent[id]; return unsettled })
	for _, key := range keys {
		if key == "" {
			return c.topic.eachHeld(ctx, func(id, key string) {
				if _, wanted := keys[id]; wanted {
					keys[id] = key
				}
			})
		}
	}
	return nil
}

func (c *comparison) finish() *Report {
	r := c.report
	r.Messages, r.Changing, r.held = c.topic.messages, len(c.recent), c.topic.heldRows()
	r.OtherFormat, r.FirstOtherFormat = c.topic.otherFormat, c.topic.firstOtherFormat
	for _, source := range c.topic.leftovers {
		r.Leftovers++
		r.LeftoverSources[source.Value()]++
	}
	r.finish(c.table.hidden)
	return r
}
