package config

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nowstream/nowstream/internal/problem"
)

// Aliases, lists written with commas, and defaults can each make a small file take any amount of memory.
// So its size is worked out before any of it is stored.
const (
	maxValues        = 1_000_000
	maxExpandedBytes = 32 << 20
	maxStreams       = 20_000 // with the shares; several times the tables of an instance
)

// size is what a node holds once its aliases are followed.
type size struct{ values, bytes int64 }

func (s size) tooLarge() bool { return s.values > maxValues || s.bytes > maxExpandedBytes }

func (s size) refuse(what string) *problem.Problem {
	if s.values > maxValues {
		return problem.Usagef("%s expands to more than %d values", what, maxValues)
	}
	return problem.Usagef("%s expands to more than %d MB", what, maxExpandedBytes>>20)
}

// sizes remembers the size of each anchor, so that each node is visited once.
type sizes map[*yaml.Node]size

// of may stop counting once the size is too large.
func (known sizes) of(n *yaml.Node) size {
	n = resolve(n)
	if s, ok := known[n]; ok {
		return s
	}
	if n.Anchor != "" {
		known[n] = size{values: maxValues + 1} // as it is, should it hold itself
	}
	total := size{int64(itemsIn(n.Value)), int64(len(n.Value))}
	for _, child := range n.Content {
		if total.tooLarge() {
			break
		}
		s := known.of(child)
		total = size{total.values + s.values, total.bytes + s.bytes}
	}
	if n.Anchor != "" {
		known[n] = total
	}
	return total
}

// itemsIn is the most items that splitList can find in a text.
func itemsIn(text string) int { return 1 + strings.Count(text, ",") + strings.Count(text, "\n") }

// checkLength spares the parser a text that has too many values even before its aliases are followed.
func checkLength(text []byte) error { return checkSize(size{values: int64(itemsIn(string(text)))}) }

func checkExpansion(root *yaml.Node) error { return checkSize(sizes{}.of(root)) }

func checkSize(s size) error {
	if s.tooLarge() {
		return s.refuse("the configuration").Remedyf("use defaults in place of aliases, and files for long lists of ids")
	}
	return nil
}

// checkInheritance bounds the streams and shares, each of which holds a copy of defaults.
func checkInheritance(general []entry, listed []*yaml.Node) error {
	var streams int64
	for _, n := range listed {
		streams += int64(itemsIn(resolve(n).Value))
	}
	if streams > maxStreams {
		return problem.Usagef("the configuration lists more than %d streams and shares", maxStreams).Remedyf("use a pattern, such as inc%%, for many tables")
	}
	for _, e := range general {
		if e.key.Value != "defaults" {
			continue
		}
		each := sizes{}.of(e.value)
		if all := (size{each.values * streams, each.bytes * streams}); all.tooLarge() {
			return all.refuse("defaults, copied into each stream and share,").Remedyf("shorten its lists, or use a pattern for many tables")
		}
	}
	return nil
}
