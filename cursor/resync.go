package cursor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/status"
)

// ResyncID returns the id that all parts of one resync share.
func (r Request) ResyncID() string { return cmp.Or(r.Group, r.ID) }

// KeepsToWindow reports whether a resync reads the table, and so waits for backfill_window.
func (r Request) KeepsToWindow() bool { return len(r.IDs) == 0 && !r.Force }

// Cancels reports whether r is a request to cancel the other, which was made earlier.
func (r Request) Cancels(other Request) bool {
	return r.Action == Cancel && other.Action == Resync && (r.Group == "" || r.Group == other.ResyncID())
}

// LastResync returns what a stream's owner last stored of a resync. It is zero if there is none, or it cannot be read.
func (s *OffsetStore) LastResync(stream string) status.Resync {
	value := s.Value(KindResync, stream)
	if value == nil {
		return status.Resync{}
	}
	last, _ := Unmarshal[status.Resync](value) // it only informs
	return last
}

// Progress returns how far the request's resync has come, given the last that was stored.
func (r Request) Progress(last status.Resync) status.Resync {
	if last.ID == r.ResyncID() && last.Open() {
		return last
	}
	return status.Resync{ID: r.ResyncID(), State: status.ResyncRunning, Progress: status.Progress{Total: int64(len(r.IDs) + r.Rest)}}
}

// AddResyncs gives each stream the resync that is under way or waits, or else its last.
// It needs no report from the owner, so it shows a request from the moment that it is stored.
func (s *OffsetStore) AddResyncs(streams []status.Stream) {
	requests := s.Requests()
	for i, stream := range streams {
		if resync := resyncOf(stream, s.LastResync(stream.Name), requests[stream.Name]); resync.State != "" {
			resync.Summary = resync.Describe()
			streams[i].Resync = &resync
		}
	}
}

func resyncOf(stream status.Stream, last status.Resync, requests []Request) status.Resync {
	var open []Request
	cancelled := last
	for _, request := range requests {
		if i := slices.IndexFunc(open, request.Cancels); i >= 0 {
			cancelled = open[i].Progress(last)
			cancelled.State, open = status.ResyncCancelled, slices.DeleteFunc(open, request.Cancels)
		} else if request.Action == Resync && (request.ResyncID() != last.ID || last.Open()) { // the result can be read before the removal
			open = append(open, request)
		}
	}
	if len(open) == 0 {
		return cancelled
	}
	resync, ids := open[0].Progress(last), map[string]bool{}
	for _, request := range open {
		ids[request.ResyncID()] = true
	}
	resync.Queued = len(ids) - 1
	resync.Waiting, resync.WaitingUntil = whyResyncWaits(stream, open[0])
	if resync.Waiting != "" {
		resync.State = status.ResyncWaiting
	}
	return resync
}

func whyResyncWaits(stream status.Stream, request Request) (reason string, until time.Time) {
	switch {
	case stream.Inactive:
		return "the stream is inactive", until
	case stream.State == status.Paused, stream.State == status.Stopped:
		return "the stream is " + strings.ToLower(string(stream.State)), until
	case stream.State == status.Failed:
		return "the stream has failed", until
	case stream.State == status.Unassigned:
		return "no worker runs the stream", until
	case request.KeepsToWindow() && stream.WindowOpens.After(time.Now()):
		return "backfill_window is closed", stream.WindowOpens
	case stream.Waiting != "" && stream.Backfill == nil:
		return "the stream waits: " + stream.Waiting, stream.RetryAt
	}
	return "", until
}
