package simulator

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Version is one state that a row has held.
type Version struct {
	Table       string // the row's own class
	ID          string
	Action      string // insert, update or delete
	Values      Row    // with the columns that the class had then; for a delete, the row's last values
	CommittedAt time.Time
}

type version struct {
	old, next *record
	columns   []*column
	at        time.Time
}

// History returns every version of the rows of a table and its descendants, in commit order. It needs Options.KeepHistory.
func (in *Instance) History(tableName string) []Version {
	if !in.options.KeepHistory {
		panic("simulator: History needs Options.KeepHistory")
	}
	in.mu.RLock()
	defer in.mu.RUnlock()
	var versions []Version
	for _, v := range in.history {
		was, is := v.old != nil && v.old.class.isA(tableName), v.next != nil && v.next.class.isA(tableName)
		r, columns, action := v.next, v.columns, "update"
		switch {
		case !was && !is:
			continue
		case !was:
			action = "insert"
		case !is && v.next != nil: // it went to another class
			r, columns, action = v.old, v.old.class.columns, "delete"
		case !is:
			r, action = v.old, "delete"
		}
		versions = append(versions, Version{r.class.Name, r.id(), action, r.row(columns), v.at})
	}
	return versions
}

func (in *Instance) remember(old, next *record) {
	if in.options.KeepHistory {
		in.history = append(in.history, version{old, next, cmp.Or(next, old).class.columns, in.Now()})
	}
}

// Snapshot is the tables and committed rows of an instance at one moment.
type Snapshot struct{ tables map[*table]table }

// Snapshot is cheap, since it shares its rows with the instance.
func (in *Instance) Snapshot() *Snapshot {
	in.mu.Lock()
	defer in.mu.Unlock()
	s := &Snapshot{tables: map[*table]table{}}
	for _, t := range in.tables {
		s.tables[t] = t.copy()
	}
	return s
}

// Restore overwrites the instance with one of its own snapshots, as a clone does: silently, audit tables included.
// Users, rules and faults stay, and History gains the differences.
func (in *Instance) Restore(s *Snapshot) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.dropPending(func(*change) bool { return true })
	before := map[string]*rowSet{}
	for name, t := range in.tables {
		before[name] = t.rows
	}
	clear(in.tables)
	for t, saved := range s.tables {
		writes := t.writes
		*t = saved.copy()
		t.writes = writes + 1
		in.tables[t.Name] = t
	}
	if !in.options.KeepHistory {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(in.tables)) {
		if t := in.tables[name]; t.parent == nil {
			in.rememberDifferences(cmp.Or(before[name], newRowSet(t.rows.primary.id, nil)), t.rows)
		}
	}
}

func (t *table) copy() table {
	saved := *t
	saved.rows, saved.deleted, saved.replica = t.rows.frozen(), maps.Clone(t.deleted), nil
	return saved
}

func (in *Instance) rememberDifferences(before, after *rowSet) {
	for _, old := range before.all() {
		if after.get(old.id()) == nil {
			in.remember(old, nil)
		}
	}
	for _, next := range after.all() {
		if old := before.get(next.id()); old != next {
			in.remember(old, next)
		}
	}
}

// FreezeReplica makes requests with a sysparm_query_category see the tables as they are now, until thaw is called.
func (in *Instance) FreezeReplica() (thaw func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, t := range in.tables {
		t.replica = t.rows.frozen()
	}
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		for _, t := range in.tables {
			t.replica = nil
		}
	}
}
