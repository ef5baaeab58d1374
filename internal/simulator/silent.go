package simulator

import "fmt"

// Reclassify moves a row to another class of its hierarchy under the same id, and reports whether it existed.
// Values in columns that the new class lacks are lost, and attachments follow the row. The move is stamped and
// audited as an update, and sys_audit_delete gets no row for the class that it left.
func (in *Instance) Reclassify(tableName, id, newClass string, options ...WriteOption) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	t, class := in.mustWritable(tableName, nil), in.mustWritable(newClass, nil)
	if t.root() != class.root() {
		panic(fmt.Sprintf("simulator: %s and %s are not of one hierarchy", tableName, newClass))
	}
	old := in.latest(t, id)
	if old == nil {
		return false
	}
	moved := &record{class: class}
	for _, c := range class.columns {
		if old.class.byName[c.Name] == nil {
			moved.set(c.Name, c.Default)
		} else {
			moved.set(c.Name, old.get(c.Name))
		}
	}
	c := in.updating(moved, nil, options)
	c.old = old
	in.write(c)
	for _, attachment := range in.find("sys_attachment", "table_sys_id", old.id()) {
		in.write(in.updating(attachment, Row{"table_name": newClass}, options))
	}
	return true
}

// Clean removes the chosen rows as the table cleaner does, leaving no trace, and returns their ids.
func (in *Instance) Clean(tableName string, chosen func(Record) bool) []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	t := in.mustWritable(tableName, nil)
	in.commitPending(func(c *change) bool { return c.old != nil && c.old.class.isA(tableName) && chosen(Record{c.old}) })
	var ids []string
	for _, r := range t.rows.all() {
		if chosen(Record{r}) {
			in.store(r, nil)
			ids = append(ids, r.id())
		}
	}
	return ids
}
