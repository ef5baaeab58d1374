package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
)

// Parent returns the id of the row that a related record belongs to.
func (m Message) Parent() string { return m.Headers["nowstream.parent_sys_id"] }

// Save is a JSON message of a .changes topic.
type Save struct {
	ID        string `json:"sys_id"`
	At, User  string
	Count     int `json:"sys_mod_count"`
	Unaudited int `json:"unaudited_saves"`
	Changes   []struct {
		Field    string
		Old, New json.RawMessage
	}
}

// String gives the count, the saves before it that were not audited, and the changes: `3 (1 unaudited) state 1>2`.
func (s Save) String() string {
	text := fmt.Sprint(s.Count)
	if s.Unaudited > 0 {
		text += fmt.Sprintf(" (%d unaudited)", s.Unaudited)
	}
	for _, c := range s.Changes {
		text += fmt.Sprintf(" %s %s>%s", c.Field, c.Old, c.New)
	}
	return text
}

// Saves returns what a .changes topic holds, by row, each as its String.
func (r *Rig) Saves(topic string) map[string][]string {
	r.T.Helper()
	saves := map[string][]string{}
	for _, m := range r.Messages(topic) {
		var save Save
		r.must(json.Unmarshal(m.Raw, &save))
		saves[save.ID] = append(saves[save.ID], save.String())
	}
	return saves
}

// Notes returns the texts in a .journal topic, by row.
func (r *Rig) Notes(topic string) map[string][]string {
	r.T.Helper()
	notes := map[string][]string{}
	for _, m := range r.Messages(topic) {
		notes[m.Parent()] = append(notes[m.Parent()], m.Fields()["value"])
	}
	return notes
}

// Files returns, sorted, the whole files that a consumer of an .attachments topic has. It fails the test if a file is
// repeated or differs from the instance's, if a chunk is out of place, or if a delete is of a file that never came.
func (r *Rig) Files(topic string) []string {
	r.T.Helper()
	begun, whole := map[string][]byte{}, map[string]bool{}
	for _, m := range r.Messages(topic) {
		var chunk struct {
			Offset int
			Last   bool
			Data   []byte
		}
		r.must(json.Unmarshal(m.Raw, &chunk))
		id := m.ID()
		_, known := begun[id]
		switch {
		case m.Action() == "delete" && known:
			delete(begun, id)
			delete(whole, id)
			continue
		case m.Action() == "delete", whole[id], chunk.Offset != len(begun[id]):
			r.T.Fatalf("file %s: a %s at %d follows %d bytes (whole: %t)", id, m.Action(), chunk.Offset, len(begun[id]), whole[id])
		}
		begun[id] = append(begun[id], chunk.Data...)
		if chunk.Last {
			want, err := io.ReadAll(r.Instance.OpenAttachment(id))
			r.must(err)
			whole[id] = true
			if !bytes.Equal(begun[id], want) {
				r.T.Fatalf("file %s: got %d bytes, which are not its %d", id, len(begun[id]), len(want))
			}
		}
	}
	return slices.Sorted(maps.Keys(whole))
}
