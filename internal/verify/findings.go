package verify

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nowstream/nowstream/cursor/store"
)

// differences are the verdicts whose rows a report names, in the order in which it keeps them.
var differences = []verdict{missing, stale, extra, expired, excluded, hidden, misplaced, displaced, deadLetter}

// finding is a row that differs.
type finding struct {
	id      string
	verdict verdict
	mend    mend
	// detail is the key of a row to delete, or the reason for a dead letter.
	detail string
}

// mend is what a repair does about a finding.
type mend byte

const (
	leave mend = iota
	publishAgain
	deleteKey
)

// findings keeps them on disk, by verdict and id, since every row of a table may differ.
type findings struct{ list *store.SortedList }

// add replaces an earlier finding with the same id and verdict.
func (f findings) add(found finding) {
	f.list.Add(string(rune(slices.Index(differences, found.verdict)))+found.id, append([]byte{byte(found.mend)}, found.detail...))
}

func (f findings) each(visit func(finding) error) error {
	return f.list.Each(func(key string, value []byte) error {
		return visit(finding{id: key[1:], verdict: differences[key[0]], mend: mend(value[0]), detail: string(value[1:])})
	})
}

// Listing is one of a report's whole lists. It is written from the disk as it is marshalled, which takes json/v2.
type Listing struct {
	findings findings
	// verdict is empty for the keys of the rows to delete.
	verdict verdict
	count   int
}

// Len returns how many rows it names.
func (l Listing) Len() int { return l.count }

// MarshalJSONTo writes a list of ids or of dead letters, or an object of keys by id.
func (l Listing) MarshalJSONTo(out *jsontext.Encoder) error {
	begin, end := jsontext.BeginArray, jsontext.EndArray
	if l.verdict == "" {
		begin, end = jsontext.BeginObject, jsontext.EndObject
	}
	err := out.WriteToken(begin)
	if err == nil && l.count > 0 {
		err = l.findings.each(func(f finding) error { return l.write(out, f) })
	}
	if err != nil {
		return err
	}
	return out.WriteToken(end)
}

func (l Listing) write(out *jsontext.Encoder, f finding) error {
	switch {
	case l.verdict == "" && f.mend == deleteKey:
		if err := out.WriteToken(jsontext.String(f.id)); err != nil {
			return err
		}
		return out.WriteToken(jsontext.String(f.detail))
	case l.verdict != f.verdict:
		return nil
	case l.verdict == deadLetter:
		return json.MarshalEncode(out, DeadLetter{ID: f.id, Reason: f.detail})
	}
	return out.WriteToken(jsontext.String(f.id))
}
