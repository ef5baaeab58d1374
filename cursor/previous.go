package cursor

import (
	"bytes"
	"cmp"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"
)

// previousSuffix follows the generation in the key of a Previous. It keeps those records out of the scans of entries.
const previousSuffix = ".previous"

// Previous is what the ledger holds of a row's values, for a stream that keeps them. The zero value is nothing.
type Previous struct {
	// Row is the row as last published. Watched has the fields that old and changed() name, as last read,
	// whether or not that was published. Each is a JSON object after masks, or empty.
	Row, Watched string
	// Class is the table whose columns they have.
	Class string
}

// IsZero reports whether it holds no values.
func (p Previous) IsZero() bool { return p.Row == "" && p.Watched == "" }

type storedPrevious struct {
	Class   string         `json:"class"`
	Row     jsontext.Value `json:"row"`
	Watched jsontext.Value `json:"watched"`
}

// isPreviousKey tells STREAM/GENERATION.previous/ID from the key of an entry.
func isPreviousKey(key []byte) bool {
	_, rest, _ := bytes.Cut(key, []byte("/"))
	generation, _, _ := bytes.Cut(rest, []byte("/"))
	return bytes.HasSuffix(generation, []byte(previousSuffix))
}

func (l Ledger) previousPrefix() string { return l.prefix[:len(l.prefix)-1] + previousSuffix + "/" }

// Previous returns what the ledger holds of a row's values. A damaged record counts as none.
func (l Ledger) Previous(id string) (p Previous) {
	l.all.note(l.all.copy.Get([]byte(l.previousPrefix()+id), func(value []byte) {
		stored, err := Unmarshal[storedPrevious](value)
		if err != nil {
			return
		}
		object := func(text jsontext.Value) string {
			if text.Kind() != '{' {
				return ""
			}
			return string(text)
		}
		p = Previous{Row: object(stored.Row), Watched: object(stored.Watched), Class: stored.Class}
	}))
	return p
}

// PreviousIDs returns up to limit ids that have a Previous, from one id on.
func (l Ledger) PreviousIDs(from string, limit int) (ids []string) {
	prefix := l.previousPrefix()
	l.all.note(l.all.copy.Scan([]byte(prefix+from), pastPrefix(prefix), func(key, _ []byte) bool {
		ids = append(ids, string(key[len(prefix):]))
		return len(ids) < limit
	}))
	return ids
}

// HoldsPrevious reports whether any row has a Previous.
func (l Ledger) HoldsPrevious() bool { return len(l.PreviousIDs("", 1)) > 0 }

// PreviousRecord makes the record that writes a row's Previous, or removes it if that is zero.
func (l Ledger) PreviousRecord(id string, p Previous) *kgo.Record {
	record := &kgo.Record{Topic: l.all.topic, Partition: l.all.partition, Key: []byte(l.previousPrefix() + id)}
	if p.IsZero() {
		return record
	}
	const overhead = 64
	out := strconv.AppendInt(append(make([]byte, 0, overhead+len(p.Class)+len(p.Row)+len(p.Watched)), formatKey...), Format, 10)
	out, _ = jsontext.AppendQuote(append(out, `,"class":`...), p.Class) // a table's name is valid UTF-8
	out = append(append(out, `,"row":`...), cmp.Or(p.Row, "null")...)
	if p.Watched != "" {
		out = append(append(out, `,"watched":`...), p.Watched...)
	}
	record.Value = append(out, '}')
	return record
}

// AddPrevious adds a record that PreviousRecord has made. The local copy holds its value as it is.
func (c *Changes) AddPrevious(record *kgo.Record) {
	c.Records, c.local = append(c.Records, record), append(c.local, record.Value)
}

// Replaced names the ledger that a set or a reset has retired. A changelog goes on from the rows in it, and a table with its keys.
type Replaced struct {
	Generation int    `json:"generation"`
	Source     Source `json:"source"`
	Topic      Topic  `json:"topic"`
	LedgerID   string `json:"ledger_id,omitempty"`
}

// AsReplaced returns what a cursor that takes this one's place must know of it. It is nil for a feed that is no changelog.
func (c Cursor) AsReplaced() *Replaced {
	switch {
	case !c.Begun():
		return c.Replaced
	case c.Source.Envelope == "" && !c.Topic.IsTable():
		return nil
	}
	return &Replaced{Generation: c.Generation, Source: c.Source, Topic: c.Topic, LedgerID: c.LedgerID}
}
