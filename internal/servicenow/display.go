package servicenow

import (
	"bytes"
	"context"
)

// PageDisplaying is Page for a reader that wants the display values of only some fields. The instance renders them
// for all fields or none, so where those are few, a second request for them alone costs it much less.
func (p *Pager) PageDisplaying(ctx context.Context, scan Scan, after Position, fields []string) (*Page, error) {
	// The second request also reads the version, and runs the query again: past a third of the columns it gains little.
	if !scan.Select.Display || len(fields) == 0 || len(scan.Select.TextReferences) > 0 || 3*(len(fields)+3) > len(scan.Select.Fields) {
		return p.Page(ctx, scan, after)
	}
	raw, few := scan, scan
	raw.Select, few.Select = new(*scan.Select), scan.Select.Versions(append([]string{scan.By}, fields...)...)
	raw.Select.Display, few.Select.Display = false, true

	page, err := p.Page(ctx, raw, after)
	if err != nil || len(page.Rows) == 0 {
		return page, err
	}
	shown, err := p.Page(ctx, few, after)
	if err != nil {
		page.Release()
		return nil, err
	}
	defer shown.Release()
	if page.takeDisplays(shown) {
		return page, nil
	}
	// A row changed between the two requests. Read values and display values in one request instead.
	page.Release()
	return p.Page(ctx, scan, after)
}

// moveToDisplay makes a cell's text its display value. Ids stay, since an archive rule that begins
// to retain references puts them back row by row.
func (s *buffer) moveToDisplay(at int) {
	const idLength = 32
	for part := range bytes.SplitSeq(s.value(s.cells[at]), []byte{','}) {
		if len(part) != idLength || !lowerHex(part) {
			s.displays[at] = s.cells[at]
			s.cells[at].size &= cellPresent
			return
		}
	}
}

// takeDisplays copies the display values of another read of the same rows. It reports false unless
// that read holds every row, in the same version and with the same raw values.
func (p *Page) takeDisplays(other *Page) bool {
	if len(other.Rows) == 0 {
		return false
	}
	twins := make(map[string]Row, len(other.Rows))
	for _, twin := range other.Rows {
		twins[twin.id] = twin
	}
	var fields []int
	for _, name := range other.Rows[0].buffer.selection.Fields {
		fields = append(fields, p.Rows[0].buffer.selection.Index(name))
	}
	for _, s := range p.buffers {
		s.displays = append(s.displays, make([]cell, len(s.cells))...)
	}
	for _, row := range p.Rows {
		twin, ok := twins[row.id]
		if !ok {
			return false
		}
		for i, field := range fields {
			if !bytes.Equal(row.Value(field), twin.Value(i)) {
				return false
			}
			s := row.buffer
			s.displays[row.base+field] = s.keep(twin.Display(i))
			if currency := twin.Currency(i); len(currency) > 0 {
				s.setCurrency(row.base+field, s.keep(currency))
			}
		}
	}
	return true
}
