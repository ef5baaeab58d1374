package simulator

import (
	"cmp"
	"fmt"
	"strconv"
	"time"
)

// WriteOption alters one insert, update or delete.
type WriteOption func(*writeOptions)

type writeOptions struct {
	id          string
	at          time.Time
	user        string
	untouched   bool
	sameCount   bool
	unaudited   bool
	delay       time.Duration
	auditDelay  time.Duration
	transaction *Transaction
}

// WithID chooses an inserted row's sys_id, which may be any text.
func WithID(id string) WriteOption { return func(o *writeOptions) { o.id = id } }

// WithTime stamps the write, and its audit rows, with a time other than now. The zero time leaves an empty timestamp.
func WithTime(t time.Time) WriteOption { return func(o *writeOptions) { o.at = t } }

// WithUser names the author of the write.
func WithUser(name string) WriteOption { return func(o *writeOptions) { o.user = name } }

// WithoutSystemFields leaves the timestamps, authors and sys_mod_count untouched, as autoSysFields(false) does.
func WithoutSystemFields() WriteOption { return func(o *writeOptions) { o.untouched = true } }

// WithSameCount stamps an update but leaves sys_mod_count as it is, as the second of two concurrent writers does.
func WithSameCount() WriteOption { return func(o *writeOptions) { o.sameCount = true } }

// WithoutAudit writes no sys_audit_delete, sys_audit or history row.
func WithoutAudit() WriteOption { return func(o *writeOptions) { o.unaudited = true } }

// AuditAfter makes an update's sys_audit rows visible so long after the update, as glide.db.audit.lazy does.
func AuditAfter(delay time.Duration) WriteOption {
	return func(o *writeOptions) { o.auditDelay = delay }
}

// CommitAfter stamps the write now and makes it visible after a delay.
// A later write to the same row commits it early, as if that write had waited for the row's lock.
func CommitAfter(delay time.Duration) WriteOption { return func(o *writeOptions) { o.delay = delay } }

// InTransaction is like CommitAfter, but waits for the transaction's Commit.
func InTransaction(t *Transaction) WriteOption { return func(o *writeOptions) { o.transaction = t } }

// Insert adds a row and returns its sys_id. A system field among the values is stored as given.
func (in *Instance) Insert(tableName string, values Row, options ...WriteOption) string {
	in.mu.Lock()
	defer in.mu.Unlock()
	t := in.mustWritable(tableName, values)
	c := in.inserting(t, values, options)
	if in.latest(t.root(), c.next.id()) != nil {
		panic(fmt.Sprintf("simulator: %s already has row %s", tableName, c.next.id()))
	}
	in.write(c)
	return c.next.id()
}

// Update makes a new version of a row, even if no value differs, and reports whether the row exists.
func (in *Instance) Update(tableName, id string, values Row, options ...WriteOption) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	old := in.latest(in.mustWritable(tableName, values), id)
	if old != nil {
		in.write(in.updating(old, values, options))
	}
	return old != nil
}

// Delete removes a row and reports whether it existed.
func (in *Instance) Delete(tableName, id string, options ...WriteOption) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	old := in.latest(in.mustWritable(tableName, nil), id)
	if old != nil {
		in.write(in.deleting(old, options))
	}
	return old != nil
}

// Undelete inserts a deleted row again, stamped now and with sys_mod_count back at 0, and reports whether there was one.
// WithoutSystemFields brings it back exactly as it was.
func (in *Instance) Undelete(tableName, id string, options ...WriteOption) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	t := in.mustWritable(tableName, nil)
	if in.latest(t.root(), id) != nil {
		return false
	}
	last := t.root().deleted[id]
	if last == nil || !last.class.isA(tableName) || in.tables[last.class.Name] != last.class {
		return false
	}
	c := in.newChange(nil, last.clone(), options)
	c.recovered = true
	c.stamp(0)
	in.write(c)
	return true
}

// Get returns the committed version of a row, with the columns of the table asked for, or nil.
func (in *Instance) Get(tableName, id string) Row {
	in.mu.RLock()
	defer in.mu.RUnlock()
	t, rows := in.mustRead(tableName)
	if r := rows.get(id); r != nil {
		return r.row(t.columns)
	}
	return nil
}

