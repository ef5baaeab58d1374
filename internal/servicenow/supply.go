package servicenow

// Table returns the table that the row was read from.
func (r Row) Table() string { return r.buffer.selection.Table }

// Shows reports whether a field is selected, and the reply held it.
func (r Row) Shows(field string) bool {
	i := r.buffer.selection.Index(field)
	return i >= 0 && r.Has(i)
}

// Supply sets the source's Supplied field to a JSON object, for every holder of the row.
// Withheld names the members that were left out of it as secret.
func (r Row) Supply(text []byte, withheld []string) {
	s := r.buffer
	if s.withheld == nil {
		s.withheld = map[string][]string{}
	}
	s.withheld[r.id] = withheld
	s.cells[r.base+s.selection.Index(s.selection.Supplied)] = cell{start: uint32(len(s.text)), size: cellPresent | cellEscaped | uint32(len(text))}
	s.text = append(withRoom(s.text, len(text)), text...)
}

// Withheld returns the names that Supply was given.
func (r Row) Withheld() []string { return r.buffer.withheld[r.id] }

// Keep takes over another page's memory, so that its rows stay valid until p is released.
func (p *Page) Keep(other *Page) {
	p.buffers, other.buffers = append(p.buffers, other.buffers...), nil
}
