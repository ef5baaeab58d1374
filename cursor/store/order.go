package store

import (
	"bytes"
	"slices"
)

// lastOfEachKey returns, in order, the last of the entries of each key.
func lastOfEachKey(entries []entry) []entry {
	ascending := true
	for i := 1; i < len(entries) && ascending; i++ {
		ascending = compareKeys(entries[i-1], entries[i]) < 0
	}
	if ascending {
		return entries
	}
	order := make([]int32, len(entries))
	for i := range order {
		order[i] = int32(len(entries) - 1 - i)
	}
	radixSort(entries, order, make([]int32, len(order)), 0)
	sorted := make([]entry, len(entries))
	for i, from := range order {
		sorted[i] = entries[from]
	}
	return slices.CompactFunc(sorted, func(a, b entry) bool { return bytes.Equal(a.key, b.key) })
}

// radixSort stably sorts the indexes of entries whose keys agree in their first depth bytes.
// With a sort that compares, half of a takeover goes into sorting.
func radixSort(entries []entry, order, spare []int32, depth int) {
	if len(order) <= 8 {
		slices.SortStableFunc(order, func(a, b int32) int { return compareKeys(entries[a], entries[b]) })
		return
	}
	shared := entries[order[0]].key[depth:]
	for i := 1; i < len(order) && len(shared) > 0; i++ {
		for !bytes.HasPrefix(entries[order[i]].key[depth:], shared) {
			shared = shared[:len(shared)-1]
		}
	}
	depth += len(shared)
	digit := func(i int32) int { // 0 for a key that has ended
		if key := entries[i].key; depth < len(key) {
			return int(key[depth]) + 1
		}
		return 0
	}
	var next [258]int32
	for _, i := range order {
		next[digit(i)+1]++
	}
	for d := 1; d < len(next); d++ {
		next[d] += next[d-1]
	}
	for _, i := range order {
		d := digit(i)
		spare[next[d]] = i
		next[d]++
	}
	copy(order, spare)
	for d := 1; d < len(next); d++ {
		if start, end := next[d-1], next[d]; end-start > 1 {
			radixSort(entries, order[start:end], spare, depth+1)
		}
	}
}
