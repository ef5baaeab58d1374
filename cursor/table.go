package cursor

import "hash/maphash"

// table maps ids to packed entries in 46 to 51 bytes each, where a Go map takes up to 100.
// The entries lie side by side, and an index with linear probing finds them.
type table struct {
	// blocks are all full but the last, so that growing never copies much.
	blocks [][]packed
	count  int
	// slots holds an entry's number plus one, or zero. Its length is a power of two.
	slots []uint32
}

const (
	blockEntries = 1024
	// minSlots keeps a slot empty in the smallest table too, or a probe would never end.
	minSlots = 8
)

// The ids come from the instance, and need not be random.
var idSeed = maphash.MakeSeed()

func (t *table) at(number int) *packed { return &t.blocks[number/blockEntries][number%blockEntries] }

func (t *table) inSlot(slot int) *packed { return t.at(int(t.slots[slot]) - 1) }

func (t *table) wrap(slot int) int { return slot & (len(t.slots) - 1) }

func (t *table) home(id [16]byte) int { return t.wrap(int(maphash.Comparable(idSeed, id))) }

// slotOf returns the slot that holds the id, or else the empty one that would.
func (t *table) slotOf(id [16]byte) int {
	slot := t.home(id)
	for t.slots[slot] != 0 && t.inSlot(slot).id != id {
		slot = t.wrap(slot + 1)
	}
	return slot
}

// find returns nil for an unknown id. The entry stays where it is until the next add or remove.
func (t *table) find(id [16]byte) *packed {
	if t.count > 0 {
		if slot := t.slotOf(id); t.slots[slot] != 0 {
			return t.inSlot(slot)
		}
	}
	return nil
}

// add stores an entry whose id the table does not hold.
func (t *table) add(p packed) {
	if 4*t.count >= 3*len(t.slots) {
		t.reindex(max(minSlots, 2*len(t.slots)))
	}
	if t.count == 0 {
		t.blocks = [][]packed{nil} // most ledgers stay small
	} else if t.count%blockEntries == 0 {
		t.blocks = append(t.blocks, make([]packed, 0, blockEntries))
	}
	last := len(t.blocks) - 1
	t.blocks[last] = append(t.blocks[last], p)
	t.count++
	t.slots[t.slotOf(p.id)] = uint32(t.count)
}

// remove drops an id that the table holds, and moves the last entry into its place.
func (t *table) remove(id [16]byte) {
	slot, moved := t.slotOf(id), *t.at(t.count - 1)
	t.slots[t.slotOf(moved.id)] = t.slots[slot]
	*t.inSlot(slot) = moved
	t.vacate(slot)

	t.count--
	last := len(t.blocks) - 1
	if t.blocks[last] = t.blocks[last][:t.count%blockEntries]; len(t.blocks[last]) == 0 {
		t.blocks[last], t.blocks = nil, t.blocks[:last]
	}
	if 8*t.count < len(t.slots) && len(t.slots) > minSlots {
		t.reindex(len(t.slots) / 2)
	}
}

// vacate empties a slot, and moves back each later one whose probe would otherwise stop at the gap.
func (t *table) vacate(gap int) {
	for slot := t.wrap(gap + 1); t.slots[slot] != 0; slot = t.wrap(slot + 1) {
		if t.wrap(slot-t.home(t.inSlot(slot).id)) >= t.wrap(slot-gap) {
			t.slots[gap], gap = t.slots[slot], slot
		}
	}
	t.slots[gap] = 0
}

func (t *table) reindex(slots int) {
	t.slots = make([]uint32, slots)
	for number := range t.count {
		t.slots[t.slotOf(t.at(number).id)] = uint32(number + 1)
	}
}
