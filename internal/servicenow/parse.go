package servicenow

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

const (
	// maxPageBytes bounds the values kept from one reply. Later rows are checked and left to the next page.
	maxPageBytes = 8 << 20
	// maxRowBytes is far above what Kafka takes, and bounds the parser's buffer.
	maxRowBytes = 32 << 20
	// maxReplyBytes ends a reply that would never end.
	maxReplyBytes = 1 << 30
	// maxUnlisted bounds the names remembered from a reply full of strange keys.
	maxUnlisted = 2000
)

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// pageParser streams a Table API reply into a buffer.
type pageParser struct {
	in     *meteredReader
	dec    *jsontext.Decoder
	page   *Page
	buffer *buffer
	// following[i+1] is the field that came after field i in the last row: a first guess, always checked by name.
	following []int
}

// parsePage reads the whole reply, since an error can follow rows that look complete.
func parsePage(body io.Reader, selection *Selection) (*Page, error) {
	p := pageParser{
		in:        &meteredReader{Reader: body},
		dec:       decoders.Get().(*jsontext.Decoder),
		buffer:    buffers.Get().(*buffer),
		following: make([]int, len(selection.Fields)+1),
	}
	defer decoders.Put(p.dec)
	p.buffer.selection = selection
	p.page = &Page{buffers: []*buffer{p.buffer}}
	w := windows.Get().(*window)
	defer windows.Put(w)
	rest, skipped := p.usualRows(w)
	// The check for duplicate names costs three quarters of the time, and one bad byte must not fail a page.
	p.dec.Reset(rest, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err := p.reply(); err != nil {
		p.page.Release()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			// The library's message quotes the reply, which may hold a secret column.
			err = fmt.Errorf("broken JSON at byte %d", int64(skipped)+syntax.ByteOffset)
		}
		return nil, fmt.Errorf("%w: %w", transport.ErrBadReply, err)
	}
	p.buffer.trim()
	return p.page, nil
}

func (p *pageParser) reply() error {
	if err := p.expect('{', "the reply is not a JSON object"); err != nil {
		return err
	}
	failure := errors.New("the reply has no result")
	for p.dec.PeekKind() != '}' {
		name, err := p.dec.ReadToken()
		if err != nil {
			return err
		}
		switch name.String() {
		case "result":
			whole, err := p.rows()
			if err != nil {
				return err
			}
			failure = nil
			if !whole {
				failure = errors.New("the result holds something other than rows")
			}
		case "error":
			return p.instanceError()
		default:
			if err := p.dec.SkipValue(); err != nil {
				return err
			}
		}
	}
	if _, err := p.dec.ReadToken(); err != nil {
		return err
	}
	if _, err := p.dec.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.Join(errors.New("the reply goes on after its end"), err)
	}
	return failure
}

func (p *pageParser) instanceError() error {
	var failure struct {
		Message string `json:"message"`
	}
	if err := json.UnmarshalDecode(p.dec, &failure); err != nil {
		return errors.New("the reply holds an error")
	}
	return fmt.Errorf("the reply holds the error %.200q", failure.Message)
}

// rows reads the result. A cancelled reply has a string in place of a row, and gives its reason later.
func (p *pageParser) rows() (whole bool, err error) {
	if err := p.expect('[', "the result is not a list"); err != nil {
		return false, err
	}
	whole = true
	for kind := p.dec.PeekKind(); kind != ']'; kind = p.dec.PeekKind() {
		p.in.startRow()
		p.page.objects++
		switch {
		case kind != '{':
			whole, err = false, p.dec.SkipValue()
		case p.page.Bytes() > maxPageBytes:
			p.page.clipped, err = true, p.dec.SkipValue()
		default:
			err = p.row()
		}
		if err != nil {
			return false, err
		}
	}
	_, err = p.dec.ReadToken()
	return whole, err
}

func (p *pageParser) beginRow() Row {
	s, fields := p.buffer, p.buffer.selection.Fields
	row := Row{buffer: s, base: len(s.cells)}
	s.cells = withBlanks(s.cells, len(fields))
	if s.selection.Display || len(s.selection.TextReferences) > 0 {
		s.displays = withBlanks(s.displays, len(fields))
	}
	return row
}

func (p *pageParser) endRow(row Row) {
	for _, field := range p.buffer.selection.TextReferences {
		p.buffer.moveToDisplay(row.base + field)
	}
	row.id = row.identify()
	if row.id != "" {
		p.page.Rows = append(p.page.Rows, row)
	}
}

func (p *pageParser) row() error {
	row, fields := p.beginRow(), p.buffer.selection.Fields
	if _, err := p.dec.ReadToken(); err != nil {
		return err
	}
	for previous := -1; p.dec.PeekKind() != '}'; {
		name, err := p.dec.ReadValue()
		if err != nil {
			return err
		}
		field := p.following[previous+1]
		if string(name[1:len(name)-1]) != fields[field] {
			field = p.lookUp(name)
			if field < 0 {
				if err := p.dec.SkipValue(); err != nil {
					return err
				}
				continue
			}
			p.following[previous+1] = field
		}
		previous = field
		if err := p.field(row.base + field); err != nil {
			return err
		}
	}
	p.endRow(row)
	_, err := p.dec.ReadToken()
	return err
}