// Rows returns a table's committed rows, descendants' included, in the order of their ids and regardless of ACLs.
func (in *Instance) Rows(tableName string) []Row {
	in.mu.RLock()
	defer in.mu.RUnlock()
	t, stored := in.mustRead(tableName)
	var rows []Row
	for _, r := range stored.all() {
		rows = append(rows, r.row(t.columns))
	}
	return rows
}

// IDs returns the ids of Rows, far more cheaply.
func (in *Instance) IDs(tableName string) []string {
	in.mu.RLock()
	defer in.mu.RUnlock()
	_, rows := in.mustRead(tableName)
	var ids []string
	for _, r := range rows.all() {
		ids = append(ids, r.id())
	}
	return ids
}

// Count returns the number of committed rows.
func (in *Instance) Count(tableName string) int {
	in.mu.RLock()
	defer in.mu.RUnlock()
	_, rows := in.mustRead(tableName)
	return rows.primary.tree.Len()
}

func (in *Instance) mustRead(tableName string) (*table, *rowSet) {
	t := in.current(in.mustTable(tableName))
	return t, t.rows
}

func (in *Instance) mustWritable(tableName string, values Row) *table {
	t := in.mustTable(tableName)
	if t.view != nil {
		panic("simulator: view " + tableName + " is read-only")
	}
	for name := range values {
		t.mustColumn(name)
	}
	return t
}

func (in *Instance) newChange(old, next *record, options []WriteOption) *change {
	c := &change{old: old, next: next, writeOptions: writeOptions{at: in.writeTime(), user: "system"}}
	for _, option := range options {
		option(&c.writeOptions)
	}
	return c
}

func (in *Instance) inserting(t *table, values Row, options []WriteOption) *change {
	r := &record{class: t}
	c := in.newChange(nil, r, options)
	for _, column := range t.columns {
		if column.Default != "" {
			r.set(column.Name, column.Default)
		}
	}
	if !c.untouched {
		r.set("sys_created_on", Timestamp(c.at))
		r.set("sys_created_by", c.user)
	}
	c.stamp(0)
	c.assign(values)
	if r.own[idSlot] = cmp.Or(c.id, values["sys_id"]); r.id() == "" {
		r.own[idSlot] = in.newID()
	}
	if t.NumberPrefix != "" && r.own[numberSlot] == "" {
		r.set("number", t.nextNumber())
	}
	return c
}

func (in *Instance) updating(old *record, values Row, options []WriteOption) *change {
	c := in.newChange(old, old.clone(), options)
	count, _ := strconv.Atoi(old.own[modCountSlot]) // an empty count reads as 0
	if !c.sameCount {
		count++
	}
	c.stamp(count)
	c.assign(values)
	return c
}

func (in *Instance) deleting(old *record, options []WriteOption) *change {
	return in.newChange(old, nil, options)
}

func (c *change) stamp(modCount int) {
	if !c.untouched {
		c.next.set("sys_updated_on", Timestamp(c.at))
		c.next.set("sys_updated_by", c.user)
		c.next.set("sys_mod_count", strconv.Itoa(modCount))
	}
}

func (c *change) assign(values Row) {
	for name, value := range values {
		if column := c.next.class.byName[name]; column != nil && column.isJournal() && value != "" {
			if c.journal == nil {
				c.journal = Row{}
			}
			c.journal[name] = value
		} else if name != "sys_id" {
			c.next.set(name, value)
		}
	}
}

func (t *table) nextNumber() string {
	t.lastNumber++
	return fmt.Sprintf("%s%07d", t.NumberPrefix, t.lastNumber)
}

// add inserts a row on the instance's own behalf, unless a test has dropped the table, and returns its id.
func (in *Instance) add(tableName string, values Row, options ...WriteOption) string {
	t := in.tables[tableName]
	if t == nil {
		return ""
	}
	c := in.inserting(t, values, options)
	in.write(c)
	return c.next.id()
}
