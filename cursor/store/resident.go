package store

import (
	"sync"
	"sync/atomic"
	"unsafe"
)

// bbolt maps its file, and each page that is read then counts as the process's memory. So all copies together
// count what they read, and every so often hand their pages back to the system's file cache.
const (
	// windowBytes is what Linux maps at one page fault.
	windowBytes = 64 << 10
	// maxWindows counts those that hold blocks. The branches above them take as many again at most.
	maxWindows = 64
)

var mapped struct {
	recent  [maxWindows]atomic.Uintptr // windows that have been counted
	windows atomic.Int32

	mu    sync.Mutex
	files map[*file]bool
}

func noteMapped(f *file, value []byte) {
	window := uintptr(unsafe.Pointer(unsafe.SliceData(value))) / windowBytes
	slot := &mapped.recent[window%maxWindows]
	if slot.Load() == window {
		return
	}
	slot.Store(window)
	mapped.mu.Lock()
	defer mapped.mu.Unlock()
	if mapped.files == nil {
		mapped.files = map[*file]bool{}
	}
	mapped.files[f] = true
	mapped.windows.Add(1)
}

// releaseMapped acts once enough has been read. The caller holds no file's lock.
func releaseMapped() {
	if mapped.windows.Load() < maxWindows {
		return
	}
	mapped.mu.Lock()
	files := mapped.files
	mapped.files = nil
	mapped.windows.Store(0)
	for i := range mapped.recent {
		mapped.recent[i].Store(0)
	}
	mapped.mu.Unlock()
	for f := range files {
		f.release()
	}
}

func (f *file) release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.db == nil {
		return
	}
	// Info panics if the file could not be mapped again, which its user has been told.
	_ = guard(func() error { return releasePages(f.db.Info().Data, uintptr(f.size)) })
}
