package schema

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendJSON appends the Table API's text, which is not empty, as a JSON value of this kind.
// If the text does not fit the kind, it appends null and reports false.
func (k Kind) AppendJSON(dst, text []byte) ([]byte, bool) {
	switch k {
	case Text, Reference:
		dst, _ = jsontext.AppendQuote(dst, text) // invalid UTF-8 is replaced, which is all that the error says
		return dst, true
	case Boolean:
		if b, ok := parseBoolean(text); ok {
			return strconv.AppendBool(dst, b), true
		}
	case Integer:
		if n, ok := parseInteger(text); ok {
			return strconv.AppendInt(dst, n, 10), true
		}
	case Float, Decimal:
		n, ok := splitNumber(text)
		if ok && (k == Float || len(n.exponent) > 0) {
			_, ok = parseFloat(text) // most JSON readers fail on a number beyond a double's range
		}
		if ok {
			return n.appendJSON(dst), true
		}
	case Date, DateTime, Time:
		if _, ok := k.parseSeconds(text); ok {
			return append(k.appendISO(append(dst, '"'), text), '"'), true
		}
	}
	return append(dst, "null"...), false
}

// appendISO respells a date or time whose shape has been checked.
func (k Kind) appendISO(dst, text []byte) []byte {
	if k == Date {
		return append(dst, text...)
	}
	clock := text[len(text)-clockLength:]
	if k == Time {
		return append(append(dst, clock...), 'Z')
	}
	dst = append(append(dst, text[:dateLength]...), 'T')
	return append(append(dst, clock...), ".000Z"...)
}
