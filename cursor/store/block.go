package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// Entries are stored in blocks, because bbolt has no checksums and is slow to insert a key.
//
// A block holds the entries of a range of keys, and the ranges leave no gaps. It is stored under its bound,
// which is "b" and the last key of its range, or "c" for the last block. Its value is a checksum, the bound
// before its own, and its entries in order. So a block proves that a key is absent, too.
const (
	blockBytes = 800 // with their bounds, four fill a page
	// A smaller block joins the next one.
	minBlockBytes = blockBytes / 8
)

var (
	lastBound  = []byte("c")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errChecksum = errors.New("a checksum does not match")
	errNoBlock  = errors.New("a block is missing")
)

func appendBound(dst, key []byte) []byte { return append(append(dst, 'b'), key...) }

// entry is a key and its value, which is nil for a tombstone.
type entry struct{ key, value []byte }

func compareKeys(a, b entry) int { return bytes.Compare(a.key, b.key) }

func appendEntry(dst []byte, e entry) []byte {
	dst = append(binary.AppendUvarint(dst, uint64(len(e.key))), e.key...)
	if e.value == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(e.value))+1), e.value...)
}

// cutEntry undoes appendEntry.
func cutEntry(data []byte) (e entry, rest []byte) {
	size, n := binary.Uvarint(data)
	e.key, data = data[n:n+int(size)], data[n+int(size):]
	size, n = binary.Uvarint(data)
	if size == 0 {
		return e, data[n:]
	}
	end := n + int(size) - 1
	e.value = data[n:end:end]
	return e, data[end:]
}

// block holds the entries whose bounds are above after and at most bound.
type block struct{ after, bound, entries []byte }

func (b block) covers(bound []byte) bool {
	return bytes.Compare(b.after, bound) < 0 && bytes.Compare(bound, b.bound) <= 0
}

func (b block) last() bool { return bytes.Equal(b.bound, lastBound) }

func (b block) write(w writer) error {
	value := make([]byte, crc32.Size, crc32.Size+binary.MaxVarintLen32+len(b.after)+1+len(b.entries))
	value = append(appendEntry(value, entry{key: b.after}), b.entries...)
	return w.put(b.bound, seal(b.bound, value))
}

// findBlock returns the block that covers a bound. It is valid until the transaction ends.
func findBlock(r reader, bound []byte) (block, error) {
	key, value := r.seek(bound)
	value, err := unseal(key, value)
	if err != nil {
		return block{}, err
	}
	after, entries := cutEntry(value)
	b := block{after.key, key, entries}
	if !b.covers(bound) {
		return block{}, errNoBlock
	}
	return b, nil
}

func checksum(key, content []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, content)
}

// seal puts a checksum into the room at the start of value.
func seal(key, value []byte) []byte {
	binary.LittleEndian.PutUint32(value, checksum(key, value[crc32.Size:]))
	return value
}

func unseal(key, value []byte) ([]byte, error) {
	if len(value) <= crc32.Size || binary.LittleEndian.Uint32(value) != checksum(key, value[crc32.Size:]) {
		return nil, errChecksum
	}
	return value[crc32.Size:], nil
}

// mergeBlock makes the first of the changes, and all others that fall in the same block, and returns the rest.
// The changes are in order, one for each key.
func mergeBlock(w writer, changes []entry) ([]entry, error) {
	bound := appendBound(nil, changes[0].key)
	b, err := findBlock(w, bound)
	if err != nil {
		return nil, err
	}
	count, size := 0, len(b.entries)
	for ; count < len(changes) && (b.last() || bytes.Compare(changes[count].key, b.bound[1:]) <= 0); count++ {
		size += len(changes[count].key) + len(changes[count].value) + 2
	}
	b.entries = mergeEntries(make([]byte, 0, size), b.entries, changes[:count])
	if len(b.entries) < minBlockBytes && !b.last() {
		next, err := findBlock(w, append(append(bound[:0], b.bound...), 0))
		if err != nil {
			return nil, err
		}
		if err := w.delete(b.bound); err != nil {
			return nil, err
		}
		b.bound, b.entries = next.bound, append(b.entries, next.entries...)
	}
	return changes[count:], b.split(w)
}

func mergeEntries(dst, old []byte, changes []entry) []byte {
	for _, change := range changes {
		for len(old) > 0 {
			e, rest := cutEntry(old)
			order := compareKeys(e, change)
			if order > 0 {
				break
			}
			if order < 0 {
				dst = append(dst, old[:len(old)-len(rest)]...)
			}
			old = rest
		}
		if change.value != nil {
			dst = appendEntry(dst, change)
		}
	}
	return append(dst, old...)
}

// split writes the block as one or more of about equal size.
func (b block) split(w writer) error {
	for len(b.entries) > blockBytes {
		target := len(b.entries) / (len(b.entries)/blockBytes + 1)
		e, rest := cutEntry(b.entries)
		for len(rest) > 0 {
			next, beyond := cutEntry(rest)
			if len(b.entries)-len(beyond) > target {
				break
			}
			e, rest = next, beyond
		}
		if len(rest) == 0 {
			break
		}
		first := block{b.after, appendBound(nil, e.key), b.entries[:len(b.entries)-len(rest)]}
		if err := first.write(w); err != nil {
			return err
		}
		b.after, b.entries = first.bound, rest
	}
	return b.write(w)
}
