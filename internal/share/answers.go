package share

import (
	"context"
	"slices"
	"strings"
	"time"
)

// changedAnswers finds, for since_last, the rows that are older than the last run and whose variables have changed since.
type changedAnswers struct {
	run     *run
	readers *readers
	// sinceLast holds those rows' ids, sorted. They are listed again after a restart, so that the cursor needs only a position.
	sinceLast []string
	listed    bool
}

// due reports whether the present pass has yet to end its search.
func (c *changedAnswers) due() bool {
	r := c.run
	return c.readers.base().HasVariables() && !r.at.Run.Since.IsZero() && !r.at.Tables.Answers.Done
}

// queue queues the next rows for the fetcher. The search ends only once that has read the last of them.
func (c *changedAnswers) queue(ctx context.Context) (err error) {
	r, at := c.run, c.run.at.Tables
	if !c.listed {
		c.sinceLast, err = c.list(ctx, r.at.Run.Since)
		if err != nil {
			return err
		}
		c.listed = true
	}
	next, queued := slices.BinarySearch(c.sinceLast, at.Answers.After)
	if queued {
		next++
	}
	ids := c.sinceLast[next:min(next+maxQueued, len(c.sinceLast))]
	for _, id := range ids {
		at.Pending, at.Answers.After = append(at.Pending, ref{id, r.settings.Table}), id
	}
	at.Answers.Done = len(ids) == 0
	return nil
}

// noteRecent finds the rows that the next run will read again because of their answers.
func (c *changedAnswers) noteRecent(ctx context.Context) (err error) {
	if r := c.run; r.settings.SinceLast && c.readers.base().HasVariables() {
		r.recentlyAnswered, err = c.list(ctx, r.settled())
	}
	return err
}

func (c *changedAnswers) list(ctx context.Context, since time.Time) ([]string, error) {
	r := c.run
	ids, err := c.readers.base().AnsweredSince(ctx, r.client.Pager(maxQueued), since, r.Status.Warn)
	if len(r.settings.IDs) == 0 {
		return ids, err
	}
	wanted := map[string]bool{}
	for _, id := range r.settings.IDs {
		wanted[strings.ToLower(id)] = true
	}
	return slices.DeleteFunc(ids, func(id string) bool { return !wanted[strings.ToLower(id)] }), err
}
