package cursor

// Totals sums up a ledger. The cursor carries them, so that neither a count nor a stream's health needs a scan.
type Totals struct {
	Entries int64 `json:"entries,omitzero"`
	InTopic int64 `json:"in_topic,omitzero"`
	// Sums is what the Aggregate API should say of the stream's scope.
	Sums Sums `json:"sums,omitzero"`

	Unverified  int64 `json:"unverified,omitzero"`
	Hidden      int64 `json:"hidden,omitzero"`
	Absent      int64 `json:"absent,omitzero"`
	Deleted     int64 `json:"deleted,omitzero"`
	DeadLetters int64 `json:"dead_letters,omitzero"`
}

// Sums is a count of rows, and the sum of their sys_mod_count.
type Sums struct {
	Rows  int64 `json:"rows,omitzero"`
	Edits int64 `json:"edits,omitzero"`
}

// Plus adds other, times sign.
func (s Sums) Plus(other Sums, sign int64) Sums {
	return Sums{s.Rows + sign*other.Rows, s.Edits + sign*other.Edits}
}

// Counted returns what an entry's row adds to the instance's count of the stream's scope.
func (c *Cursor) Counted(e *Entry) Sums {
	if e.State != Present && e.State != Hidden || !c.InScope(e.Time) {
		return Sums{}
	}
	return Sums{Rows: 1, Edits: int64(max(e.Count, 0))}
}

// Tally adds an entry to the totals, or with a sign of -1 takes it out. A nil entry changes nothing.
func (c *Cursor) Tally(e *Entry, sign int64) {
	if e == nil {
		return
	}
	t := &c.Totals
	t.Entries += sign
	t.Sums = t.Sums.Plus(c.Counted(e), sign)
	if e.InTopic() {
		t.InTopic += sign
	}
	if e.Unreadable || e.Rejected {
		t.DeadLetters += sign
	}
	switch e.State {
	case Unverified:
		t.Unverified += sign
	case Hidden:
		t.Hidden += sign
	case Absent:
		t.Absent += sign
	case Deleted:
		t.Deleted += sign
	case Present, Outside:
	}
}

// KnownDifference is a range of ids in which the instance's count and the ledger's differ for a reason that
// a listing did not remove, such as rows that ACLs hide. A count that still differs by as much needs no search.
type KnownDifference struct {
	From  string `json:"from,omitempty"`
	Until string `json:"until,omitempty"`
	By    Sums   `json:"by,omitzero"`
	// Hidden says that the listing had rows that were counted and not shown.
	Hidden bool `json:"hidden,omitzero"`
}
