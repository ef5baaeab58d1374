package cursor

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Related is a stream's place in one kind of related record. What it has published for each row is in a RelatedLedger.
type Related struct {
	// Generation names that ledger, and Topic is what it describes. Topic is zero until the kind first runs.
	Generation int   `json:"generation,omitzero"`
	Topic      Topic `json:"topic,omitzero"`
	// Republish has the first run ignore what the topic holds, and Since has it leave out older records. An operator asked for either.
	Republish bool      `json:"republish,omitzero"`
	Since     time.Time `json:"since,omitzero"`
	// Settled is the time before which every record that was stamped has been heard of.
	Settled time.Time `json:"settled,omitzero"`

	// HistoryOwed asks for a read of the records of every row in the ledger, which has come to the id HistoryFrom.
	HistoryOwed bool   `json:"history_owed,omitzero"`
	HistoryFrom string `json:"history_from,omitempty"`
	// Compared is when the last comparison of every row's records ended, and CompareFrom is where the one under way stands.
	Compared    time.Time `json:"compared,omitzero"`
	CompareFrom string    `json:"compare_from,omitempty"`
	// Hidden is set while ACLs are known to hide records.
	Hidden *HiddenRecords `json:"hidden,omitempty"`

	// Failed counts the records that have had a dead letter and are still not published. Failed downloads are in Files.
	Failed int64 `json:"failed,omitzero"`

	Files Files `json:"files,omitzero"`
}

// HiddenRecords names some rows of which Count records are hidden, or an unknown number if it is zero.
type HiddenRecords struct {
	Parents []string `json:"parents"`
	Count   int      `json:"count,omitzero"`
}

// Files is what only attachments need, since they alone are deleted.
type Files struct {
	// Published and Failed count those in the ledger, and Held the deletes that the guard holds.
	Published int64 `json:"published,omitzero"`
	Failed    int64 `json:"failed,omitzero"`
	Held      int64 `json:"held,omitzero"`
	// Counted is how many attachments of the table the instance had from before CountedBefore, and CountedBytes their size.
	Counted       int64     `json:"counted,omitzero"`
	CountedBytes  int64     `json:"counted_bytes,omitzero"`
	CountedBefore time.Time `json:"counted_before,omitzero"`
	// SearchOwed asks for a search for removed files, and SearchFrom is where the one under way stands.
	SearchOwed bool   `json:"search_owed,omitzero"`
	SearchFrom string `json:"search_from,omitempty"`
}

// ChangeRelated changes the place in one kind, and leaves other copies of the cursor as they are.
func (c *Cursor) ChangeRelated(kind string, change func(*Related)) {
	all := map[string]Related{}
	maps.Copy(all, c.Related)
	place := all[kind]
	change(&place)
	all[kind], c.Related = place, all
}

// RelatedLedger is a read-only view of what a stream has published of one kind. Its keys are STREAM:KIND/GENERATION/ and then:
//
//	row/ID           a Parent
//	seen/ID/NUMBER   a full part of its set of records
//	file/ID/FILE     a File
//	gone/ID/FILE     a file that a listing lacked, and whose delete waits for the guard
//	failed/RECORD    a Failure
//	due/TIME/ID      a row whose records are to be read, at once if TIME is zero
type RelatedLedger struct{ keys Ledger }

// Related returns the ledger of one generation of a stream's kind.
func (l *Ledgers) Related(stream, kind string, generation int) RelatedLedger {
	return RelatedLedger{l.Of(stream+":"+kind, generation)}
}

// RelatedGenerations lists those of a stream's kind that have entries.
func (l *Ledgers) RelatedGenerations(stream, kind string) []int {
	return l.Generations(stream + ":" + kind)
}

// relatedLead begins each value of a RelatedLedger, which the local copy keeps as it is.
var relatedLead = fmt.Appendf(nil, `{"format":%d,"related":`, Format)

func isRelated(value []byte) bool { return bytes.HasPrefix(value, relatedLead) }

type storedRelated[T any] struct {
	Related T `json:"related"`
}

// parseRelated gives the zero value for a damaged one, whose records are then published again.
func parseRelated[T any](value []byte) T {
	stored, _ := Unmarshal[storedRelated[T]](value)
	return stored.Related
}

func setRelated[T any](c *Changes, l RelatedLedger, key string, value T) {
	c.put(l, key, marshalAs(Format, storedRelated[T]{value}))
}

// put removes the key if the value is nil.
func (c *Changes) put(l RelatedLedger, key string, value []byte) {
	all := l.keys.all
	c.Records = append(c.Records, &kgo.Record{Topic: all.topic, Partition: all.partition, Key: []byte(l.keys.prefix + key), Value: value})
	c.local = append(c.local, value)
}

// get visits a key's value, if it has one.
func (l RelatedLedger) get(key string, visit func(value []byte)) {
	l.keys.all.note(l.keys.all.copy.Get([]byte(l.keys.prefix+key), visit))
}

