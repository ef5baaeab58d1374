package cursor

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// randomEntry mostly fits the packed form, and now and then lies just outside it.
func randomEntry(random *rand.Rand) Entry {
	stamp := func() time.Time {
		if random.IntN(5) == 0 {
			return []time.Time{{}, time.Unix(0, 0), time.Unix(-1, 0), time.Unix(1, 0), time.Unix(1<<32-1, 0), time.Unix(1<<32, 0)}[random.IntN(6)].UTC()
		}
		return time.Unix(random.Int64N(1<<32), 0).UTC()
	}
	return Entry{
		Time: stamp(), Kept: stamp(), Hash: random.Uint64() >> random.IntN(65),
		Count:   []int{-2, -1, 0, 1, 7, 500, 1<<29 - 2, 1<<29 - 1}[random.IntN(8)],
		Key:     strings.Repeat(fmt.Sprint(random.IntN(10)), []int{0, 0, 5, 127, 128, 300}[random.IntN(6)]),
		Deleted: random.IntN(2) == 0, Unsent: random.IntN(2) == 0, Unreadable: random.IntN(2) == 0,
	}
}

func TestLedgerActsAsAMap(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		var ledger, restored Ledger
		model := map[string]Entry{}
		for step := range 10000 {
			id := fmt.Sprintf([]string{"%032x", "%032x", "%032x", "%032X", "%031xg", "a/%d"}[random.IntN(6)], random.IntN(300))
			var value []byte
			if random.IntN(100) < []int{80, 20}[step/2500%2] {
				model[id] = randomEntry(random)
				ledger.Put(id, model[id])
				value = model[id].Marshal()
			} else {
				delete(model, id)
				ledger.Remove(id)
			}
			if err := restored.Restore(id, value); err != nil {
				t.Fatal(err)
			}
			if _, known := ledger.Get(id); known != (value != nil) {
				t.Fatalf("seed %d, step %d: %s is known: %t", seed, step, id, known)
			}
			if step%250 == 0 {
				expectEntries(t, &ledger, model)
				expectEntries(t, &restored, model)
			}
		}
		if most := 2*300*302 + 4096; len(ledger.keys) > most {
			t.Errorf("seed %d: the keys take %d bytes, more than twice what is live", seed, len(ledger.keys))
		}
	}
}

func expectEntries(t *testing.T, ledger *Ledger, model map[string]Entry) {
	t.Helper()
	for id, want := range model {
		if got, known := ledger.Get(id); !known || got != want {
			t.Fatalf("%s: got %+v, want %+v", id, got, want)
		}
	}
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(id string) bool { return !model[id].Deleted })
	if got := slices.Sorted(ledger.All(func(e Entry) bool { return e.Deleted })); ledger.Len() != len(model) || !slices.Equal(got, want) {
		t.Fatalf("%d entries with %d deleted, want %d with %d", ledger.Len(), len(got), len(model), len(want))
	}
}
