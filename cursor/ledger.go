package cursor

import (
	"encoding/binary"
	"encoding/hex"
	"iter"
	"strings"
	"time"
)

// Ledger maps row ids to entries, compactly, since some settings make it hold every row of a table.
// The zero Ledger is empty. It is not safe for concurrent use.
type Ledger struct {
	// Nearly all ids are 32 lower-case hex digits, and are held as 16 bytes that the collector need not scan.
	usual table
	// odd holds the other ids, and the entries whose numbers do not fit packed.
	odd map[string]Entry
	// keys holds length-prefixed keys back to back, of which stale bytes belong to no entry any more.
	keys  []byte
	stale int
}

type packed struct {
	id         [16]byte
	hash       uint64
	time, kept uint32
	// countAndFlags is Count+1 above the three flags.
	countAndFlags uint32
	// key is an offset into keys plus one, or zero.
	key uint32
}

const (
	deleted = 1 << iota
	unsent
	unreadable
	flagBits = iota
)

// Len returns the number of entries.
func (l *Ledger) Len() int { return l.usual.count + len(l.odd) }

// Get returns a row's entry.
func (l *Ledger) Get(id string) (Entry, bool) {
	if p := l.findUsual(id); p != nil {
		return l.unpack(*p), true
	}
	entry, ok := l.odd[id]
	return entry, ok
}

func (l *Ledger) findUsual(id string) *packed {
	if l.usual.count > 0 {
		if short, ok := shorten(id); ok {
			return l.usual.find(short)
		}
	}
	return nil
}

// Put sets a row's entry. Times are kept to the second.
func (l *Ledger) Put(id string, e Entry) {
	l.Remove(id)
	short, ok := shorten(id)
	if !ok || !fits(e.Time) || !fits(e.Kept) || uint64(e.Count+1) >= 1<<(32-flagBits) || len(l.keys) >= 1<<31 {
		if l.odd == nil {
			l.odd = map[string]Entry{}
		}
		e.Time, e.Kept = e.Time.Truncate(time.Second).UTC(), e.Kept.Truncate(time.Second).UTC()
		l.odd[strings.Clone(id)] = e
		return
	}
	p := packed{id: short, hash: e.Hash, time: seconds(e.Time), kept: seconds(e.Kept), key: l.addKey(e.Key)}
	p.countAndFlags = uint32(e.Count+1)<<flagBits | bit(e.Deleted, deleted) | bit(e.Unsent, unsent) | bit(e.Unreadable, unreadable)
	l.usual.add(p)
}

// Remove forgets a row.
func (l *Ledger) Remove(id string) {
	delete(l.odd, id)
	if p := l.findUsual(id); p != nil {
		key := p.key
		l.usual.remove(p.id)
		if key != 0 {
			l.stale += len(l.key(key)) + 1
			l.compactKeys()
		}
	}
}

// All yields the ids whose entry keep accepts, in no order. Entries are shown to keep without their Key.
// The ledger must not change meanwhile.
func (l *Ledger) All(keep func(Entry) bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for number := range l.usual.count {
			p := *l.usual.at(number)
			if p.key = 0; keep(l.unpack(p)) && !yield(hex.EncodeToString(p.id[:])) {
				return
			}
		}
		for id, entry := range l.odd {
			if entry.Key = ""; keep(entry) && !yield(id) {
				return
			}
		}
	}
}

func (l *Ledger) unpack(p packed) Entry {
	return Entry{
		Time: moment(p.time), Kept: moment(p.kept), Count: int(p.countAndFlags>>flagBits) - 1, Hash: p.hash, Key: string(l.key(p.key)),
		Deleted: p.countAndFlags&deleted != 0, Unsent: p.countAndFlags&unsent != 0, Unreadable: p.countAndFlags&unreadable != 0,
	}
}

func (l *Ledger) addKey(key string) uint32 {
	if key == "" {
		return 0
	}
	at := uint32(len(l.keys)) + 1
	l.keys = append(binary.AppendUvarint(l.keys, uint64(len(key))), key...)
	return at
}

func (l *Ledger) key(at uint32) []byte {
	if at == 0 {
		return nil
	}
	size, width := binary.Uvarint(l.keys[at-1:])
	return l.keys[int(at)-1+width:][:size]
}

// compactKeys rewrites the keys once half of their bytes are stale.
func (l *Ledger) compactKeys() {
	if l.stale < 4096 || l.stale < len(l.keys)/2 {
		return
	}
	old := Ledger{keys: l.keys}
	l.keys, l.stale = nil, 0
	for number := range l.usual.count {
		p := l.usual.at(number)
		p.key = l.addKey(string(old.key(p.key)))
	}
}

func shorten(id string) (short [16]byte, ok bool) {
	if len(id) != 32 || strings.ContainsAny(id, "ABCDEF") {
		return short, false
	}
	_, err := hex.Decode(short[:], []byte(id))
	return short, err == nil
}

func fits(t time.Time) bool { return t.IsZero() || t.Unix() > 0 && t.Unix() < 1<<32 }

func seconds(t time.Time) uint32 {
	if t.IsZero() {
		return 0
	}
	return uint32(t.Unix())
}

func moment(seconds uint32) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0).UTC()
}

func bit(set bool, flag uint32) uint32 {
	if set {
		return flag
	}
	return 0
}
