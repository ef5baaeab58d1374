package verify

import (
	"time"

	"github.com/nowstream/nowstream/internal/config"
)

type verdict string

const (
	equal      verdict = "equal"
	missing    verdict = "missing"
	stale      verdict = "stale"
	extra      verdict = "extra"
	deadLetter verdict = "dead letter"

	// The causes of a difference that is as it should be, as Report.Explained names them.
	byRetention verdict = "retention"
	byMode      verdict = "mode"
	byActions   verdict = "actions"
	byFilter    verdict = "filter"
	bySkipping  verdict = "skipped"
)

func (v verdict) isDifference() bool { return v == missing || v == stale || v == extra }

// judge compares a row as it was seen with the topic as it has been read so far.
func (c *comparison) judge(id string, row sighting) verdict {
	last, known := c.topic.last(id)
	held := known && !last.deleted
	switch {
	case row.state == skipped:
		return bySkipping
	case row.state == failed:
		return deadLetter
	case row.state != present && !held:
		return equal
	case row.state != present:
		return c.judgeLeftover(row)
	case held && last.fingerprint == row.fingerprint:
		return equal
	case c.isDeadLetter(id, row, last):
		return deadLetter
	case held:
		return c.judgeStale(row)
	}
	return c.judgeAbsent(row, known)
}

// isDeadLetter reports whether a dead letter is the last word on the row, and not about an earlier version.
func (c *comparison) isDeadLetter(id string, row sighting, last entry) bool {
	letter, ok := c.topic.deadLetters[id]
	return ok && letter.at.UnixMilli() >= last.at && c.mayPrecede(row.updated, letter.at)
}

// mayPrecede reports whether a time of the instance may lie before that of a record, which is the host's.
func (c *comparison) mayPrecede(instanceTime, recordTime time.Time) bool {
	const clockError = 2 * time.Second // the instance's clock is known only from Date headers
	skew := time.Until(c.Client.Now())
	return instanceTime.Before(recordTime.Add(skew + clockError))
}

// judgeLeftover is for a row that the topic holds and the stream no longer selects.
func (c *comparison) judgeLeftover(row sighting) verdict {
	switch s := c.Plan.Stream; {
	case s.Mode == config.Initial:
		return byMode
	case row.state == outsideFilter && s.OnFilterExit == config.Delete:
		return stale
	case row.state == outsideFilter:
		return byFilter
	case !s.Publishes(config.Delete):
		return byActions
	}
	return extra
}

func (c *comparison) judgeStale(row sighting) verdict {
	switch {
	case c.changedAfterSnapshot(row):
		return byMode
	case !c.Plan.Stream.Publishes(config.Update) && row.modCount != 0:
		return byActions
	}
	return stale
}

func (c *comparison) changedAfterSnapshot(row sighting) bool {
	return c.Plan.Stream.Mode == config.Initial && !c.Began.IsZero() && !row.updated.Before(c.Began.Truncate(time.Second))
}

// judgeAbsent is for a row that the topic lacks, or has deleted.
func (c *comparison) judgeAbsent(row sighting, deleted bool) verdict {
	s := c.Plan.Stream
	since := func(t, limit time.Time) bool { return !t.Before(limit) }
	asInsert := s.Publishes(config.Insert) && (since(row.created, c.Since) || s.Mode != config.Incremental)
	asUpdate := s.Publishes(config.Update) && (s.Publishes(config.Insert) || row.modCount != 0 && since(row.updated, c.Began))
	switch {
	case c.changedAfterSnapshot(row):
		return byMode
	case deleted && s.Publishes(config.Insert):
		return missing // the row was once in the topic, so its age is no excuse
	case !since(row.updated, c.Since):
		return byMode
	case !asInsert && !asUpdate:
		return byActions
	case !deleted && c.topic.mayHaveDropped(row.key, func(oldest time.Time) bool { return c.mayPrecede(row.updated, oldest) }):
		return byRetention
	}
	return missing
}
