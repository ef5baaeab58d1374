package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// inMemoryAndOnDisk runs a test on a scratch that never fills its memory, and on one that soon does.
func inMemoryAndOnDisk(t *testing.T, test func(*testing.T, *Scratch)) {
	for _, memoryBytes := range []int{1 << 30, 1000} {
		s := NewScratch(t.TempDir(), memoryBytes)
		test(t, s)
		if onDisk := len(s.files) > 0; s.Err() != nil || onDisk != (memoryBytes == 1000) {
			t.Errorf("with %d bytes of memory: %d files, error %v", memoryBytes, len(s.files), s.Err())
		}
		s.Close()
		if left, _ := os.ReadDir(string(s.folder)); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestHashMapAgreesWithAMap(t *testing.T) {
	inMemoryAndOnDisk(t, func(t *testing.T, s *Scratch) {
		random, m, want := rand.New(rand.NewPCG(1, 2)), s.HashMap(16), map[uint64][]byte{}
		// The first keys crowd both ends of the table.
		var keys []uint64
		for i := range uint64(20) {
			keys = append(keys, i, math.MaxUint64-i)
		}
		for range 10_000 {
			keys = append(keys, random.Uint64())
		}
		for i := range 3 * len(keys) {
			key := keys[random.IntN(min(i+1, len(keys)))]
			if got := m.Get(key); !bytes.Equal(got, want[key]) {
				t.Fatalf("step %d: got %q, want %q", i, got, want[key])
			}
			want[key] = bytes.Repeat(fmt.Append(nil, i), []int{0, 1, 3, 4, 100}[random.IntN(5)])
			m.Put(key, want[key])
		}
		var values [][]byte
		m.Each(func(value []byte) { values = append(values, bytes.Clone(value)) })
		maps.DeleteFunc(want, func(_ uint64, value []byte) bool { return len(value) == 0 })
		slices.SortFunc(values, bytes.Compare)
		if !slices.EqualFunc(values, slices.SortedFunc(maps.Values(want), bytes.Compare), bytes.Equal) {
			t.Errorf("Each gave %d values, want %d, or others", len(values), len(want))
		}
	})
}

func TestSortedListCanBeReadAndAddedToInTurn(t *testing.T) {
	inMemoryAndOnDisk(t, func(t *testing.T, s *Scratch) {
		random, list, want := rand.New(rand.NewPCG(1, 2)), s.SortedList(), map[string]string{}
		for _, adds := range []int{0, 2000, 0, 3} {
			for i := range adds {
				key := fmt.Sprint(random.IntN(1000))
				want[key] = fmt.Sprint(adds, i)
				list.Add(key, []byte(want[key]))
			}
			var keys []string
			got := map[string]string{}
			err := list.Each(func(key string, value []byte) error {
				keys, got[key] = append(keys, key), string(value)
				return nil
			})
			if err != nil || !maps.Equal(got, want) || !slices.Equal(keys, slices.Sorted(maps.Keys(want))) {
				t.Fatalf("got %d keys, want %d in order; error %v", len(keys), len(want), err)
			}
		}
		if err := list.Each(func(string, []byte) error { return errClosed }); !errors.Is(err, errClosed) {
			t.Errorf("got %v, want the visitor's error", err)
		}
	})
}

func TestScratchWithoutAFolder(t *testing.T) {
	notAFolder := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(notAFolder, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, notAFolder)
	}
	for _, stateDir := range []string{"", notAFolder} {
		s := NewScratch(stateDir, 1)
		m := s.HashMap(16)
		m.Put(1, []byte("kept"))
		if err := s.Err(); stateDir == "" && (err != nil || !s.InMemory() || string(m.Get(1)) != "kept") {
			t.Errorf("the default folder: got %q and error %v, want it kept in memory", m.Get(1), err)
		} else if stateDir != "" && (err == nil || !strings.Contains(err.Error(), notAFolder)) {
			t.Errorf("a folder that was chosen: got error %v", err)
		}
	}
}
