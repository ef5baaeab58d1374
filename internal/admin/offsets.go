package admin

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

const (
	offsetsShape = `{"offsets": [{"partition": {"table": "incident"}, "offset": {"time": "2025-03-09T14:05:07Z"}}]}`
	// clockAllowance is how far the instance's clock may be ahead of this host's.
	clockAllowance = 15 * time.Minute
)

// offsetList is both read and written, so that what was saved from GET can be given to PATCH.
type offsetList struct {
	Offsets []partitionOffset `json:"offsets"`
}

type partitionOffset struct {
	Partition sourcePartition `json:"partition"`
	// Offset is raw, so that one that was forgotten differs from null, which starts a backfill.
	Offset json.RawMessage `json:"offset"`
}

type sourcePartition struct {
	Table string `json:"table"`
}

// offset is the part of a cursor that means something to an operator. Only Time can be set.
type offset struct {
	Time     string           `json:"time"`
	Settled  time.Time        `json:"settled,omitzero"`
	CaughtUp time.Time        `json:"caught_up,omitzero"`
	Backfill *status.Progress `json:"backfill,omitempty"`
}

func (s *server) offsets(w http.ResponseWriter, r *http.Request, st stream) error {
	// An old status is better than none, but an old offset would be acted on.
	if err := s.briefly(r.Context(), s.OffsetStore.Sync); err != nil {
		return err
	}
	c, err := s.OffsetStore.Cursor(st.Name)
	if err != nil {
		return err
	}
	at, table := c.Tail, c.Source.Table
	if table == "" { // An operator has set the cursor, and the stream has not run since.
		at, table = c.Began, st.Table
	}
	list := offsetList{[]partitionOffset{}}
	if !at.IsZero() {
		o := offset{Time: at.UTC().Format(time.RFC3339), Settled: c.Settled, CaughtUp: c.CaughtUp}
		if c.Backfill != nil {
			o.Backfill = &status.Progress{Rows: c.Backfill.Rows, Total: c.Backfill.Total}
		}
		text, err := json.Marshal(o)
		if err != nil {
			return err
		}
		list.Offsets = append(list.Offsets, partitionOffset{sourcePartition{table}, text})
	}
	return reply(w, http.StatusOK, list)
}

func (s *server) alterOffsets(w http.ResponseWriter, r *http.Request, st stream) error {
	list, err := decode[offsetList](r, offsetsShape)
	if err != nil {
		return err
	}
	if len(list.Offsets) != 1 {
		return problem.Usagef("a stream has one offset, and the body has %d", len(list.Offsets)).Remedyf("send JSON such as %s", offsetsShape)
	}
	given := list.Offsets[0]
	if given.Partition.Table != st.Table {
		return problem.Usagef("%s does not read the table %.80q", st.Name, given.Partition.Table).Remedyf(`give the partition as {"table": %q}`, st.Table)
	}
	request, err := given.request()
	if err != nil {
		return err
	}
	return s.moveCursor(w, r, st, request, "altered")
}

// request returns what puts a cursor at the offset. A null offset starts afresh.
func (p partitionOffset) request() (cursor.Request, error) {
	if p.Offset == nil {
		return cursor.Request{}, problem.Usagef("the partition has no offset").Remedyf("give one, or null to start afresh")
	}
	o, err := parse[*offset](p.Offset, offsetsShape)
	if err != nil {
		return cursor.Request{}, err
	}
	if o == nil {
		return cursor.Request{Action: cursor.Reset}, nil
	}
	if o.Backfill != nil {
		return cursor.Request{}, problem.Usagef("this offset was read during a backfill, and setting it would skip the rest").
			Remedyf("give a null offset to backfill again, or remove backfill from it to skip those rows")
	}
	at, err := config.ParseTime(o.Time)
	if err != nil {
		return cursor.Request{}, err
	}
	if at.IsZero() || time.Until(at) > clockAllowance {
		return cursor.Request{}, problem.Usagef("no change can be followed from %s", at.Format(time.RFC3339)).
			Remedyf("give a time that has passed; without a zone it is UTC")
	}
	return cursor.Request{Action: cursor.Set, Time: at}, nil
}

func (s *server) resetOffsets(w http.ResponseWriter, r *http.Request, st stream) error {
	return s.moveCursor(w, r, st, cursor.Request{Action: cursor.Reset}, "reset")
}

func (s *server) moveCursor(w http.ResponseWriter, r *http.Request, st stream, request cursor.Request, outcome string) error {
	if s.OffsetStore.Target(st.Name) != status.Stopped && !st.inactive() {
		return problem.Usagef("Connectors must be in the STOPPED state before their offsets can be modified").
			Remedyf("first PUT /connectors/%s/stop", st.Name)
	}
	done, err := s.carryOut(r.Context(), st, request)
	if err != nil {
		return err
	}
	if !done {
		return replyWaiting(w, st)
	}
	return reply(w, http.StatusOK, message{"The offsets for this connector have been " + outcome + " successfully"})
}
