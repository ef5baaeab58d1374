package verify

import (
	"encoding/binary"
	"slices"
	"time"
)

// entry stands for a message.
type entry struct {
	fingerprint, key uint64
	at               int64 // Unix milliseconds
	partition        int32
	kind             entryKind
	// otherPartition says that the stream would write a table's key elsewhere.
	otherPartition bool
	// claimed says that the row needs no read by id: the scan found it, or the stream is publishing it now.
	claimed bool
}

type entryKind uint8

const (
	none    entryKind = iota
	deleted           // the topic had the row, and no longer has
	values
	blank    // a delete that is only a record, which a table keeps
	borrowed // a neighbour's message about the same row, in a table
)

func (e entry) isOwn() bool { return e.kind == values || e.kind == blank }

// The rest of this file gives entries and suspects the form in which they are kept on disk.

const entryBytes = 31

var order = binary.LittleEndian

func (e entry) appendTo(out []byte) []byte {
	out = order.AppendUint64(order.AppendUint64(order.AppendUint64(out, e.fingerprint), e.key), uint64(e.at))
	return append(order.AppendUint32(out, uint32(e.partition)), byte(e.kind), byteOf(e.otherPartition), byteOf(e.claimed))
}

func byteOf(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func parseEntry(b []byte) entry {
	return entry{
		fingerprint: order.Uint64(b), key: order.Uint64(b[8:]), at: int64(order.Uint64(b[16:])), partition: int32(order.Uint32(b[24:])),
		kind: entryKind(b[28]), otherPartition: b[29] == 1, claimed: b[30] == 1,
	}
}

func parseEntries(b []byte) (entries []entry) {
	for one := range slices.Chunk(b, entryBytes) {
		entries = append(entries, parseEntry(one))
	}
	return entries
}

// suspect is a row that seems to differ, and what the topic held of it at the time.
type suspect struct {
	row  sighting
	held entry
	// key is that under which the topic holds the row, if it is known.
	key string
}

func (s suspect) marshal() []byte {
	row := s.row
	out := append(s.held.appendTo(nil), byte(row.state))
	for _, number := range []int64{
		int64(row.fingerprint), int64(row.key), int64(row.partition), row.updated.Unix(), row.created.Unix(), int64(row.modCount), int64(len(row.failure)),
	} {
		out = binary.AppendVarint(out, number)
	}
	return append(append(out, row.failure...), s.key...)
}

func parseSuspect(b []byte) suspect {
	held, state, rest := parseEntry(b), state(b[entryBytes]), b[entryBytes+1:]
	next := func() int64 {
		number, size := binary.Varint(rest)
		rest = rest[size:]
		return number
	}
	row := sighting{
		state: state, fingerprint: uint64(next()), key: uint64(next()), partition: int32(next()),
		updated: time.Unix(next(), 0).UTC(), created: time.Unix(next(), 0).UTC(), modCount: int(next()),
	}
	failureBytes := next()
	row.failure = string(rest[:failureBytes])
	return suspect{row: row, held: held, key: string(rest[failureBytes:])}
}
