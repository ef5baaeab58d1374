package share

import (
	"errors"
	"fmt"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share/endpoint"
)

// A share's records in the offsets topic, all in its partition.
const (
	kindCursor  cursor.Kind = "share"         // share/NAME
	kindHistory cursor.Kind = "share-history" // share-history/NAME
	kindNote    cursor.Kind = "share-note"    // share-note/NAME/RUN/NUMBER
)

// keptRuns is the length of a share's history.
const keptRuns = 50

// position is a share's cursor.
type position struct {
	Run Run `json:"run"`
	// LastDue is the last due time for which a run was started.
	LastDue time.Time `json:"slot,omitzero"`
	// Written is when the cursor was, on the writer's clock.
	Written   time.Time  `json:"written"`
	Baselines []baseline `json:"baselines,omitempty"`

	// The rest is there only while Run is unfinished.
	Settings digests          `json:"settings,omitempty"`
	KeyCheck string           `json:"mask_key_check,omitempty"`
	Notes    int              `json:"notes,omitzero"`
	Tables   *tablePosition   `json:"tables,omitzero"`
	Endpoint *endpoint.Cursor `json:"endpoint,omitempty"`
}

// tablePosition is the work that is left, the most urgent first.
type tablePosition struct {
	// Files are attachments to download; the first may be partly done.
	Files []file `json:"files,omitempty"`
	// Queries read the related records of Parents, which are rows that have been published.
	Queries []relatedQuery `json:"leads,omitempty"`
	Parents []ref          `json:"parents,omitempty"`
	// Pending are rows to fetch by id.
	Pending []ref `json:"pending,omitempty"`
	pass
	// Recent is set while a since_last run has yet to look for new attachments.
	Recent *recentFiles `json:"recent,omitempty"`

	// Archives are the ar_ tables that existed when the run began.
	Archives []string `json:"archives,omitempty"`
	// Undefined are the classes whose definition is still to be published.
	Undefined    []string      `json:"undefined,omitempty"`
	Confirmation *confirmation `json:"confirmation,omitempty"`
}

// pass is how far one reading of the selection has come. A confirmation makes another.
type pass struct {
	// Part counts the finished scans, and Ranges is what is left of the next, or nothing before it is begun.
	Part   int            `json:"part,omitzero"`
	Ranges []cursor.Range `json:"ranges,omitempty"`
	// IDs counts the ids that have been taken from the list.
	IDs int `json:"ids,omitzero"`
	// Taken counts rows towards the limit.
	Taken   int            `json:"taken,omitzero"`
	Answers answerPosition `json:"answers,omitzero"`
}

// answerPosition is how far the search for rows with changed answers has come: those up to After have been queued.
type answerPosition struct {
	After string `json:"after,omitempty"`
	Done  bool   `json:"done,omitzero"`
}

// ref names a row and the table that has it.
type ref struct {
	ID    string `json:"id"`
	Table string `json:"in"`
}

// note holds what one transaction adds to the lists that may outgrow a cursor.
type note struct {
	NotFound []string `json:"not_found,omitempty"`
	// Overlap holds the hashes, eight bytes each, of the versions that the next since_last run will meet again.
	Overlap []byte `json:"border,omitempty"`
	// PendingFiles are the attachments that were left out because the instance had yet to scan them.
	PendingFiles []string `json:"pending_files,omitempty"`
}

func (n note) isEmpty() bool { return len(n.NotFound)+len(n.Overlap)+len(n.PendingFiles) == 0 }

func noteName(share string, run, number int) string {
	return fmt.Sprintf("%s/%d/%d", share, run, number)
}

func readNotes(store *cursor.OffsetStore, share string, run, count int) (all note, err error) {
	for number := range count {
		n, err := load[note](store, kindNote, noteName(share, run, number))
		if err != nil {
			return note{}, unusable(share, err)
		}
		all.NotFound, all.Overlap = append(all.NotFound, n.NotFound...), append(all.Overlap, n.Overlap...)
		all.PendingFiles = append(all.PendingFiles, n.PendingFiles...)
	}
	return all, nil
}

// load returns the zero value for a record that does not exist.
func load[T any](store *cursor.OffsetStore, kind cursor.Kind, name string) (value T, err error) {
	if text := store.Value(kind, name); text != nil {
		return cursor.Unmarshal[T](text)
	}
	return value, nil
}

func unusable(share string, err error) error {
	p := problem.Stopf("cannot use the stored state of share %s: %w", share, err)
	if errors.Is(err, cursor.ErrNewer) {
		return p.Remedyf("upgrade nowstream, or start afresh with `nowstream share %s --restart`", share)
	}
	return p.Remedyf("start afresh with `nowstream share %s --restart`", share)
}

// scheduleState is what a schedule needs to know of a share.
type scheduleState struct {
	// Last is the newest run; its Number is 0 if there was none.
	Last Run
	// LastDue is the last due time for which a run was started.
	LastDue time.Time
	// Written is when the cursor last moved.
	Written time.Time
}

func (p position) scheduleState() scheduleState { return scheduleState{p.Run, p.LastDue, p.Written} }

// loadScheduleState reads a share's cursor.
func loadScheduleState(store *cursor.OffsetStore, name string) (scheduleState, error) {
	at, err := load[position](store, kindCursor, name)
	if err != nil {
		return scheduleState{}, unusable(name, err)
	}
	return at.scheduleState(), nil
}

type history struct {
	Runs []Run `json:"runs"` // newest first
}

// History returns a share's last runs, newest first, an unfinished one included.
func History(store *cursor.OffsetStore, name string) ([]Run, error) {
	now, err := loadScheduleState(store, name)
	if err != nil {
		return nil, err
	}
	past, err := load[history](store, kindHistory, name)
	if err != nil {
		return nil, unusable(name, err)
	}
	runs := []Run{}
	if now.Last.Outcome == Unfinished {
		runs = append(runs, now.Last)
	}
	return append(runs, past.Runs...), nil
}
