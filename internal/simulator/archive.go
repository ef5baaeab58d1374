package simulator

// Archive moves a row to ar_<its class>, which is created on first use as a flat copy of the class's columns, and logs
// the move in sys_archive_log. References become the text that they display. No delete is audited.
// It reports whether the row existed.
func (in *Instance) Archive(tableName, id string) bool { return in.archive(tableName, id, false) }

// ArchiveRetainingReferences is Archive by a rule that keeps the ids. A column has the type that it was first archived with.
func (in *Instance) ArchiveRetainingReferences(tableName, id string) bool {
	return in.archive(tableName, id, true)
}

func (in *Instance) archive(tableName, id string, retain bool) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	r := in.latest(in.mustWritable(tableName, nil), id)
	if r == nil {
		return false
	}
	archive := in.archiveOf(r.class, retain)
	values := r.row(r.class.columns)
	for _, c := range r.class.columns {
		if c.Type == "reference" && !retain {
			values[c.Name] = in.tables[c.Reference].referredTo(c, c.of(r)).displayValue()
		}
	}
	values["sys_archived"] = Timestamp(in.Now())
	if earlier := archive.rows.get(r.id()); earlier != nil {
		in.store(earlier, nil)
	}
	in.add(archive.Name, values, WithoutSystemFields())
	in.add("sys_archive_log", Row{"id": r.id(), "from_table": r.class.Name, "to_table": archive.Name, "payload": rowXML(r)})
	in.store(r, nil)
	return true
}

func (in *Instance) archiveOf(class *table, retain bool) *table {
	name := "ar_" + class.Name
	if in.tables[name] == nil {
		in.createTable(Table{
			Name: name, Label: "Archive " + class.Label, NoTimestamps: true, NoAuditDelete: true,
			Columns: columnsOf("sys_archived glide_date_time"),
		})
	}
	archive := in.tables[name]
	for _, c := range class.columns {
		spec := c.Column
		if spec.Type == "reference" && !retain {
			spec.Type, spec.Reference, spec.referenceKey = "string", "", ""
		}
		if archive.byName[c.Name] == nil {
			in.addColumn(archive, spec)
		}
	}
	archive.archives = class.Name
	return archive
}
