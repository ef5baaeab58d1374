package store

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
)

const (
	// runBytes is how much is sorted in memory.
	runBytes = 4 << 20
	// A run is written and read back in chunks, each with its length and a checksum.
	chunkBytes = 16 << 10
	// batchBytes is how much of the merged runs is handed on at once.
	batchBytes = 256 << 10
)

// sorter puts a topic's entries in order in bounded memory. Taken as they come, each would rewrite a page.
type sorter struct {
	folder  folder // "" if there is none: the runs are then handed on as they are
	apply   func(changes []entry) error
	pending []byte
	sorted  []entry

	spill *os.File
	ends  []int64 // of the runs in spill
}

func (s *sorter) add(e entry) error {
	s.pending = appendEntry(s.pending, e)
	if len(s.pending) < runBytes {
		return nil
	}
	if s.folder == "" {
		return s.apply(s.takeRun())
	}
	return s.spillRun()
}

// takeRun returns the pending entries, which are valid until the next add.
func (s *sorter) takeRun() []entry {
	s.sorted = lastOfEachKey(appendEntries(s.sorted[:0], s.pending))
	s.pending = s.pending[:0]
	return s.sorted
}

func appendEntries(dst []entry, data []byte) []entry {
	for len(data) > 0 {
		var e entry
		e, data = cutEntry(data)
		dst = append(dst, e)
	}
	return dst
}

func (s *sorter) spillRun() error {
	if s.spill == nil {
		spill, err := s.folder.createTemp()
		if err != nil {
			return err
		}
		s.spill = spill
	}
	out := bufio.NewWriterSize(s.spill, batchBytes)
	chunk := make([]byte, crc32.Size, 2*chunkBytes)
	run := s.takeRun()
	for i, e := range run {
		chunk = appendEntry(chunk, e)
		if len(chunk) >= chunkBytes || i == len(run)-1 {
			_, _ = out.Write(binary.AppendUvarint(nil, uint64(len(chunk)))) // Flush reports errors
			_, _ = out.Write(seal(nil, chunk))
			chunk = chunk[:crc32.Size]
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := s.spill.Seek(0, io.SeekCurrent)
	s.ends = append(s.ends, end)
	return err
}

// finish hands on all that was added, and stops early if interrupted returns an error.
func (s *sorter) finish(interrupted func() error) error {
	if s.spill == nil {
		return s.apply(s.takeRun())
	}
	if err := s.spillRun(); err != nil {
		return err
	}
	var open runs
	var start int64
	for i, end := range s.ends {
		r := &run{number: i, size: end - start, in: bufio.NewReaderSize(io.NewSectionReader(s.spill, start, end-start), 16)}
		if more, err := r.advance(); err != nil {
			return err
		} else if more {
			open = append(open, r)
		}
		start = end
	}
	heap.Init(&open)
	var previous []byte
	for first := true; len(open) > 0; first = false {
		if head := open[0].head; first || !bytes.Equal(head.key, previous) {
			s.pending, previous = appendEntry(s.pending, head), append(previous[:0], head.key...)
		}
		if more, err := open[0].advance(); err != nil {
			return err
		} else if more {
			heap.Fix(&open, 0)
		} else {
			heap.Pop(&open)
		}
		if len(s.pending) >= batchBytes || len(open) == 0 {
			if err := cmp.Or(interrupted(), s.apply(s.takeRun())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sorter) close() { discard(s.spill) }

// run reads back one sorted run.
type run struct {
	number      int
	size        int64
	in          *bufio.Reader
	chunk, rest []byte
	head        entry
}

func (r *run) advance() (more bool, err error) {
	if len(r.rest) == 0 {
		size, err := binary.ReadUvarint(r.in)
		switch {
		case errors.Is(err, io.EOF) && r.size == 0:
			return false, nil
		case err != nil:
			return false, err
		case size > uint64(r.size):
			return false, errChecksum
		}
		r.size -= int64(len(binary.AppendUvarint(nil, size))) + int64(size)
		r.chunk = slices.Grow(r.chunk[:0], int(size))[:size]
		if _, err := io.ReadFull(r.in, r.chunk); err != nil {
			return false, err
		}
		r.rest, err = unseal(nil, r.chunk)
		if err != nil {
			return false, err
		}
	}
	r.head, r.rest = cutEntry(r.rest)
	return true, nil
}

// runs is a heap by key, and for the same key the latest run first.
type runs []*run

func (h runs) Len() int      { return len(h) }
func (h runs) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h runs) Less(i, j int) bool {
	return cmp.Or(bytes.Compare(h[i].head.key, h[j].head.key), h[j].number-h[i].number) < 0
}
func (h *runs) Push(r any) { *h = append(*h, r.(*run)) }
func (h *runs) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
