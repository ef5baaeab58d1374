package store

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/nowstream/nowstream/internal/problem"
)

// Scratch is temporary storage for a command whose working data grows with a table. Each of its lists and maps moves
// to a file under state_dir once it has outgrown a little memory. It is not safe for concurrent use.
//
// They report no errors themselves. After a failure they lose data, so check Err before anything is made of them.
type Scratch struct {
	stateDir    string
	folder      folder
	memoryBytes int
	files       []*os.File
	// inMemory is set once the default folder has proved to be unwritable.
	inMemory bool
	failure  error
}

// NewScratch creates nothing yet. stateDir is as Options.Dir, and memoryBytes is what each list and map may keep in memory.
func NewScratch(stateDir string, memoryBytes int) *Scratch {
	s := &Scratch{stateDir: stateDir, memoryBytes: memoryBytes}
	root, err := rootOf(stateDir)
	s.folder, s.inMemory = folder(filepath.Join(root, "scratch")), err != nil
	return s
}

// Err returns the first failure.
func (s *Scratch) Err() error {
	if s.failure == nil {
		return nil
	}
	return problem.Stopf("cannot keep temporary files in %s: %w", s.folder, s.failure).
		Remedyf("see that this user may write there and that its disk has room, or set state_dir to another folder")
}

func (s *Scratch) note(err error) { s.failure = cmp.Or(s.failure, err) }

// InMemory reports whether data stayed in memory for want of a folder.
func (s *Scratch) InMemory() bool { return s.inMemory }

// Close deletes the files.
func (s *Scratch) Close() {
	for _, f := range s.files {
		discard(f)
	}
	s.files = nil
}

func discard(f *os.File) {
	if f != nil && f.Close() == nil {
		_ = os.Remove(f.Name())
	}
}

// newFile returns nil if the data has to stay in memory.
func (s *Scratch) newFile() *os.File {
	if s.inMemory {
		return nil
	}
	f, err := s.folder.createTemp()
	if err != nil {
		s.inMemory = true
		if s.stateDir != "" {
			s.note(err)
		}
		return nil
	}
	s.files = append(s.files, f)
	return f
}

// SortedList returns what is added to it in the order of the keys, with the last value of each.
type SortedList struct {
	scratch *Scratch
	sorter  sorter
}

// SortedList returns an empty list.
func (s *Scratch) SortedList() *SortedList { return &SortedList{scratch: s} }

// Add copies a key and its value.
func (l *SortedList) Add(key string, value []byte) {
	s := &l.sorter
	s.pending = appendEntry(s.pending, entry{[]byte(key), value})
	if len(s.pending) < l.scratch.memoryBytes {
		return
	}
	if s.spill == nil {
		s.spill = l.scratch.newFile()
	}
	if s.spill != nil {
		l.scratch.note(s.spillRun())
		s.sorted = nil
	}
}

// Each visits the list, which must not be added to meanwhile. A value is valid until visit returns.
func (l *SortedList) Each(visit func(key string, value []byte) error) error {
	s := &l.sorter
	var stopped error
	s.apply = func(entries []entry) error {
		for i := 0; i < len(entries) && stopped == nil; i++ {
			stopped = visit(string(entries[i].key), entries[i].value)
		}
		return stopped
	}
	if s.spill == nil {
		return s.apply(lastOfEachKey(appendEntries(nil, s.pending)))
	}
	if err := s.finish(func() error { return nil }); stopped == nil {
		l.scratch.note(err)
	}
	return cmp.Or(stopped, l.scratch.Err())
}

// Close frees the list's memory and disk before the Scratch is closed.
func (l *SortedList) Close() {
	discard(l.sorter.spill)
	l.sorter = sorter{}
}

// space is a run of bytes, in memory until it is too long. What has not been written reads as zeros.
type space struct {
	scratch *Scratch
	memory  []byte
	file    *os.File
}

func (s *space) read(into []byte, at int64) {
	var n int
	if s.file == nil {
		n = copy(into, s.memory[min(at, int64(len(s.memory))):])
	} else {
		var err error
		n, err = s.file.ReadAt(into, at)
		if !errors.Is(err, io.EOF) {
			s.scratch.note(err)
		}
	}
	clear(into[n:])
}

func (s *space) write(data []byte, at int64) {
	end := at + int64(len(data))
	if s.file == nil && end > int64(s.scratch.memoryBytes) {
		s.moveToFile()
	}
	if s.file != nil {
		_, err := s.file.WriteAt(data, at)
		s.scratch.note(err)
		return
	}
	s.memory = append(s.memory, make([]byte, max(0, end-int64(len(s.memory))))...)
	copy(s.memory[at:], data)
}

func (s *space) moveToFile() {
	s.file = s.scratch.newFile()
	if s.file != nil {
		s.write(s.memory, 0)
		s.memory = nil
	}
}
