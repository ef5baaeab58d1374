package store

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// A HashMap is a table of slots with linear probing. A slot holds a key, a size and the value, or for a long value
// its place in an overflow log. A key's first slot follows from its top bits, so the table is nearly in order,
// and can be doubled by reading and writing it from end to end.
//
// It is read and written by system calls: a mapped file's pages would count as the process's memory.
const (
	slotHeader = 9
	// The size byte is zero in a free slot, and otherwise one more than the value's length, or this.
	overflowed   = 255
	overflowSize = 12 // an offset and a length

	firstBits    = 6
	probeSlots   = 8
	sweepSlots   = 4096
	maxLoadTenth = 6
)

// HashMap maps evenly spread hashes to values, in bounded memory.
type HashMap struct {
	slots, overflow space
	slotBytes       int
	bits            int
	// used counts the slots with a key, and end is past the last of them. Probing never wraps around.
	used, end, overflowEnd int64

	// The last slot that was looked for, since most keys are read and then written.
	key    uint64
	at     int64
	slot   []byte
	probed []byte
}

// HashMap returns an empty map. Values of up to usualBytes, which must be less than 254, take no second read.
func (s *Scratch) HashMap(usualBytes int) *HashMap {
	slotBytes := slotHeader + max(usualBytes, overflowSize)
	return &HashMap{slots: space{scratch: s}, overflow: space{scratch: s}, slotBytes: slotBytes, bits: firstBits, probed: make([]byte, probeSlots*slotBytes)}
}

func keyOf(slot []byte) uint64 { return binary.LittleEndian.Uint64(slot) }
func isFree(slot []byte) bool  { return slot[slotHeader-1] == 0 }

func (m *HashMap) home(key uint64) int64 { return int64(key >> (64 - m.bits)) }

// find sets slot to the key's, or to the free one that it would take.
func (m *HashMap) find(key uint64) {
	if m.slot != nil && m.key == key {
		return
	}
	for m.key, m.at = key, m.home(key); ; {
		m.slots.read(m.probed, m.at*int64(m.slotBytes))
		for slot := range slices.Chunk(m.probed, m.slotBytes) {
			if isFree(slot) || keyOf(slot) == key {
				m.slot = slot
				return
			}
			m.at++
		}
	}
}

// Get returns a key's value, which is empty if it has none, and valid until the map is next used.
func (m *HashMap) Get(key uint64) []byte {
	if m.used == 0 {
		return nil
	}
	m.find(key)
	return m.valueOf(m.slot)
}

func (m *HashMap) valueOf(slot []byte) []byte {
	size, held := int(slot[slotHeader-1]), slot[slotHeader:]
	if size != overflowed {
		return held[:max(size-1, 0)]
	}
	value := make([]byte, binary.LittleEndian.Uint32(held[8:]))
	m.overflow.read(value, int64(binary.LittleEndian.Uint64(held)))
	return value
}

// Put sets a key's value. An empty one removes it.
func (m *HashMap) Put(key uint64, value []byte) {
	m.find(key)
	if isFree(m.slot) {
		if len(value) == 0 {
			return
		}
		m.used, m.end = m.used+1, max(m.end, m.at+1)
	}
	binary.LittleEndian.PutUint64(m.slot, key)
	if held := m.slot[slotHeader:]; len(value) <= len(held) {
		m.slot[slotHeader-1] = byte(copy(held, value) + 1)
	} else {
		m.slot[slotHeader-1] = overflowed
		binary.LittleEndian.PutUint64(held, uint64(m.overflowEnd))
		binary.LittleEndian.PutUint32(held[8:], uint32(len(value)))
		m.overflow.write(value, m.overflowEnd)
		m.overflowEnd += int64(len(value))
	}
	m.slots.write(m.slot, m.at*int64(m.slotBytes))
	if 10*m.used > maxLoadTenth<<m.bits {
		m.double()
	}
}

// Each visits every value, which is valid until visit returns. The map must not be changed meanwhile.
func (m *HashMap) Each(visit func(value []byte)) {
	m.eachSlot(func(slot []byte) {
		if value := m.valueOf(slot); len(value) > 0 {
			visit(value)
		}
	})
}

// eachSlot visits the slots in order, up to a free one past the last key.
func (m *HashMap) eachSlot(visit func(slot []byte)) {
	chunk := make([]byte, min(m.end+1, sweepSlots)*int64(m.slotBytes))
	for at := int64(0); at <= m.end; at += sweepSlots {
		m.slots.read(chunk, at*int64(m.slotBytes))
		for slot := range slices.Chunk(chunk, m.slotBytes) {
			visit(slot)
		}
	}
}

// double moves the keys to a table of twice the size. Only those between two free slots can be out of order.
func (m *HashMap) double() {
	doubled := space{scratch: m.slots.scratch}
	var cluster, out []byte
	var written, end int64
	m.bits++
	m.eachSlot(func(slot []byte) {
		if !isFree(slot) {
			cluster = append(cluster, slot...)
			return
		}
		if len(cluster) == 0 {
			return
		}
		for _, slot := range slices.SortedFunc(slices.Chunk(cluster, m.slotBytes), func(a, b []byte) int { return cmp.Compare(keyOf(a), keyOf(b)) }) {
			gap := max(0, m.home(keyOf(slot))-end)
			out, end = append(append(out, make([]byte, gap*int64(m.slotBytes))...), slot...), end+gap+1
		}
		cluster = cluster[:0]
		if len(out) >= sweepSlots*m.slotBytes {
			doubled.write(out, written)
			out, written = out[:0], written+int64(len(out))
		}
	})
	doubled.write(out, written)
	discard(m.slots.file)
	m.slots, m.end, m.slot = doubled, end, nil
}
