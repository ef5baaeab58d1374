package cursor

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Entry is the version of a row that was dealt with last.
type Entry struct {
	// Time is zero and Count is -1 where the row has none.
	Time  time.Time `json:"time,omitzero"`
	Count int       `json:"count"`
	// Hash is the fingerprint of the row's values, or zero where the stream takes none.
	Hash uint64 `json:"hash,omitzero,string"`
	// Key is the row's key, where that is not its id and a delete will need it.
	Key string `json:"key,omitempty"`
	// Kept is the time up to which the entry is needed: it may expire once the stream has settled past it.
	Kept time.Time `json:"kept,omitzero"`
	// Deleted marks a row whose delete has been dealt with.
	Deleted bool `json:"deleted,omitzero"`
	// Unsent marks a row that the topic has never held.
	Unsent bool `json:"unsent,omitzero"`
	// Unreadable marks a row that the instance could not render since, and that has had its dead letter.
	Unreadable bool `json:"unreadable,omitzero"`
}

// Marshal returns the entry's value in the ledger topic.
func (e Entry) Marshal() []byte { return Marshal(e) }

// Key returns a row's key in the ledger topic.
func Key(stream string, generation int, id string) []byte {
	key := make([]byte, 0, len(stream)+len(id)+8)
	key = append(append(key, stream...), '/')
	key = append(strconv.AppendInt(key, int64(generation), 10), '/')
	return append(key, id...)
}

// ParseKey undoes Key.
func ParseKey(key []byte) (stream string, generation int, id string, err error) {
	stream, rest, _ := strings.Cut(string(key), "/")
	number, id, _ := strings.Cut(rest, "/")
	if generation, err = strconv.Atoi(number); err != nil || id == "" || strconv.Itoa(generation) != number {
		return "", 0, "", errors.New("its key is not stream/generation/id")
	}
	return stream, generation, id, nil
}

// Restore applies a value from the ledger topic; nil is a tombstone.
func (l *Ledger) Restore(id string, value []byte) error {
	if value == nil {
		l.Remove(id)
		return nil
	}
	entry, err := Unmarshal[Entry](value)
	if err != nil {
		return fmt.Errorf("ledger entry %.64q: %w", id, err)
	}
	l.Put(id, entry)
	return nil
}
