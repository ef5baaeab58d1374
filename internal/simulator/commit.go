package simulator

import (
	"cmp"
	"slices"
	"time"
)

// A change replaces one version of a row with another; an insert has no old one and a delete no next.
type change struct {
	writeOptions
	old, next *record
	journal   Row
	recovered bool
	// checkpoint is the internal_checkpoint of its audit rows, and auditing the transaction that holds them back, if any.
	checkpoint string
	auditing   *Transaction
	timer      *time.Timer
}

func (c *change) subject() *record { return cmp.Or(c.next, c.old) }

// Transaction holds writes that are stamped but not yet visible.
type Transaction struct{ in *Instance }

// Begin starts a transaction, for InTransaction.
func (in *Instance) Begin() *Transaction { return &Transaction{in} }

// Commit makes the transaction's writes visible at once.
func (t *Transaction) Commit() {
	t.in.mu.Lock()
	defer t.in.mu.Unlock()
	t.in.commitPending(func(c *change) bool { return c.transaction == t })
}

// CommitAll makes every delayed or held write visible.
func (in *Instance) CommitAll() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.commitPending(func(*change) bool { return true })
}

func (in *Instance) write(c *change) {
	if c.delay <= 0 && c.transaction == nil {
		in.commit(c)
		return
	}
	in.pending = append(in.pending, c)
	if c.delay > 0 {
		c.timer = time.AfterFunc(c.delay, func() {
			in.mu.Lock()
			defer in.mu.Unlock()
			in.commitPending(func(other *change) bool {
				return other == c || c.transaction != nil && other.transaction == c.transaction
			})
		})
	}
}

// latest returns the version on which a write must build, committing any write that holds the row.
func (in *Instance) latest(t *table, id string) *record {
	in.commitPending(func(c *change) bool {
		return c.subject().class.root() == t.root() && t.rows.primary.id.compare(c.subject().id(), id) == 0
	})
	return t.rows.get(id)
}

func (in *Instance) commitPending(chosen func(*change) bool) {
	for _, c := range in.dropPending(chosen) {
		in.commit(c)
	}
}

func (in *Instance) dropPending(chosen func(*change) bool) []*change {
	var dropped []*change
	in.pending = slices.DeleteFunc(in.pending, func(c *change) bool {
		if !chosen(c) {
			return false
		}
		if c.timer != nil {
			c.timer.Stop()
		}
		dropped = append(dropped, c)
		return true
	})
	return dropped
}

func (in *Instance) commit(c *change) {
	in.store(c.old, c.next)
	if deleted := c.subject().class.root().deleted; c.next == nil {
		deleted[c.old.id()] = c.old
	} else {
		delete(deleted, c.next.id())
	}
	in.writeJournal(c)
	if !c.unaudited {
		in.audit(c)
	}
}

// store puts a version in its class and every ancestor.
func (in *Instance) store(old, next *record) {
	if old != nil && next != nil && old.class != next.class {
		old.class.replace(old, nil)
		next.class.replace(nil, next)
	} else {
		cmp.Or(next, old).class.replace(old, next)
	}
	in.remember(old, next)
}

func (t *table) replace(old, next *record) {
	for ; t != nil; t = t.parent {
		t.rows.replace(old, next)
		t.writes++
	}
}
