package servicenow

// Currency returns a money field's currency and amount, such as "USD;12.50". It is empty unless the selection asked for display values.
func (r Row) Currency(field int) []byte { return r.buffer.value(r.buffer.currencies[r.base+field]) }

func (s *buffer) setCurrency(at int, c cell) {
	if s.currencies == nil {
		s.currencies = map[int]cell{}
	}
	s.currencies[at] = c
}

// keep appends a value of another buffer.
func (s *buffer) keep(text []byte) cell {
	c := cell{start: uint32(len(s.text)), size: uint32(len(text))}
	s.text = append(withRoom(s.text, len(text)), text...)
	return c
}
