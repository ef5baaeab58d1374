package servicenow

import "sync"

// maxGrowAfter bounds how many good pages it takes before a size that failed is tried again.
const maxGrowAfter = 16

// pageSize shrinks fast when the instance struggles, and grows back more warily each time growing fails.
type pageSize struct {
	mu                    sync.Mutex
	most, size            int
	growAfter, goodInARow int
}

func newPageSize(most int) *pageSize { return &pageSize{most: most, size: most, growAfter: 1} }

func (s *pageSize) current() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// failed notes that a page of the given size was rejected, and returns the size to try next.
func (s *pageSize) failed(size int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size = min(s.size, max(1, size/4))
	s.growAfter, s.goodInARow = min(s.growAfter+1, maxGrowAfter), 0
	return s.size
}

func (s *pageSize) served(page *Page) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.goodInARow++
	switch {
	case page.clipped:
		s.size, s.growAfter, s.goodInARow = min(s.size, max(1, len(page.Rows))), maxGrowAfter, 0
	case len(page.Unreadable) > 0:
		// One row was the cause, and not the size.
		s.size, s.growAfter = s.most, 1
	case s.goodInARow < s.growAfter:
	case s.size < s.most:
		s.size, s.goodInARow = min(2*s.size, s.most), 0
	default:
		s.growAfter = 1
	}
}
