package transport

// The memory budget bounds all that a worker has read and not yet committed, however many streams it has and however
// slow Kafka is. A reply is charged before its permit is released, so the budget is overdrawn by at most one page
// for each connection.
//
// No reader can deadlock on it:
//   - A direct read, which is committed at once, waits only for other direct reads. So live changes pass every backfill.
//     Of those that hold a page and need more, one at a time may finish past the budget.
//   - A prefetch waits for both kinds, but only before its first request. Once the budget is used up, a reserve remains
//     for readers that have nothing prefetched. What one reader holds past the budget does not count against the reserve,
//     so that one which is slow to take its pages does not stop the others.
const (
	// A page takes about four times its charge while it is committed, as messages and as the producer's batches.
	minMemoryBudget     = 6 << 20
	memoryPerConnection = minMemoryBudget / 4
	memoryReserve       = 2 << 20
)

// memoryBudget belongs to the scheduler, whose lock guards it and every Account.
type memoryBudget struct {
	limit              int
	direct, prefetched int
	// excess is the part of prefetched that single readers hold past the limit.
	excess int
	// overdrawing is the direct read that may finish past the limit, if there is one.
	overdrawing *Account
}

func newMemoryBudget(connections int) memoryBudget {
	return memoryBudget{limit: max(minMemoryBudget, connections*memoryPerConnection)}
}

func (m *memoryBudget) used() int { return m.direct + m.prefetched }

// admits reports whether a request that will be charged to a may start.
func (m *memoryBudget) admits(a *Account) bool {
	switch {
	case a == nil:
		return true
	case a.isDirect():
		return m.direct < m.limit || a.held > 0 && (m.overdrawing == nil || m.overdrawing == a)
	case a.held > 0:
		return true
	case a.prefetcher.held > 0:
		return m.used() < m.limit
	}
	return m.used()-m.excess < m.limit+memoryReserve
}

// admit notes that such a request starts.
func (m *memoryBudget) admit(a *Account) {
	if a.isDirect() && m.direct >= m.limit {
		m.overdrawing = a
	}
}

// Account holds the charges of one read, which may take several requests. It is safe for concurrent use.
type Account struct {
	scheduler *scheduler
	// prefetcher is set if the read is made ahead of its commit, and sums up all such reads of one reader.
	prefetcher *Account
	// prefetches marks the account that is such a sum.
	prefetches bool
	held       int
	closed     bool
}

// OpenAccount returns the account of a direct read, which is committed as soon as it ends.
func (c *Client) OpenAccount() *Account { return &Account{scheduler: c.scheduler} }

// OpenPrefetchAccount returns the account of a reader that works ahead of its commits. Each read takes a Prefetch of it.
func (c *Client) OpenPrefetchAccount() *Account {
	return &Account{scheduler: c.scheduler, prefetches: true}
}

// Prefetch returns the account of one read ahead. It is closed with a.
func (a *Account) Prefetch() *Account { return &Account{scheduler: a.scheduler, prefetcher: a} }

func (a *Account) isDirect() bool { return a != nil && a.prefetcher == nil }

// Charge adds bytes to the account, or frees them if they are negative. A nil or closed account takes no notice.
func (a *Account) Charge(bytes int) {
	if a == nil || bytes == 0 {
		return
	}
	a.scheduler.mu.Lock()
	defer a.scheduler.mu.Unlock()
	a.charge(bytes)
	if bytes < 0 {
		a.scheduler.dispatch()
	}
}

func (a *Account) charge(bytes int) {
	if a.closed {
		return
	}
	a.held += bytes
	switch memory := &a.scheduler.memory; {
	case a.prefetcher != nil:
		a.prefetcher.charge(bytes)
	case a.prefetches:
		memory.prefetched += bytes
		memory.excess += max(a.held-memory.limit, 0) - max(a.held-bytes-memory.limit, 0)
	default:
		memory.direct += bytes
		if a.held == 0 && memory.overdrawing == a {
			memory.overdrawing = nil
		}
	}
}

// Close frees all that the account still holds.
func (a *Account) Close() {
	a.scheduler.mu.Lock()
	defer a.scheduler.mu.Unlock()
	if held := a.held; held > 0 {
		a.charge(-held)
		a.scheduler.dispatch()
	}
	a.closed = true
}

// BudgetSpent reports whether prefetches have to wait until something is committed.
func (a *Account) BudgetSpent() bool {
	a.scheduler.mu.Lock()
	defer a.scheduler.mu.Unlock()
	return a.scheduler.memory.used() >= a.scheduler.memory.limit
}