// scan visits the keys under a prefix that ends in a slash, or is empty, and gives them without it.
func (l RelatedLedger) scan(prefix, from string, visit func(key string, value []byte) (more bool)) {
	prefix = l.keys.prefix + prefix
	l.keys.all.note(l.keys.all.copy.Scan([]byte(prefix+from), pastPrefix(prefix), func(key, value []byte) bool {
		return visit(string(key[len(prefix):]), value)
	}))
}

// IsEmpty reports whether it has no key.
func (l RelatedLedger) IsEmpty() bool {
	empty := true
	l.scan("", "", func(string, []byte) bool {
		empty = false
		return false
	})
	return empty
}

// Clear removes up to limit keys.
func (l RelatedLedger) Clear(c *Changes, limit int) {
	before := len(c.Records)
	l.scan("", "", func(key string, _ []byte) bool {
		c.put(l, key, nil)
		return len(c.Records) < before+limit
	})
}

// Parent is what is known of one row's records of a kind.
type Parent struct {
	// Read is the time before which its records have all been read.
	Read time.Time `json:"read,omitzero"`
	// Expired is set where the set was rebuilt from the topic, until the first read. Older records are taken for published and expired.
	Expired time.Time `json:"expired,omitzero"`
	// Changed is when the row was last found changed, while records of that may still come. Next is when they are read again.
	Changed time.Time `json:"changed,omitzero"`
	Next    time.Time `json:"next,omitzero"`
	// Count is the sys_mod_count of its last published save. Saves up to Excused are no longer waited for.
	Count   int `json:"count,omitzero"`
	Excused int `json:"excused,omitzero"`
}

type storedParent struct {
	Parent
	// Seen is the newest part of the set, which follows so many full Parts.
	Seen  []byte `json:"seen,omitempty"`
	Parts int    `json:"parts,omitzero"`
}

const (
	hashBytes = 8
	// partBytes bounds what is written again when a row gains a record.
	partBytes = 256 * hashBytes
)

// ParentState is a Parent with the set of its records that are dealt with. It holds a hash of each id.
type ParentState struct {
	Parent
	ID string

	ledger RelatedLedger
	stored storedParent
	seen   map[uint64]bool
	added  []byte
}

// Parent loads a row's state.
func (l RelatedLedger) Parent(id string) *ParentState {
	p := &ParentState{ID: id, ledger: l, seen: map[uint64]bool{}}
	l.get("row/"+id, func(value []byte) { p.stored = parseRelated[storedParent](value) })
	p.Parent = p.stored.Parent
	load := func(hashes []byte) {
		for ; len(hashes) >= hashBytes; hashes = hashes[hashBytes:] {
			p.seen[binary.BigEndian.Uint64(hashes)] = true
		}
	}
	load(p.stored.Seen)
	if p.stored.Parts > 0 {
		l.scan(under("seen", id), "", func(_ string, value []byte) bool {
			load(parseRelated[[]byte](value))
			return true
		})
	}
	return p
}

// under escapes the id, which may hold a slash.
func under(section, id string) string { return section + "/" + url.PathEscape(id) + "/" }

// Seen reports whether a record is dealt with.
func (p *ParentState) Seen(id string) bool { return p.seen[xxhash.Sum64String(id)] }

// HasSeenAny reports whether any record is.
func (p *ParentState) HasSeenAny() bool { return len(p.seen) > 0 }

// See notes that a record is dealt with.
func (p *ParentState) See(id string) {
	if hash := xxhash.Sum64String(id); !p.seen[hash] {
		p.seen[hash], p.added = true, binary.BigEndian.AppendUint64(p.added, hash)
	}
}

// Save writes what has changed, and moves the row's timed read to Next. Call it once for a transaction.
func (p *ParentState) Save(c *Changes) {
	if p.Parent == p.stored.Parent && len(p.added) == 0 {
		return
	}
	if was := p.stored.Next; !was.Equal(p.Next) {
		if !was.IsZero() {
			c.put(p.ledger, dueKey(was, p.ID), nil)
		}
		if !p.Next.IsZero() {
			setRelated(c, p.ledger, dueKey(p.Next, p.ID), true)
		}
	}
	s := &p.stored
	s.Parent, s.Seen, p.added = p.Parent, slices.Concat(s.Seen, p.added), nil
	for ; len(s.Seen) > partBytes; s.Seen, s.Parts = s.Seen[partBytes:], s.Parts+1 {
		setRelated(c, p.ledger, under("seen", p.ID)+strconv.Itoa(s.Parts), s.Seen[:partBytes])
	}
	if s.Parent == (Parent{}) && len(s.Seen) == 0 {
		c.put(p.ledger, "row/"+p.ID, nil)
	} else {
		setRelated(c, p.ledger, "row/"+p.ID, *s)
	}
}

const dueDigits = 12

func dueKey(at time.Time, id string) string {
	return fmt.Sprintf("due/%0*d/%s", dueDigits, max(at.Unix(), 0), id)
}

// Due is a row whose records are to be read.
type Due struct {
	ID, key string
}

// After returns where a listing goes on after this one.
func (d Due) After() string { return After(d.key) }

// MarkDue has a row's records read at once.
func (l RelatedLedger) MarkDue(c *Changes, id string) {
	setRelated(c, l, dueKey(time.Time{}, id), true)
}

