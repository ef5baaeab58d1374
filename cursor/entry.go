package cursor

import (
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Entry is what the ledger knows of a row.
type Entry struct {
	// Time and Count are the row's as it was last read. Time is zero and Count is -1 where it has none.
	Time  time.Time
	Count int
	// Fingerprint is that of the row's message in the topic, or zero if that is unknown.
	Fingerprint uint64
	// Key is the message's key, unless that follows from the id.
	Key   string
	State RowState
	// Misses counts the full passes in a row that found the row hidden.
	Misses uint8
	// Unsent says that the topic has no message for the row.
	Unsent bool
	// Unreadable and Rejected mark a row that has had a dead letter: the instance could not render it, or no message could be made of it.
	Unreadable, Rejected bool
	// Format1 says that Fingerprint is the hash of source columns that format 1 stored.
	Format1 bool
}

// RowState is where a row was last found.
type RowState uint8

// The states of a row.
const (
	// Present rows are in the stream's scope.
	Present RowState = iota
	// Unverified rows were read from the topic, and not yet from the table.
	Unverified
	// Hidden rows are counted by the instance, and not shown.
	Hidden
	// Absent rows are due for a delete that no audit row backs. The guard releases or holds those.
	Absent
	// Outside rows have left the stream's scope, and stay in the topic because the settings say so.
	Outside
	// Deleted marks a delete that has been dealt with, at Time, so that a prefetched page or an audit row
	// that is read again can neither undo nor repeat it.
	Deleted
)

var stateNames = []string{"", "unverified", "hidden", "absent", "outside", "deleted"}

// InTopic reports whether the topic holds the row. It is false of a nil entry.
func (e *Entry) InTopic() bool { return e != nil && e.State != Deleted && !e.Unsent }

// HasVersion reports whether the row was last read with this timestamp and count.
func (e *Entry) HasVersion(stamp time.Time, count int) bool {
	return e != nil && e.Time.Equal(stamp) && e.Count == count
}

// storedEntry is an entry's value in the ledger topic.
type storedEntry struct {
	Time        time.Time `json:"time"`
	Count       int       `json:"count"`
	Fingerprint uint64    `json:"fingerprint,string"`
	Key         string    `json:"key"`
	State       string    `json:"state"`
	Misses      uint8     `json:"misses"`
	Unsent      bool      `json:"unsent"`
	Unreadable  bool      `json:"unreadable"`
	Rejected    bool      `json:"rejected"`

	// Format 1 has these in place of Fingerprint and State.
	Hash    uint64    `json:"hash,string"`
	Deleted bool      `json:"deleted"`
	Kept    time.Time `json:"kept"`
}

// appendStored writes a storedEntry without reflection, since a backfill writes one for each row.
func (e *Entry) appendStored(out []byte) []byte {
	out = strconv.AppendInt(append(out, `{"format":`...), Format, 10)
	if !e.Time.IsZero() {
		out = append(e.Time.AppendFormat(append(out, `,"time":"`...), time.RFC3339), '"')
	}
	out = strconv.AppendInt(append(out, `,"count":`...), int64(e.Count), 10)
	if e.Fingerprint != 0 {
		name := `,"fingerprint":"`
		if e.Format1 {
			name = `,"hash":"`
		}
		out = append(strconv.AppendUint(append(out, name...), e.Fingerprint, 10), '"')
	}
	if e.Key != "" {
		out, _ = jsontext.AppendQuote(append(out, `,"key":`...), e.Key) // it replaces invalid UTF-8, and only then fails
	}
	if e.State != Present {
		out = append(append(append(out, `,"state":"`...), stateNames[e.State]...), '"')
	}
	if e.Misses > 0 {
		out = strconv.AppendInt(append(out, `,"misses":`...), int64(e.Misses), 10)
	}
	for i, set := range []bool{e.Unsent, e.Unreadable, e.Rejected} {
		if set {
			out = append(out, []string{`,"unsent":true`, `,"unreadable":true`, `,"rejected":true`}[i]...)
		}
	}
	return append(out, '}')
}

// parseEntry reads a value of the ledger topic. One that is damaged gives an entry that has its row read and published again.
func parseEntry(value []byte) Entry {
	s, err := Unmarshal[storedEntry](value)
	state := slices.Index(stateNames, s.State)
	if err != nil || state < 0 {
		return Entry{Count: -1, Fingerprint: NoMatch, State: Unverified}
	}
	if s.Deleted {
		return Entry{Time: s.Kept, Count: -1, State: Deleted}
	}
	return Entry{
		Time: s.Time, Count: s.Count, Fingerprint: s.Fingerprint | s.Hash, Key: s.Key, State: RowState(state), Misses: s.Misses,
		Unsent: s.Unsent, Unreadable: s.Unreadable, Rejected: s.Rejected, Format1: s.Hash != 0,
	}
}

// NoMatch is a fingerprint that stands for a message that is known to be out of date.
const NoMatch = 1

// localVersion numbers the form in which the local copy holds entries:
// flags, state, misses, fingerprint, time, count, and then the key.
const localVersion = 1

const (
	unsentFlag = 1 << iota
	unreadableFlag
	rejectedFlag
	format1Flag
)

func (e *Entry) appendLocal(out []byte) []byte {
	var flags byte
	for i, set := range []bool{e.Unsent, e.Unreadable, e.Rejected, e.Format1} {
		if set {
			flags |= 1 << i
		}
	}
	out = binary.LittleEndian.AppendUint64(append(out, flags, byte(e.State), e.Misses), e.Fingerprint)
	return append(binary.AppendVarint(binary.AppendVarint(out, e.Time.Unix()), int64(e.Count)), e.Key...)
}

func parseLocal(value []byte) Entry {
	const fixed = 11
	seconds, n := binary.Varint(value[fixed:])
	count, m := binary.Varint(value[fixed+n:])
	flags := value[0]
	return Entry{
		Time: time.Unix(seconds, 0).UTC(), Count: int(count), Fingerprint: binary.LittleEndian.Uint64(value[3:]), Key: string(value[fixed+n+m:]),
		State: RowState(value[1]), Misses: value[2],
		Unsent: flags&unsentFlag != 0, Unreadable: flags&unreadableFlag != 0, Rejected: flags&rejectedFlag != 0, Format1: flags&format1Flag != 0,
	}
}
