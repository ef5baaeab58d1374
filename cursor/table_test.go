package cursor

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

func TestTableActsAsAMapWhileItGrowsAndShrinks(t *testing.T) {
	const ids = 5 * blockEntries
	random := rand.New(rand.NewPCG(1, 2))
	var table table
	model := map[[16]byte]uint64{}
	for _, percentAdded := range []int{90, 50, 0, 70, 0} {
		for range 20 * ids {
			var id [16]byte
			binary.BigEndian.PutUint32(id[12:], random.Uint32N(ids))
			want, known := model[id]
			if got := table.find(id); (got != nil) != known || known && got.hash != want {
				t.Fatalf("id %x: found %v, want %d (known: %t)", id, got, want, known)
			}
			if known {
				table.remove(id)
				delete(model, id)
			}
			if random.IntN(100) < percentAdded {
				model[id] = random.Uint64()
				table.add(packed{id: id, hash: model[id]})
			}
		}
		if table.count != len(model) {
			t.Fatalf("%d entries, want %d", table.count, len(model))
		}
	}
	if len(table.blocks) > 0 || len(table.slots) > 8 {
		t.Errorf("an emptied table keeps %d blocks and %d slots", len(table.blocks), len(table.slots))
	}
}

func TestATableOfOneEntryKeepsAnEmptySlot(t *testing.T) {
	var table table
	for edit := range 10 {
		if table.add(packed{}); table.count >= len(table.slots) {
			t.Fatalf("edit %d fills all %d slots", edit, len(table.slots))
		}
		table.remove([16]byte{})
	}
}