// IsMarked reports whether MarkDue's mark is on a row.
func (l RelatedLedger) IsMarked(id string) (marked bool) {
	l.get(dueKey(time.Time{}, id), func([]byte) { marked = true })
	return marked
}

// Done removes the mark.
func (l RelatedLedger) Done(c *Changes, d Due) { c.put(l, "due/"+d.key, nil) }

// Due lists up to limit rows that are due by now, from an After on.
func (l RelatedLedger) Due(from string, now time.Time, limit int) (due []Due) {
	l.scan("due/", from, func(key string, _ []byte) bool {
		digits, id, _ := strings.Cut(key, "/")
		at, _ := strconv.ParseInt(digits, 10, 64) // a damaged one is due
		if at <= now.Unix() {
			due = append(due, Due{id, key})
		}
		return at <= now.Unix() && len(due) < limit
	})
	return due
}

// Failure marks a record that has had a dead letter. Reads pass over it unless Retry is set.
type Failure struct {
	Retry bool `json:"retry,omitzero"`
}

// Failure returns nil if a record has no mark.
func (l RelatedLedger) Failure(id string) (failure *Failure) {
	l.get("failed/"+id, func(value []byte) { failure = new(parseRelated[Failure](value)) })
	return failure
}

// SetFailure writes the mark, or with nil removes it.
func (l RelatedLedger) SetFailure(c *Changes, id string, failure *Failure) {
	if failure == nil {
		c.put(l, "failed/"+id, nil)
	} else {
		setRelated(c, l, "failed/"+id, *failure)
	}
}

// FailedIDs lists up to limit marked records, from an id on.
func (l RelatedLedger) FailedIDs(from string, limit int) (ids []string) {
	l.scan("failed/", from, func(id string, _ []byte) bool {
		ids = append(ids, id)
		return len(ids) < limit
	})
	return ids
}

// FileProgress says that a file is published up to Offset.
type FileProgress struct {
	Offset int64 `json:"offset,omitzero"`
	Chunks int   `json:"chunks,omitzero"`
	// Sum is the SHA-256 of the bytes before Offset.
	Sum string `json:"sum,omitempty"`
}

// File is an attachment of which the topic has a part or, if Done, all.
// One that Failed has had its dead letter, and is left alone unless Retry is set.
type File struct {
	FileProgress
	Done   bool `json:"done,omitzero"`
	Failed bool `json:"failed,omitzero"`
	Retry  bool `json:"retry,omitzero"`
	// Key and Table are those of its chunks, which its delete must have too.
	Key   []byte `json:"key"`
	Table string `json:"table"`
}

// Files returns a row's files by id.
func (l RelatedLedger) Files(parent string) map[string]File {
	files := map[string]File{}
	l.scan(under("file", parent), "", func(id string, value []byte) bool {
		files[id] = parseRelated[File](value)
		return true
	})
	return files
}

// CountFiles counts those of all rows.
func (l RelatedLedger) CountFiles() (count int64) {
	l.scan("file/", "", func(string, []byte) bool {
		count++
		return true
	})
	return count
}

// SetFile writes a file, or with nil removes it.
func (l RelatedLedger) SetFile(c *Changes, parent, id string, file *File) {
	if file == nil {
		c.put(l, under("file", parent)+id, nil)
	} else {
		setRelated(c, l, under("file", parent)+id, *file)
	}
}

// ParentsWithFiles lists up to limit of them, from the start or from an AfterFilesOf.
func (l RelatedLedger) ParentsWithFiles(from string, limit int) (ids []string) {
	l.scan("file/", from, func(key string, _ []byte) bool {
		if id, _ := cutParent(key); len(ids) == 0 || ids[len(ids)-1] != id {
			ids = append(ids, id)
		}
		return len(ids) < limit
	})
	return ids
}

// AfterFilesOf returns where ParentsWithFiles goes on after a row.
func AfterFilesOf(id string) string { return string(pastPrefix(url.PathEscape(id) + "/")) }

func cutParent(key string) (parent, rest string) {
	escaped, rest, _ := strings.Cut(key, "/")
	parent, _ = url.PathUnescape(escaped) // under has escaped it
	return parent, rest
}

// Gone names a file that a listing lacked.
type Gone struct{ Parent, ID string }

// SetGone adds or removes the mark.
func (l RelatedLedger) SetGone(c *Changes, file Gone, gone bool) {
	if gone {
		setRelated(c, l, under("gone", file.Parent)+file.ID, true)
	} else {
		c.put(l, under("gone", file.Parent)+file.ID, nil)
	}
}

// EachGone visits the marked files of a row, or with "" those of all rows.
func (l RelatedLedger) EachGone(parent string, visit func(Gone) (more bool)) {
	if parent != "" {
		l.scan(under("gone", parent), "", func(id string, _ []byte) bool { return visit(Gone{parent, id}) })
		return
	}
	l.scan("gone/", "", func(key string, _ []byte) bool {
		parent, id := cutParent(key)
		return visit(Gone{parent, id})
	})
}
