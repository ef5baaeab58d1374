package simulator

import (
	"context"
	"time"
)

// Activity is people at work: of every ten changes, about two are inserts, four edits, three work notes and one a delete.
type Activity struct {
	PerSecond float64  // changes a second, over all tables
	Tables    []string // default: mostly incident, with some problem and change_request
	NoDeletes bool

	LateShare float64       // of the changes, the share that commits late
	LateBy    time.Duration // the most by which one does
}

// StartActivity makes changes in the background until stop or Close is called. Stop returns how many it made; some of
// them may still be waiting to commit.
func (in *Instance) StartActivity(a Activity) (stop func() int) {
	if a.PerSecond <= 0 {
		panic("simulator: Activity.PerSecond must be positive")
	}
	ctx, cancel := context.WithCancel(in.closed)
	done, made := make(chan struct{}), 0
	in.background.Go(func() {
		defer close(done)
		// Each change has its own due time, so that the rate holds when sleeps run long.
		interval := time.Duration(float64(time.Second) / a.PerSecond)
		for due := time.Now().Add(interval); sleep(ctx, time.Until(due)) && ctx.Err() == nil; due = due.Add(interval) {
			in.Act(a)
			made++
		}
	})
	return func() int {
		cancel()
		<-done
		return made
	}
}

// Act makes one change of the kind that StartActivity does, now.
func (in *Instance) Act(a Activity) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(a.Tables) == 0 {
		a.Tables = []string{"incident", "incident", "incident", "incident", "problem", "change_request"}
	}
	t := in.tables[pick(in, a.Tables)]
	if t == nil || t.view != nil {
		return
	}
	options := []WriteOption{in.someAuthor()}
	if a.LateBy > 0 && in.random.Float64() < a.LateShare {
		options = append(options, CommitAfter(time.Duration(1+in.random.Int64N(int64(a.LateBy)))))
	}
	r := in.someRow(t.Name)
	if r != nil {
		r = in.latest(t, r.id())
	}
	switch roll := in.random.IntN(10); {
	case r == nil || roll < 2:
		in.add(t.Name, in.madeUpRow(t, in.Now()), options...)
	case roll == 2 && !a.NoDeletes:
		in.write(in.deleting(r, options))
	case roll >= 7 && t.byName["work_notes"] != nil:
		in.write(in.updating(r, Row{"work_notes": pick(in, notes)}, options))
	default:
		in.write(in.updating(r, in.madeUpEdit(r.class), options))
	}
}
