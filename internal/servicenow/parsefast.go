package servicenow

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
	"strings"
	"sync"
)

// The general decoder takes two fifths of a backfill's CPU time, token by token. So the rows at the start of a reply
// are read here, for as long as they are as an instance writes them: no white space, and only strings, nulls and
// objects of those. At anything else the decoder takes over from the start of that row, so it alone reports errors.

const resultStart = `{"result":[`

// window holds the part of a reply that is being read. A larger row is left to the decoder.
type window [64 << 10]byte

var windows = sync.Pool{New: func() any { return new(window) }}

// usualRows reads as many rows as it can. It returns the reply without them, which is valid while w is, and their length.
func (p *pageParser) usualRows(w *window) (rest io.Reader, skipped int) {
	data, err := fill(p.in, w, nil)
	data, usual := bytes.CutPrefix(data, []byte(resultStart))
	for usual && p.page.Bytes() <= maxPageBytes {
		if size := p.usualRow(data); size > 0 {
			data, skipped = data[size:], skipped+size
			p.in.startRow()
		} else if err == nil && len(data) < len(w) {
			data, err = fill(p.in, w, data)
		} else {
			break
		}
	}
	var start, end io.Reader = strings.NewReader(""), p.in
	if usual {
		start = strings.NewReader(resultStart)
	}
	if err != nil {
		end = failedReader{err}
	}
	return io.MultiReader(start, bytes.NewReader(data), end), skipped
}

// fill moves what is unread to the start of the window, and reads until that is full.
func fill(in io.Reader, w *window, unread []byte) (data []byte, err error) {
	size := copy(w[:], unread)
	for size < len(w) && err == nil {
		var n int
		n, err = in.Read(w[size:])
		size += n
	}
	return w[:size], err
}

type failedReader struct{ err error }

func (f failedReader) Read([]byte) (int, error) { return 0, f.err }

// usualRow reads a row and its comma, if another row follows, and returns their length. Otherwise it changes nothing.
func (p *pageParser) usualRow(data []byte) int {
	s := p.buffer
	text, cells, displays := len(s.text), len(s.cells), len(s.displays)
	p.page.objects++
	row := p.beginRow()
	if end := p.usualFields(data, row.base); end > 0 && bytes.HasPrefix(data[end:], []byte(",{")) {
		p.endRow(row)
		return end + 1
	}
	p.page.objects--
	s.text, s.cells, s.displays = s.text[:text], s.cells[:cells], s.displays[:displays]
	return 0
}

// usualFields and the functions below return where what they have read ends, or 0 if it is unusual or cut short.
func (p *pageParser) usualFields(data []byte, base int) int {
	s, fields := p.buffer, p.buffer.selection.Fields
	for at, previous, separator := 0, -1, byte('{'); at < len(data) && data[at] == separator; separator = ',' {
		field := p.following[previous+1]
		name := fields[field]
		end := at + len(name) + 3
		if end >= len(data) || data[at+1] != '"' || data[end-1] != '"' || string(data[at+2:end-1]) != name {
			end, _ = stringEnd(data, at+1)
			if end == 0 {
				return 0
			}
			field = p.lookUp(data[at+1 : end])
		}
		if end+1 >= len(data) || data[end] != ':' {
			return 0
		}
		var value, display cell
		if data[end+1] == '{' {
			value, display, at = p.usualObject(data, end+1, field >= 0)
		} else {
			value, at = p.usualScalar(data, end+1, field >= 0)
		}
		if at == 0 || at == len(data) {
			return 0
		}
		if field >= 0 {
			p.following[previous+1], previous, s.cells[base+field] = field, field, value
			if s.selection.Display {
				s.displays[base+field] = display
			}
		}
		if data[at] == '}' {
			return at + 1
		}
	}
	return 0
}

func (p *pageParser) usualObject(data []byte, at int, keep bool) (value, display cell, end int) {
	const valueName, displayName = `"value":`, `"display_value":`
	value = cell{size: cellPresent}
	for separator := byte('{'); at > 0 && at < len(data) && data[at] == separator; separator = ',' {
		switch member := data[at+1:]; {
		case bytes.HasPrefix(member, []byte(valueName)):
			value, at = p.usualScalar(data, at+1+len(valueName), keep)
		case bytes.HasPrefix(member, []byte(displayName)):
			display, at = p.usualScalar(data, at+1+len(displayName), keep && p.buffer.selection.Display)
		default:
			at = 0
		}
		if at > 0 && at < len(data) && data[at] == '}' {
			return value, display, at + 1
		}
	}
	return value, display, 0
}

func (p *pageParser) usualScalar(data []byte, at int, keep bool) (c cell, end int) {
	s := p.buffer
	end, ascii := stringEnd(data, at)
	switch {
	case end == 0 && bytes.HasPrefix(data[at:], []byte("null")):
		return cell{size: cellPresent}, at + len("null")
	case end == 0 || !keep:
		return c, end
	case !ascii:
		return s.addScalar(data[at:end]), end
	}
	inner := data[at+1 : end-1]
	c = cell{start: uint32(len(s.text)), size: cellPresent | uint32(len(inner))}
	s.text = append(withRoom(s.text, len(inner)), inner...)
	return c, end
}

// stringEnd finds the end of the valid string at data[at], and reports whether it is ASCII with no escapes.
func stringEnd(data []byte, at int) (end int, ascii bool) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	if at >= len(data) || data[at] != '"' {
		return 0, false
	}
	ascii = true
	// Eight bytes are tested at once. A high bit marks the first that is a quote, a backslash, a control or not ASCII.
	for at++; at+8 <= len(data); {
		word := binary.LittleEndian.Uint64(data[at:])
		special := (word | (word - ones*' ') | ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)) & highs
		if special == 0 {
			at += 8
			continue
		}
		at += bits.TrailingZeros64(special) / 8
		size := 1
		switch c := data[at]; {
		case c == '"':
			return at + 1, ascii
		case c == '\\':
			size = escapeSize(data[at:])
		case c < ' ':
			size = 0
		}
		if size == 0 {
			return 0, false
		}
		at, ascii = at+size, false
	}
	return 0, false
}

func escapeSize(data []byte) int {
	const unicodeSize = len(`\u0000`)
	switch {
	case len(data) < unicodeSize:
	case strings.IndexByte(`"\/bfnrt`, data[1]) >= 0:
		return 2
	case data[1] == 'u' && len(bytes.TrimLeft(data[2:unicodeSize], "0123456789abcdefABCDEF")) == 0:
		return unicodeSize
	}
	return 0
}
