// Package verify compares a table with what its topic replays to. It trusts neither cursor nor ledger:
// it encodes each row as the stream would, and compares the values with those of the row's last message.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/schema"
)

// maxRechecks bounds the wait for rows that are edited over and over.
const maxRechecks = 3

// Options say what to compare.
type Options struct {
	Client   *servicenow.Client
	Cluster  *kafka.Cluster
	Registry *schema.Registry // nil if there is none
	Plan     *plan.Plan
	// Topics hold the stream's messages; empty is the plan's topic. DeadLetters is the dead letters' topic, if any.
	Topics      []string
	DeadLetters string

	// Since is the time before which the stream's mode or start explains an absent row. Zero expects all history.
	Since time.Time
	// Began is when the stream first ran. It explains later changes in mode initial, and rows that only
	// a backfill would have inserted where actions leaves insert out. Both times are the instance's.
	Began time.Time

	// CatchUp, if set, returns once the stream has published every change made before the call, deletes and
	// late commits included, or at once if no worker runs it. It is called only if something seems to differ.
	CatchUp func(context.Context) error
	// Progress, if set, is called often.
	Progress func(Progress)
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
	// suspects holds how each row that seems to differ was last seen.
	suspects map[string]sighting
	verdicts map[string]verdict
	failures map[string]string
}

// Run compares. It writes nothing to the instance, Kafka or the registry.
func Run(ctx context.Context, o Options) (*Report, error) {
	if len(o.Topics) == 0 {
		o.Topics = []string{o.Plan.Topic}
	}
	if o.Progress == nil {
		o.Progress = func(Progress) {}
	}
	prints, err := newFingerprinter(o.Plan, o.Registry)
	if err != nil {
		return nil, err
	}
	c := &comparison{
		Options: o, report: newReport(o.Plan.Stream.Name), topic: newReplica(o, prints), table: newTable(o, prints),
		suspects: map[string]sighting{}, verdicts: map[string]verdict{}, failures: map[string]string{},
	}
	if err := o.Client.Probe(ctx, o.Plan.Rows.Source); err != nil {
		return nil, err
	}
	if err := c.topic.load(ctx); err != nil {
		return nil, err
	}
	if err := c.table.scan(ctx, c.compare); err != nil {
		return nil, err
	}
	keys, err := c.topic.unclaimed(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.table.lookUp(ctx, slices.Sorted(maps.Keys(keys)), c.suspect); err != nil {
		return nil, err
	}
	for round := 0; round < maxRechecks && len(c.suspects) > 0; round++ {
		if err := c.recheck(ctx); err != nil {
			return nil, err
		}
	}
	return c.finish(keys), nil
}

func (c *comparison) compare(id string, row sighting) {
	c.report.Rows++
	c.topic.claim(id)
	c.suspect(id, row)
}

// suspect keeps a row for a recheck if it seems to differ.
func (c *comparison) suspect(id string, row sighting) {
	if v := c.judge(id, row); v.isDifference() {
		c.suspects[id] = row
	} else {
		c.settle(id, row, v)
	}
}

// recheck gives the stream time, and settles each suspect that has arrived since or has stood still.
// A difference counts only if the row was the same before the wait as after it.
func (c *comparison) recheck(ctx context.Context) error {
	c.Progress(Progress{Phase: Rechecking, Total: int64(len(c.suspects))})
	if c.CatchUp != nil {
		if err := c.CatchUp(ctx); err != nil {
			return err
		}
	}
	if err := c.topic.catchUp(ctx); err != nil {
		return err
	}
	for id, row := range c.suspects {
		c.suspect(id, row)
	}
	progress := Progress{Phase: Rechecking, Total: int64(len(c.suspects))}
	return c.table.lookUp(ctx, slices.Sorted(maps.Keys(c.suspects)), func(id string, row sighting) {
		if row == c.suspects[id] {
			c.settle(id, row, c.judge(id, row))
		} else {
			c.suspect(id, row)
		}
		progress.Done++
		c.Progress(progress)
	})
}

func (c *comparison) settle(id string, row sighting, v verdict) {
	delete(c.suspects, id)
	switch {
	case v == deadLetter:
		c.verdicts[id], c.failures[id] = v, cmp.Or(row.failure, c.topic.deadLetters[id].reason)
	case v.isDifference():
		c.verdicts[id] = v
	case v != equal:
		c.report.Explained[string(v)]++
	}
}

func (c *comparison) finish(keys map[string]string) *Report {
	r := c.report
	r.Messages, r.Changing = c.topic.messages, len(c.suspects)
	r.add(c.verdicts, func(id string) string { return c.failures[id] })
	for id, key := range keys {
		if c.verdicts[id].isDifference() {
			r.Keys[id] = key
		}
	}
	if c.topic.undecodable > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%d messages could not be decoded, and count as stale unless a later one replaced them; the first: %v",
			c.topic.undecodable, c.topic.firstUndecodable))
	}
	if c.table.hidden > 0 && r.Extra > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("ACLs hide %d rows from this user, and a row that has become hidden counts as extra", c.table.hidden))
	}
	return r
}
