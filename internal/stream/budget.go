package stream

import (
	"sync"
	"time"
)

// budgetWindow is how much unused time a budget saves up.
const budgetWindow = time.Minute

// Budget keeps the reconciles of all of a worker's streams to a share of one connection's time.
// Work is paid for afterwards, so several streams may overdraw it together, and then all wait the longer.
// It is safe for concurrent use.
type Budget struct {
	percent int

	mu sync.Mutex
	// paidUntil is the time by which all work so far has been earned.
	paidUntil time.Time
}

// NewBudget returns a budget of a percentage of one connection's time.
func NewBudget(percent int) *Budget { return &Budget{percent: percent} }

func (b *Budget) readyAt() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.paidUntil
}

func (b *Budget) spend(work time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.paidUntil = latest(b.paidUntil, time.Now().Add(-budgetWindow)).Add(work * 100 / time.Duration(b.percent))
}
