package testtool

import (
	"iter"
	"math/rand/v2"
	"slices"
)

// Mangled yields so many damaged copies of the samples, the same ones every time: a fuzz target's quick run.
func Mangled(count int, samples ...string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		for range count {
			data := []byte(samples[random.IntN(len(samples))])
			for range 1 + random.IntN(3) {
				at := random.IntN(len(data) + 1)
				data = slices.Replace(data, at, min(len(data), at+random.IntN(4)), piece(random, samples)...)
			}
			if !yield(data) {
				return
			}
		}
	}
}

// piece returns any one byte, or a few from a sample.
func piece(random *rand.Rand, samples []string) []byte {
	if random.IntN(4) == 0 {
		return []byte{byte(random.Uint32())}
	}
	sample := samples[random.IntN(len(samples))]
	from := random.IntN(len(sample) + 1)
	return []byte(sample[from:min(len(sample), from+random.IntN(4))])
}
