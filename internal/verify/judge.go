package verify

import (
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/config"
)

// verdict is what a comparison says of one row. Report describes each.
type verdict string

const (
	equal verdict = "equal"

	missing verdict = "missing"
	stale   verdict = "stale"
	// lingering is stale too: the stream deletes such a row, which is outside the filter or skipped.
	lingering  verdict = "lingering"
	extra      verdict = "extra"
	expired    verdict = "expired"
	deadLetter verdict = "dead letter"
	excluded   verdict = "excluded"
	hidden     verdict = "hidden"
	misplaced  verdict = "misplaced"
	displaced  verdict = "displaced"

	// The causes of a difference that is as it should be, as Report.Explained names them.
	byRetention verdict = "retention"
	byRotation  verdict = "rotation"
	byMode      verdict = "mode"
	byActions   verdict = "actions"
	byFilter    verdict = "filter"
	bySkipping  verdict = "skipped"
	byACLs      verdict = "ACLs"
)

func (v verdict) differs() bool {
	switch v {
	case equal, byRetention, byRotation, byMode, byActions, byFilter, bySkipping, byACLs:
		return false
	}
	return true
}

// judge compares a row as it was seen with the topic as it has been read so far.
func (c *comparison) judge(id string, row sighting) verdict {
	held := c.topic.held(id, row.key)
	agrees := func(e entry) bool { return e.kind != blank && e.fingerprint == row.fingerprint }
	switch {
	case row.state == failed, row.state == eventsOnly && c.isDeadLetter(id, row):
		return deadLetter
	case row.state == eventsOnly:
		return bySkipping
	case row.state == skipped && len(held) == 0:
		return bySkipping
	case row.state != present && len(held) == 0:
		return equal
	case row.state != present:
		return c.judgeUnwanted(row, held)
	case len(held) == 1 && agrees(held[0]):
		return equal
	case slices.ContainsFunc(held, agrees):
		return misplaced
	case c.isDeadLetter(id, row):
		return deadLetter
	case len(held) > 0 && held[0].kind != blank:
		return c.judgeStale(row)
	}
	return c.judgeAbsent(id, row)
}

// isDeadLetter reports whether a dead letter is the last word on the row, and not about an earlier version.
func (c *comparison) isDeadLetter(id string, row sighting) bool {
	letter, ok := c.topic.deadLetter(id)
	return ok && letter.at.UnixMilli() >= c.topic.last(id).at && c.mayPrecede(row.updated, letter.at)
}

// mayPrecede reports whether a time of the instance may lie before that of a record, which is the host's.
func (c *comparison) mayPrecede(instanceTime, recordTime time.Time) bool {
	const clockError = 2 * time.Second // the instance's clock is known only from Date headers
	skew := time.Until(c.Client.Now())
	return instanceTime.Before(recordTime.Add(skew + clockError))
}

// judgeUnwanted is for a row that the topic holds and the stream would not publish now.
func (c *comparison) judgeUnwanted(row sighting, held []entry) verdict {
	s := c.Plan.Stream
	exists := row.state == skipped || row.state == outsideFilter
	switch {
	case s.Mode == config.Initial:
		return byMode
	case exists && !s.DeletesOnExit() && c.Topic.Compacted:
		return excluded
	case row.state == skipped && !s.DeletesOnExit():
		return bySkipping
	case exists && !s.DeletesOnExit():
		return byFilter
	case !exists && !s.Publishes(config.Delete):
		return byActions
	case row.state == unseen:
		return hidden
	case !exists && c.Plan.Table.Rotated && held[0].kind != blank:
		return byRotation
	case !slices.ContainsFunc(held, func(e entry) bool { return !e.otherPartition }):
		return misplaced // no tombstone of the stream's would reach it
	case exists:
		return lingering
	}
	return extra
}

func (c *comparison) judgeStale(row sighting) verdict {
	switch {
	case c.changedAfterSnapshot(row):
		return byMode
	case !c.Plan.Stream.Publishes(config.Update) && (row.modCount != 0 || c.Plan.HasVariables()):
		return byActions
	}
	return stale
}

func (c *comparison) changedAfterSnapshot(row sighting) bool {
	return c.Plan.Stream.Mode == config.Initial && !c.Began.IsZero() && !row.updated.Before(c.Began.Truncate(time.Second))
}

// judgeAbsent is for a row that the topic lacks, or has deleted.
func (c *comparison) judgeAbsent(id string, row sighting) verdict {
	s, last := c.Plan.Stream, c.topic.last(id).kind
	wasDeleted := last == deleted || last == blank
	since := func(t, limit time.Time) bool { return !t.Before(limit) }
	inScope := c.Plan.Rows.TimeField == "" && s.Backfills() || since(row.updated, c.Since)
	asInsert := s.Publishes(config.Insert) && (since(row.created, c.Since) || s.Mode != config.Incremental)
	asUpdate := s.Publishes(config.Update) && (s.Publishes(config.Insert) || row.modCount != 0 && since(row.updated, c.Began))
	switch {
	case c.changedAfterSnapshot(row):
		return byMode
	case c.topic.keyTaken(id, row.key):
		return displaced
	case wasDeleted && s.Publishes(config.Insert):
		return missing // the row was once in the topic, so its age is no excuse
	case !inScope:
		return byMode
	case !asInsert && !asUpdate:
		return byActions
	case wasDeleted || c.Topic.Compacted || !c.mayHaveExpired(row):
		return missing
	case c.AllowExpired:
		return byRetention
	}
	return expired
}

// mayHaveExpired reports whether the row is older than the oldest record that retention has left in its partition.
func (c *comparison) mayHaveExpired(row sighting) bool {
	oldest, trimmed := c.topic.log.horizon(row.partition)
	return trimmed && c.mayPrecede(row.updated, oldest)
}
