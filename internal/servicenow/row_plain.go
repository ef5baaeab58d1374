package servicenow

// PlainValue returns the raw value, and whether it holds no character that JSON must escape.
func (r Row) PlainValue(field int) (text []byte, plain bool) {
	c := r.buffer.cells[r.base+field]
	return r.buffer.value(c), c.size&cellEscaped == 0
}