func (p *pageParser) lookUp(quoted []byte) int {
	name, _ := jsontext.AppendUnquote(make([]byte, 0, 96), quoted) // replaces what is invalid
	if field, ok := p.buffer.selection.index[string(name)]; ok {
		return field
	}
	if unlisted := p.page.Unlisted; p.page.objects <= 1 || len(unlisted) < 8 {
		if len(unlisted) < maxUnlisted && len(name) < 256 && !slices.Contains(unlisted, string(name)) {
			p.page.Unlisted = append(unlisted, string(name))
		}
	}
	return -1
}

// field reads a bare value, or an object that holds value and display_value among other keys.
func (p *pageParser) field(at int) (err error) {
	s := p.buffer
	if s.selection.Display {
		s.displays[at] = cell{} // a name that comes twice must not mix its two values
	}
	if p.dec.PeekKind() != '{' {
		s.cells[at], err = p.scalar()
		return err
	}
	if _, err := p.dec.ReadToken(); err != nil {
		return err
	}
	s.cells[at] = cell{size: cellPresent}
	for p.dec.PeekKind() != '}' {
		name, err := p.dec.ReadValue()
		if bytes.IndexByte(name, '\\') >= 0 {
			name = respelt(name)
		}
		switch {
		case err != nil:
		case string(name) == `"value"`:
			s.cells[at], err = p.scalar()
		case string(name) == `"display_value"` && s.selection.Display:
			s.displays[at], err = p.scalar()
		case string(name) == `"currency_display_value"` && s.selection.Display:
			var currency cell
			currency, err = p.scalar()
			s.setCurrency(at, currency)
		default:
			_, err = p.scalar()
		}
		if err != nil {
			return err
		}
	}
	_, err = p.dec.ReadToken()
	return err
}

// respelt returns a quoted name without needless escapes.
func respelt(name jsontext.Value) jsontext.Value {
	plain, _ := jsontext.AppendUnquote([]byte{'"'}, name) // replaces what is invalid
	return append(plain, '"')
}

func (p *pageParser) scalar() (cell, error) {
	if kind := p.dec.PeekKind(); kind == '{' || kind == '[' {
		return cell{}, errors.New("a field's value is nested too deeply")
	}
	raw, err := p.dec.ReadValue()
	if err != nil {
		return cell{}, err
	}
	return p.buffer.addScalar(raw), nil
}

// addScalar stores the text of a valid JSON value that is no object or list.
func (s *buffer) addScalar(raw []byte) cell {
	s.text = withRoom(s.text, len(raw))
	c := cell{start: uint32(len(s.text)), size: cellPresent}
	switch raw[0] {
	case 'n':
	case '"':
		if inner := raw[1 : len(raw)-1]; bytes.IndexByte(inner, '\\') < 0 && utf8.Valid(inner) {
			s.text = append(s.text, inner...)
		} else {
			s.text, _ = jsontext.AppendUnquote(s.text, raw) // replaces what is invalid
			c.size |= cellEscaped
		}
	default:
		s.text = append(s.text, raw...)
	}
	c.size |= uint32(len(s.text)) - c.start
	return c
}

func withBlanks(cells []cell, n int) []cell { return append(withRoom(cells, n), make([]cell, n)...) }

// withRoom grows a full slice by half. Append's own steps of a quarter would leave four times its size as garbage.
func withRoom[T any](s []T, n int) []T {
	if n <= cap(s)-len(s) {
		return s
	}
	return append(make([]T, 0, len(s)+len(s)/2+n), s...)
}

func (p *pageParser) expect(kind jsontext.Kind, otherwise string) error {
	token, err := p.dec.ReadToken()
	if err == nil && token.Kind() != kind {
		return errors.New(otherwise)
	}
	return err
}

// meteredReader refuses a row or a reply past its limit before the decoder has buffered it.
type meteredReader struct {
	io.Reader
	total, rowStart int
	// refusal stays, since the decoder reads again after a peek that failed.
	refusal error
}

func (m *meteredReader) startRow() { m.rowStart = m.total }

func (m *meteredReader) Read(buf []byte) (int, error) {
	if m.total-m.rowStart > maxRowBytes {
		m.refusal = fmt.Errorf("a row is larger than %d MiB", maxRowBytes>>20)
	} else if m.total > maxReplyBytes {
		m.refusal = fmt.Errorf("the reply is larger than %d MiB", maxReplyBytes>>20)
	}
	if m.refusal != nil {
		return 0, m.refusal
	}
	n, err := m.Reader.Read(buf)
	m.total += n
	return n, err
}
